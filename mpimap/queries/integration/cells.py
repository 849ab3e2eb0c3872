"""Integrals over cells that differ from one point to the next."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from mpimap.arrays import Floats, Ints
from mpimap.backends.sobol import even_points
from mpimap.measures.measure import CellSlices, Measure
from mpimap.queries.integration.importance import BLOCK, Importance
from mpimap.queries.integration.replicates import log_mean_exp
from mpimap.queries.view import View

_ROWS = 2**8
_COUNTS = 2 ** np.arange(5, 12)
_RATE = 0.7  # at which the error of even draws falls with their number
_FOR_GRADIENTS = 2**8

Draws = Iterator[tuple[Ints, Floats, Floats]]


class _Block(NamedTuple):
    rows: Ints
    known: Floats
    cells: CellSlices


def goal(columns: int) -> float:
    """For the error of a log mass."""
    return 0.003 if columns <= 2 else 0.015


class Latent(Protocol):
    """A density of a view's kept axes, with no cells."""

    view: View

    def log_integral(self, points: Floats) -> Floats: ...

    def gradient(self, rows: Floats) -> Floats: ...


class CellIntegral:
    """At points of a view's kept axes, each of which has its own cells on some hidden `axes`.

    The view's own cells come after those. `latent` is the density of all these axes, and of any
    further hidden ones that are to be drawn.
    """

    def __init__(self, view: View, source: Measure, axes: Sequence[int], latent: Latent) -> None:
        self._view, self._latent = view, latent
        self._order = [*view.given, *latent.view.kept]
        self._source = source.select(self._order)
        self._whole = None if latent.view.hidden else Importance(latent.view, source)
        self._shared = np.reshape(list(view.within.values()), (-1, 2)).T[..., None]
        self.goal = goal(len(view.kept) + len(axes))

    def _log_ratio(self, points: Floats) -> Floats:
        if self._whole:
            return self._whole.log_ratio(points)
        return self._latent.log_integral(points[len(self._view.given) :]) - self._source.logpdf(
            points
        )

    def _blocks(self, points: Floats, low: Floats, high: Floats) -> Iterator[_Block]:
        for start in range(0, points.shape[1], _ROWS):
            rows = np.arange(start, min(start + _ROWS, points.shape[1]))
            known, shared = self._view.known(points[:, rows]), self._shared.repeat(len(rows), 2)
            ends = np.vstack([low[:, rows], shared[0]]), np.vstack([high[:, rows], shared[1]])
            yield _Block(rows, known, self._source.in_cells(known, *ends))

    def _draws(self, block: _Block, rows: Ints, count: int) -> Draws:
        """Some of the rows at a time, whole points for them, and (rows, count) log weights."""
        uniforms = even_points(len(self._order) - len(block.known) + 1, count, 0)
        step = max(2 * BLOCK // count, 1)
        for start in range(0, len(rows), step):
            own = rows[start : start + step] - block.rows[0]
            drawn, logs = block.cells.draw(own, uniforms)
            drawn = np.vstack([block.known[:, own].repeat(count, 1), drawn])
            yield block.rows[own], drawn, logs + self._log_ratio(drawn).reshape(logs.shape)

    def draws(self, points: Floats, low: Floats, high: Floats, count: int) -> Draws:
        """As `_draws`, but of the hidden axes alone."""
        for block in self._blocks(points, low, high):
            for rows, drawn, logs in self._draws(block, block.rows, count):
                yield rows, drawn[len(block.known) :], logs

    def __call__(self, points: Floats, low: Floats, high: Floats) -> Floats:
        """The log integral. A point gets more draws if its own weights are uneven."""
        result, counts = np.empty(points.shape[1]), np.full(points.shape[1], _COUNTS[0])
        for block in self._blocks(points, low, high):
            for count in _COUNTS.tolist():
                for rows, _, logs in self._draws(
                    block, block.rows[counts[block.rows] == count], count
                ):
                    result[rows] = log_mean_exp(logs)
                    scatter = np.exp(logs - np.maximum(result[rows, None], -1e300)).std(1)
                    wanted = (scatter / self.goal) ** (1 / _RATE)
                    if not len(points):  # few rows can have much mass, and sums rest on those
                        wanted = np.maximum(wanted, 2**15 * np.exp(result[rows]))
                    counts[rows] = _COUNTS[np.searchsorted(_COUNTS[:-1], wanted)]
        return result

    def gradient(self, points: Floats, low: Floats, high: Floats) -> Floats:
        """Along the kept axes. It is the mean of the joint model's gradient."""
        view, result = self._view, np.empty(points.shape)
        for block in self._blocks(points, low, high):
            for own, drawn, logs in self._draws(block, block.rows, _FOR_GRADIENTS):
                slopes = self._latent.gradient(drawn[len(view.given) :].T)[: len(view.kept)]
                result[:, own] = np.vecdot(slopes.reshape(-1, *logs.shape), softmax(logs, 1))
        return result

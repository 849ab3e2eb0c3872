"""Many marginals of one or two columns from one set of draws, to the precision of a picture.

A sampled marginal is the source's exact marginal, times the mean weight of the draws at that
point. A query draws afresh for each marginal. Here the mean is a regression on shared draws.
A model that is summed exactly is summed here too, to a looser tolerance.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.ndimage import map_coordinates

from mpimap.arrays import Floats, Ints
from mpimap.backends.sobol import even_points
from mpimap.measures.columns import Column, as_points, inside
from mpimap.measures.measure import Measure
from mpimap.queries.integration.importance import Importance
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.integration.marginal import Integral
from mpimap.queries.integration.thin import ThinDraws, ThinIntegral
from mpimap.queries.summaries import normalised
from mpimap.queries.view import View

LogDensity = Callable[[Floats], Floats]  # of (count, columns) finite rows

_BLOCK, _MOST_BLOCKS = 2**14, 16
_GOAL = 0.01  # of the log density's error
_TRIAL_POINTS = 16
_CELLS = {1: 256, 2: 64}  # along each axis


def _place(column: Column, values: Floats) -> Floats:
    return column.to_unit(values)[0].clip(0, 1)


def _smooth_means(sums: Floats, counts: Floats) -> Floats:
    """Each cell's mean weight, under the kernel with which two halves best predict each other.

    Both arguments are (2, cells) or (2, cells, cells). Far from all draws, the mean is 1.
    """
    cells = np.arange(sums.shape[1])
    best, least = np.ones(sums.shape[1:]), np.inf
    for width in len(cells) / 2.0 ** np.arange(np.log2(len(cells)) + 2):
        kernel = np.exp(-0.5 * np.minimum(((cells[:, None] - cells) / width) ** 2, 200))
        tables = np.array([sums, counts]) @ kernel
        above, below = (kernel @ tables if sums.ndim == 3 else tables) + 1e-6
        means = (above / below)[::-1]
        if (loss := np.sum(means * (counts * means - 2 * sums))) < least:
            best, least = above.sum(0) / below.sum(0), loss
    return best


class Sketch:
    """`points`, (columns, count), and their `weights` stand for the density."""

    def __init__(self, integrals: Integrals) -> None:
        self._integrals, self._view, self._proposal = integrals, integrals.view, integrals.proposal
        self._blocks = [self._block(0), self._block(1)]
        self.points, self.weights = normalised(*map(np.hstack, zip(*self._blocks, strict=True)))

    def _block(self, replicate: int) -> tuple[Floats, Floats]:
        uniforms = even_points(len(self._view.free) + 1, _BLOCK, replicate)
        points, logs = self._proposal.draw(uniforms)
        return points[: len(self._view.kept)].copy(), logs

    @cached_property
    def _binned(self) -> tuple[Ints, Floats]:
        """Each draw's finest cell on each axis, or −1 out of bounds, and weights of mean 1."""
        variance = 2 * _BLOCK * (self.weights @ self.weights) - 1
        pairs = int(min(variance / _GOAL**2 * _CELLS[2] ** 2 / _BLOCK, _MOST_BLOCKS) // 2)
        blocks = [*self._blocks, *map(self._block, range(2, 2 * pairs))]
        points, logs = map(np.hstack, zip(*blocks, strict=True))
        cells = np.empty(points.shape, np.int16)
        for column, values, own in zip(self._view.columns, points, cells, strict=True):
            own[:] = np.minimum(_place(column, values) * _CELLS[1], _CELLS[1] - 1)
            own[~inside([column], values[None])] = -1
        weights = np.exp(logs - logs.max())
        return cells, weights / weights.mean()

    def _log_means(self, places: Sequence[int]) -> Floats:
        (finest, weights), count = self._binned, _CELLS[len(places)]
        # Draws out of bounds go to an extra first cell, which is dropped.
        shape = (count + 1,) * len(places)
        cells = np.ravel_multi_index(finest[list(places)] // (_CELLS[1] // count) + 1, shape)
        halves = list(zip(np.split(cells, 2), np.split(weights, 2), strict=True))
        sums = [np.bincount(own, masses, np.prod(shape)) for own, masses in halves]
        counts = [np.bincount(own, None, np.prod(shape)) for own, _ in halves]
        within = (slice(None), *[slice(1, None)] * len(places))
        return np.log(_smooth_means(*(np.reshape(t, (2, *shape))[within] for t in (sums, counts))))

    def _regressed(self, view: View, places: Sequence[int], source: Measure) -> Integral:
        source = source.select([*view.given, *view.kept])
        table = self._log_means(places) - source.slice(view.fixed()[:, 0]).log_mass

        def logs(points: Floats) -> Floats:
            cells = np.array(list(map(_place, view.columns, points))) * len(table) - 0.5
            means = map_coordinates(table, cells, order=1, mode="nearest")
            return means + source.logpdf(view.known(points))

        return logs

    def _eliminated(self, view: View, places: Sequence[int]) -> Integral:
        trial = self.points[list(places), :_TRIAL_POINTS]
        integral = ThinIntegral(view, {}, trial, _GOAL / 4)
        return lambda points: integral(points) - self._integrals.log_normaliser.value

    def marginal(self, places: Sequence[int]) -> LogDensity:
        """Of one or two of the density's columns. It is not for tails that no draw reaches."""
        view = self._view.keeping([self._view.kept[place] for place in places])
        if view.hidden and isinstance(self._proposal, Importance):
            logs = self._regressed(view, places, self._proposal.source)
        elif view.hidden and isinstance(self._proposal, ThinDraws):
            logs = self._eliminated(view, places)
        else:
            return Integrals(view).logpdf

        def logpdf(rows: Floats) -> Floats:
            points = as_points(view.columns, rows)
            return np.where(inside(view.columns, points), logs(points), -np.inf)

        return logpdf

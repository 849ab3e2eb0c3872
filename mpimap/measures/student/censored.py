"""Latent values for rows that are known only to lie in cells, drawn from a normal mixture.

The mixture is learned by stochastic EM, which draws the latent values and refits by turns. So it
tends to the maximum likelihood fit of the rows as they were recorded.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Flags, Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.measures.folds import Folded
from mpimap.measures.margins import Margin
from mpimap.measures.student.cell_draws import FAR, first_draws, sweep
from mpimap.measures.student.em import Rows, improve
from mpimap.measures.student.ladder import first, split
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.student.normal import QUANTILES
from mpimap.measures.warp import Warp

_FRESH_SWEEPS = 8  # after which a first draw is nearly forgotten
_NORMAL = 5000.0  # degrees of freedom
_PULL = 1.0  # rows per column
_BATCH, _ROWS_PER_COMPONENT = 1500, 100
_MOST_ROWS, _MOST_HELD_OUT = 2**14, 2000
_ROUNDS, _STEPS, _TRIES = 3, 8, 8
_GROWTH, _MOST_COMPONENTS = 1.6, 128

Uniforms = Callable[[int], Floats]  # so many fresh ones for each row: (rows, count)


@dataclass(frozen=True)
class _Cells:
    """In a chart, with a row for each row."""

    low: Floats
    high: Floats

    def take(self, rows: Ints) -> "_Cells":
        return _Cells(self.low[rows], self.high[rows])

    @property
    def several(self) -> bool:
        """Whether any row has more than one cell."""
        return bool((self.low < self.high).sum(1).max(initial=0) > 1)

    def first_draws(self, mixture: Mixture, uniforms: Floats) -> tuple[Floats, Floats]:
        # Rows of one pattern come together, since each pattern needs its own factors.
        pattern = (self.low < self.high) + 1.0 * (np.minimum(-self.low, self.high) >= FAR)
        order = np.argsort(pattern @ np.sqrt(np.arange(2.5, pattern.shape[1] + 2)), kind="stable")
        own, parts = self.take(order), (np.log(mixture.weights), mixture.means, mixture.scales)
        points, logs = first_draws(own.low, own.high, uniforms[order], *parts, QUANTILES)
        back = np.argsort(order)
        return points[back], logs[back]

    def sweep(self, points: Floats, mixture: Mixture, uniforms: Uniforms, count: int) -> None:
        peaks = np.log(mixture.weights) - np.log(np.diagonal(mixture.roots, 0, 1, 2)).sum(1)
        parts = peaks, mixture.means, np.linalg.inv(mixture.scales)
        for _ in range(count):
            sweep(points, self.low, self.high, uniforms(points.shape[1] + 1), *parts, QUANTILES)

    def draws(self, mixture: Mixture, uniforms: Uniforms) -> Floats:
        points = self.first_draws(mixture, uniforms(self.low.shape[1] + 1))[0]
        self.sweep(points, mixture, uniforms, _FRESH_SWEEPS * self.several)
        return points


@dataclass(frozen=True)
class _Chart:
    """An angle is taken as its cosine, with its sine on a further axis."""

    warps: tuple[Warp, ...]
    circular: Flags

    @classmethod
    def of(cls, margins: Sequence[Margin]) -> "_Chart":
        circular = np.array([margin.periodic for margin in margins])
        return cls(tuple(margin.normal_scores()[0] for margin in margins), circular)

    @property
    def dimension(self) -> int:
        return len(self.warps) + int(self.circular.sum())

    def cells(self, low: Floats, high: Floats) -> _Cells:
        ends, unknown = [], (low < high)[self.circular]
        for side, far in ((low, -np.inf), (high, np.inf)):
            images = np.array(
                [
                    warp(row.clip(-1e150, 1e150))[0]
                    for warp, row in zip(self.warps, side, strict=True)
                ]
            )
            angles = images[self.circular]
            images[self.circular] = np.where(unknown, far, np.cos(angles))
            images = np.vstack([images, np.where(unknown, far, np.sin(angles))])
            ends.append(np.ascontiguousarray(images.T.clip(-10 * FAR, 10 * FAR)))
        return _Cells(*ends)

    def latent(self, images: Floats) -> Floats:
        own, sines = np.split(images.T.copy(), [len(self.warps)])
        own[self.circular] = np.arctan2(sines, own[self.circular])
        return np.array([warp.inverse(row) for warp, row in zip(self.warps, own, strict=True)])


@dataclass(frozen=True)
class Filler:
    chart: _Chart
    mixture: Mixture

    def __call__(self, low: Floats, high: Floats, uniforms: Uniforms) -> Floats:
        """Points between (dimension, count) limits."""
        images = self.chart.cells(low, high).draws(self.mixture, uniforms)
        return self.chart.latent(images).clip(low, high)


class _Learner:
    """Each row's latent values go on from one step to the next, so their chains need not be long.

    Few rows are taken several times, which averages out the noise of their draws.
    """

    def __init__(self, rows: Folded, low: Floats, high: Floats, seed: int) -> None:
        count = min(len(rows.weights), _MOST_ROWS)
        own = np.tile(np.arange(count), max(_BATCH // count, 1))
        self._rows, self._limits = rows, (low[:, own], high[:, own])
        self._weights, self._folds = rows.weights[own], rows.folds[own]
        self._held = np.flatnonzero(rows.folds[:count] == 0)[:_MOST_HELD_OUT]
        self._rng, self._turn = np.random.default_rng([seed, 11]), 0

    def _uniforms(self, rows: int) -> Uniforms:
        return lambda count: self._rng.random((rows, count))

    def _draw_afresh(self, filler: Filler) -> None:
        self._cells = filler.chart.cells(*self._limits)
        self._images = self._cells.draws(filler.mixture, self._uniforms(len(self._weights)))

    def _improved(self, mixture: Mixture, least_fold: int) -> Mixture:
        rows, chosen = self._rows, np.flatnonzero(self._folds >= least_fold)
        worth = rows.weights[rows.folds >= least_fold].sum() / rows.redundancy
        size = max(_BATCH, _ROWS_PER_COMPONENT * len(mixture.weights))
        batches = np.array_split(chosen, max(len(chosen) // size, 1))
        for turn in range(self._turn, self._turn + _STEPS):
            images = self._images[batch := batches[turn % len(batches)]]
            sweeps = 2 if len(batches) == 1 else 4  # these draws were made some steps ago
            self._cells.take(batch).sweep(images, mixture, self._uniforms(len(batch)), sweeps)
            self._images[batch], weights = images, self._weights[batch]
            weights = (weights * (min(worth, len(batch)) / weights.sum())).astype(np.float32)
            drawn = Rows(images.T.copy(), weights, _PULL * images.shape[1])
            mixture = improve(mixture, drawn, 1, len(batch), 0, Pool())
        self._turn += _STEPS
        return mixture

    def start(self, margins: Sequence[Margin]) -> Filler:
        """One component. Its chart follows the completed rows, which may differ from the seen."""
        chart = _Chart.of(margins)
        flat = np.zeros(chart.dimension, bool)
        mixture = first(Rows(np.zeros((len(flat), 1)), np.ones(1), 0), flat)
        mixture = replace(mixture, dofs=np.full(1, _NORMAL))
        for round_ in range(_ROUNDS):
            if round_:
                latent = chart.latent(self._images).clip(*self._limits)
                size = min(self._rows.size, _MOST_ROWS)
                chart = _Chart.of(
                    [
                        replace(margin, values=values, weights=self._weights, size=size)
                        for margin, values in zip(margins, latent, strict=True)
                    ]
                )
            self._draw_afresh(Filler(chart, mixture))
            mixture = self._improved(mixture, 0)
        return Filler(chart, mixture)

    def _scores(self, mixture: Mixture) -> Floats:
        cells, rng = self._cells.take(self._held), np.random.default_rng(0)
        tries, width = _TRIES if cells.several else 1, cells.low.shape[1] + 1
        # Every mixture gets the same uniforms, in a Latin hypercube.
        uniforms = rng.random((len(self._held), width))
        steps = rng.permuted(np.tile(np.arange(tries)[:, None] / tries, width), axis=0)
        logs = np.logaddexp.reduce(
            [cells.first_draws(mixture, (uniforms + step) % 1)[1] for step in steps]
        )
        # Normal tails are too light to judge a stray row by.
        return np.maximum(logs, np.median(logs) - 4 - width) * self._weights[self._held]

    def grown(self, filler: Filler) -> Filler:
        """Components are split while held-out rows gain a standard error. All rows then refit."""
        most = min(_MOST_COMPONENTS, self._rows.size / (filler.chart.dimension + 2)) * (
            len(self._held) > 0
        )
        mixture, size, stale = filler.mixture, 1, 0
        highest = self._scores(mixture) if most else np.empty(0)
        while stale < 2 and (size := math.ceil(size * _GROWTH)) <= most:
            mixture = split(mixture, min(size, 2 * len(mixture.weights)), self._rng)[0]
            mixture, stale = self._improved(mixture, 1), stale + 1
            gains = (scores := self._scores(mixture)) - highest
            if gains.sum() > np.sqrt(gains @ gains * self._rows.redundancy):
                filler, highest, stale = replace(filler, mixture=mixture), scores, 0
        self._draw_afresh(filler)
        return replace(filler, mixture=self._improved(filler.mixture, 0))


def learn_filler(
    rows: Folded, margins: Sequence[Margin], low: Floats, high: Floats, seed: int
) -> Filler:
    """`margins` are those of a first guess at the latent values, which lie between the limits."""
    learner = _Learner(rows, low, high, seed)
    return learner.grown(learner.start(margins))

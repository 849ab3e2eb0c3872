"""Latent values for rows that are known only to lie in cells, drawn from a normal mixture.

The mixture is learned by stochastic EM, which draws the latent values and refits by turns. So it
tends to the maximum likelihood fit of the rows as they were recorded.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Flags, Floats, Ints
from mpimap.backends.compiled import inner_kernel, kernel
from mpimap.backends.pool import Pool
from mpimap.measures.folds import Folded
from mpimap.measures.margins import Margin
from mpimap.measures.student.em import Rows, improve
from mpimap.measures.student.kernels import cholesky
from mpimap.measures.student.ladder import first, split
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.student.normal import QUANTILES, normal_quantile
from mpimap.measures.warp import Warp

_SWEEPS = 1  # of Gibbs's sampler, after a first draw
_NEGLIGIBLE = 1e-5  # of the best component's weight
_NORMAL = 5000.0  # degrees of freedom
_PULL = 1.0  # rows per column
_BATCH, _ROWS_PER_COMPONENT, _MOST_HELD_OUT = 1500, 100, 2000
_ROUNDS, _STEPS, _TRIES = 3, 6, 8
_GROWTH, _MOST_COMPONENTS = 1.6, 128


@inner_kernel
def _normal_between(low: float, high: float, uniform: float, table: Floats) -> tuple[float, float]:
    """A standard normal draw, and the mass between the limits. Lower tails keep their digits."""
    sign = -1.0 if low + high > 0 else 1.0
    a, b = min(sign * low, sign * high), max(sign * low, sign * high)
    start = 0.5 * math.erfc(-a * math.sqrt(0.5)) if a > -38 else 0.0
    mass = (0.5 * math.erfc(-b * math.sqrt(0.5)) if b < 8.5 else 1.0) - start
    share = start + mass * (uniform if sign > 0 else 1 - uniform)
    return sign * min(max(normal_quantile(share, table), a), b), mass


@kernel
def _reorder(ranks: Floats, scales: Floats, order: Floats, roots: Floats, peaks: Floats) -> None:
    """Cholesky roots with the axes in order of rank, and −log det of their part of rank 0."""
    order[:] = np.argsort(ranks, kind="mergesort")
    scale = np.empty(scales.shape[1:])
    for k in range(len(scales)):
        for a in range(len(order)):
            for b in range(a + 1):
                scale[a, b] = scales[k, order[a], order[b]]
        cholesky(scale, roots[k])
        peaks[k] = 0
        for a in range(len(order)):
            if ranks[order[a]] == 0:
                peaks[k] -= math.log(roots[k, a, a])


@kernel
def _fill(
    lows: Floats,
    highs: Floats,
    uniforms: Floats,
    log_weights: Floats,
    means: Floats,
    scales: Floats,
    precisions: Floats,
    table: Floats,
) -> tuple[Floats, Floats]:
    """A draw in each row's cells, and the log of an unbiased estimate of their likelihood.

    Every component draws one axis after another, and the weights of those draws choose one.
    """
    (count, d), components = lows.shape, len(means)
    filled, logs = lows.copy(), np.empty(count)
    ranks, order = np.full(d, -1), np.empty(d, np.int64)
    roots, peaks = np.zeros(scales.shape), np.empty(components)
    white, chances = np.empty((components, d)), np.empty(components)
    for i in range(count):
        low, high, own, point = lows[i], highs[i], uniforms[i], filled[i]
        changed, points = False, 0
        for a in range(d):
            rank = 0 if low[a] == high[a] else 1 if min(-low[a], high[a]) < 1e11 else 2
            changed, ranks[a], points = changed or rank != ranks[a], rank, points + (rank == 0)
        if changed:
            _reorder(ranks, scales, order, roots, peaks)
        for k in range(components):
            chances[k] = log_weights[k] + peaks[k]
            for a in range(points):
                rest = low[order[a]] - means[k, order[a]]
                for b in range(a):
                    rest -= roots[k, a, b] * white[k, b]
                white[k, a] = rest / roots[k, a, a]
                chances[k] -= 0.5 * white[k, a] ** 2
        likeliest = int(np.argmax(chances))
        peak, best = chances[likeliest], 0.0
        for turn in range(components):
            k = (likeliest + turn) % components
            chance = math.exp(chances[k] - peak)
            for a in range(points, d):
                if chance < _NEGLIGIBLE * best:
                    chance = 0.0
                    break
                axis, width = order[a], roots[k, a, a]
                centre = means[k, axis]
                for b in range(a):
                    centre += roots[k, a, b] * white[k, b]
                ends = (low[axis] - centre) / width, (high[axis] - centre) / width
                white[k, a], mass = _normal_between(ends[0], ends[1], own[axis], table)
                chance *= mass
            chances[k], best = chance, max(best, chance)
        total, k = chances.sum(), likeliest
        logs[i], wanted = peak + math.log(total + 1e-300), own[-1] * total
        for other in range(components):
            if chances[other] > 0 and wanted >= 0:
                k, wanted = other, wanted - chances[other]
        for a in range(points, d):
            point[order[a]] = means[k, order[a]]
            for b in range(a + 1):
                point[order[a]] += roots[k, a, b] * white[k, b]
        # The first axes were drawn without regard to the later ones' cells.
        for sweep in range(1, 1 + _SWEEPS * (d - points > 1)):
            for axis in order[points:]:
                pull, width = 0.0, precisions[k, axis, axis] ** -0.5
                for b in range(d):
                    pull += precisions[k, axis, b] * (point[b] - means[k, b])
                centre = point[axis] - pull * width**2
                ends = (low[axis] - centre) / width, (high[axis] - centre) / width
                point[axis] = (
                    centre
                    + width * _normal_between(ends[0], ends[1], own[sweep * d + axis], table)[0]
                )
    return filled, logs


@dataclass(frozen=True)
class _Cells:
    """In a chart, with a row for each row."""

    low: Floats
    high: Floats

    def take(self, rows: Floats) -> "_Cells":
        return _Cells(self.low[rows], self.high[rows])

    def filled(self, mixture: Mixture, uniforms: Floats) -> tuple[Floats, Floats]:
        # Rows of one pattern come together, since each pattern needs its own factors.
        pattern = (self.low < self.high) + 1.0 * (np.minimum(-self.low, self.high) >= 1e11)
        order = np.argsort(pattern @ np.sqrt(np.arange(2.5, pattern.shape[1] + 2)), kind="stable")
        parts = (
            np.log(mixture.weights),
            mixture.means,
            mixture.scales,
            np.linalg.inv(mixture.scales),
        )
        points, logs = _fill(self.low[order], self.high[order], uniforms[order], *parts, QUANTILES)
        back = np.argsort(order)
        return points[back], logs[back]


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
            ends.append(np.ascontiguousarray(images.T.clip(-1e12, 1e12)))
        return _Cells(*ends)

    def latent(self, images: Floats) -> Floats:
        own, sines = np.split(images.T.copy(), [len(self.warps)])
        own[self.circular] = np.arctan2(sines, own[self.circular])
        return np.array([warp.inverse(row) for warp, row in zip(self.warps, own, strict=True)])


@dataclass(frozen=True)
class Filler:
    chart: _Chart
    mixture: Mixture

    @property
    def uniforms(self) -> int:
        """How many a row needs."""
        return (1 + _SWEEPS) * self.chart.dimension + 1

    def __call__(self, low: Floats, high: Floats, uniforms: Floats) -> Floats:
        """Points between (dimension, count) limits. `uniforms` has a row for each point."""
        images = self.chart.cells(low, high).filled(self.mixture, uniforms)[0]
        return self.chart.latent(images).clip(low, high)


class _Learner:
    def __init__(self, rows: Folded, low: Floats, high: Floats, seed: int) -> None:
        self._rows, self._low, self._high = rows, low, high
        self._rng = np.random.default_rng([seed, 11])

    def _uniforms(self, filler: Filler, count: int) -> Floats:
        return self._rng.random((count, filler.uniforms))

    def _batch(self, chosen: Flags, components: int) -> Floats:
        """Few rows are taken several times, which averages out the noise of their draws."""
        rows, size = np.flatnonzero(chosen), max(_BATCH, _ROWS_PER_COMPONENT * components)
        if len(rows) <= size:
            return np.tile(rows, size // len(rows))
        return rows[(self._rng.integers(len(rows)) + np.arange(size)) % len(rows)]

    def improved(self, filler: Filler, chosen: Flags, steps: int) -> Filler:
        rows = self._rows
        worth = rows.weights[chosen].sum() / rows.redundancy
        for _ in range(steps):
            batch = self._batch(chosen, len(filler.mixture.weights))
            cells = filler.chart.cells(self._low[:, batch], self._high[:, batch])
            images = cells.filled(filler.mixture, self._uniforms(filler, len(batch)))[0]
            weights = rows.weights[batch] * (min(worth, len(batch)) / rows.weights[batch].sum())
            drawn = Rows(images.T.copy(), weights.astype(np.float32), _PULL * images.shape[1])
            filler = replace(
                filler, mixture=improve(filler.mixture, drawn, 2, len(batch), 0, Pool())
            )
        return filler

    def start(self, margins: Sequence[Margin]) -> Filler:
        """One component. Its chart follows the completed rows, which may differ from the seen."""
        everything, chart = self._rows.folds >= 0, _Chart.of(margins)
        flat = np.zeros(chart.dimension, bool)
        mixture = first(Rows(np.zeros((len(flat), 1)), np.ones(1), 0), flat)
        filler = self.improved(
            Filler(chart, replace(mixture, dofs=np.full(1, _NORMAL))), everything, _STEPS
        )
        for _ in range(_ROUNDS - 1):
            own = slice(2**14)
            low, high, few = (
                self._low[:, own],
                self._high[:, own],
                self._rows.where(np.arange(len(everything)) < 2**14),
            )
            few = replace(few, points=filler(low, high, self._uniforms(filler, low.shape[1])))
            chart = _Chart.of([margin.of(few, axis) for axis, margin in enumerate(margins)])
            filler = self.improved(replace(filler, chart=chart), everything, _STEPS)
        return filler

    def _scores(self, filler: Filler, held: Ints) -> Floats:
        cells = filler.chart.cells(self._low[:, held], self._high[:, held])
        tries = _TRIES if (cells.low < cells.high).sum(1).max() > 1 else 1
        rng = np.random.default_rng(0)  # the same draws for every mixture, in a Latin hypercube
        uniforms = rng.random((len(held), filler.uniforms))
        steps = rng.permuted(np.tile(np.arange(tries)[:, None] / tries, filler.uniforms), axis=0)
        logs = np.logaddexp.reduce(
            [cells.filled(filler.mixture, (uniforms + step) % 1)[1] for step in steps]
        )
        # Normal tails are too light to judge a stray row by.
        return np.maximum(logs, np.median(logs) - 5 - cells.low.shape[1]) * self._rows.weights[held]

    def grown(self, filler: Filler) -> Filler:
        """Components are split while held-out rows gain a standard error. All rows then refit."""
        rows = self._rows
        held, training = np.flatnonzero(rows.folds == 0)[:_MOST_HELD_OUT], rows.folds != 0
        most = min(_MOST_COMPONENTS, rows.size / (filler.chart.dimension + 2))
        best, highest, stale = filler, self._scores(filler, held), 0
        size = 1
        while stale < 2 and (size := math.ceil(size * _GROWTH)) <= most:
            mixture = split(filler.mixture, min(size, 2 * len(filler.mixture.weights)), self._rng)[
                0
            ]
            filler = self.improved(replace(filler, mixture=mixture), training, _STEPS)
            stale += 1
            gains = (scores := self._scores(filler, held)) - highest
            if gains.sum() > np.sqrt(gains @ gains * rows.redundancy):
                best, highest, stale = filler, scores, 0
        return self.improved(best, rows.folds >= 0, _STEPS)


def learn_filler(
    rows: Folded, margins: Sequence[Margin], low: Floats, high: Floats, seed: int
) -> Filler:
    """`margins` are those of a first guess at the latent values, which lie between the limits."""
    learner = _Learner(rows, low, high, seed)
    return learner.grown(learner.start(margins))

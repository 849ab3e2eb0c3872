"""Kernels that draw from a normal mixture within each row's own cells. Points are rows here."""

import math

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.compiled import inner_kernel, kernel
from mpimap.measures.student.kernels import cholesky
from mpimap.measures.student.normal import normal_quantile

FAR = 1e11  # an end beyond this is open
_NEGLIGIBLE = 1e-5  # of the best component's weight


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


@inner_kernel
def _pick(chances: Floats, uniform: float) -> int:
    wanted, chosen = uniform * chances.sum(), 0
    for k in range(len(chances)):
        if chances[k] > 0 and wanted >= 0:
            chosen, wanted = k, wanted - chances[k]
    return chosen


@kernel
def first_draws(
    lows: Floats,
    highs: Floats,
    uniforms: Floats,
    log_weights: Floats,
    means: Floats,
    scales: Floats,
    table: Floats,
) -> tuple[Floats, Floats]:
    """A rough draw for each row, and the log of an unbiased estimate of its likelihood.

    Every component draws one axis after another, and the weights of those draws choose one.
    Points come first, then cells, then empty ones. With only one cell the draw is exact.
    """
    (count, d), components = lows.shape, len(means)
    filled, logs = lows.copy(), np.empty(count)
    ranks, order = np.full(d, -1), np.empty(d, np.int64)
    roots, peaks = np.zeros(scales.shape), np.empty(components)
    white, chances = np.empty((components, d)), np.empty(components)
    for i in range(count):
        low, high, own = lows[i], highs[i], uniforms[i]
        changed, points = False, 0
        for a in range(d):
            rank = 0 if low[a] == high[a] else 1 if min(-low[a], high[a]) < FAR else 2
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
                start, stop = (low[axis] - centre) / width, (high[axis] - centre) / width
                white[k, a], mass = _normal_between(start, stop, own[axis], table)
                chance *= mass
            chances[k], best = chance, max(best, chance)
        chances[likeliest] += 1e-300
        logs[i], k = peak + math.log(chances.sum()), _pick(chances, own[d])
        for a in range(points, d):
            value = means[k, order[a]]
            for b in range(a + 1):
                value += roots[k, a, b] * white[k, b]
            filled[i, order[a]] = value
    return filled, logs


@kernel
def sweep(
    points: Floats,
    lows: Floats,
    highs: Floats,
    uniforms: Floats,
    log_peaks: Floats,
    means: Floats,
    precisions: Floats,
    table: Floats,
) -> None:
    """One round of Gibbs's sampler, in place: a component for each point, and then each axis."""
    (count, d), chances = points.shape, np.ones(len(means))
    offsets = np.empty(d)
    for i in range(count):
        point, k = points[i], 0
        if len(means) > 1:
            for k in range(len(means)):
                square = 0.0
                for a in range(d):
                    offsets[a], across = point[a] - means[k, a], 0.0
                    for b in range(a):
                        across += precisions[k, a, b] * offsets[b]
                    square += offsets[a] * (2 * across + precisions[k, a, a] * offsets[a])
                chances[k] = log_peaks[k] - square / 2
            peak = chances.max()
            for k in range(len(means)):
                chances[k] = math.exp(chances[k] - peak) if chances[k] > peak - 20 else 0.0
            k = _pick(chances, uniforms[i, d])
        for a in range(d):
            if lows[i, a] < highs[i, a]:
                pull, width = 0.0, 1 / math.sqrt(precisions[k, a, a])
                for b in range(d):
                    pull += precisions[k, a, b] * (point[b] - means[k, b])
                centre = point[a] - pull * width**2
                start, stop = (lows[i, a] - centre) / width, (highs[i, a] - centre) / width
                point[a] = centre + width * _normal_between(start, stop, uniforms[i, a], table)[0]

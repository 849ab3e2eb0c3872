"""Kernels for mixtures of Student distributions, in single or double precision.

Points are columns of a (dimension, count) array. On a circular axis a point is tan(angle / 2),
and each component sees it through its own stereographic projection, 2 tan((angle − pole) / 2).
That wraps the component onto the circle with no seam and no change to its normaliser.
"""

import math

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.compiled import exp_below_zero, inner_kernel, kernel, log_above_zero, scratch

BLOCK = 256
_NARROW = 1e7  # about the square of a distance from the origin, in widths


@inner_kernel
def cholesky(scale: Floats, root: Floats) -> float:
    """Fill the lower triangle of `root`, and return the least pivot relative to its diagonal."""
    least = 1.0
    for a in range(len(scale)):
        for b in range(a + 1):
            rest = scale[a, b]
            for c in range(b):
                rest -= root[a, c] * root[b, c]
            if b < a:
                root[a, b] = rest / root[b, b]
            else:
                least = min(least, rest / scale[a, a])
                root[a, a] = math.sqrt(max(rest, 1e-14 * scale[a, a]))
    return least


@kernel
def factorise(scales: Floats, log_weights: Floats, dofs: Floats) -> tuple[Floats, Floats, Floats]:
    """Cholesky roots of the scale matrices, their inverses over √dof, and the log peak heights."""
    count, d, _ = scales.shape
    roots, whiteners, peaks = np.zeros_like(scales), np.zeros_like(scales), np.empty(count)
    for k in range(count):
        root, whitener, dof = roots[k], whiteners[k], dofs[k]
        peaks[k] = log_weights[k] + math.lgamma((dof + d) / 2) - math.lgamma(dof / 2)
        cholesky(scales[k], root)
        for a in range(d):
            whitener[a, a] = 1 / (root[a, a] * math.sqrt(dof))
            for b in range(a):
                for c in range(b, a):
                    whitener[a, b] -= root[a, c] * whitener[c, b] / root[a, a]
            peaks[k] += math.log(whitener[a, a] / math.sqrt(math.pi))
    return roots, whiteners, peaks


@inner_kernel
def _fill(row: Floats, count: int, value: float) -> None:
    for i in range(count):
        row[i] = value


@inner_kernel
def _centre(along: Floats, circular: bool, pole: float, mean: float, out: Floats) -> None:
    real = along.dtype.type
    centre, tangent = real(mean), real(pole)
    if circular:
        for i in range(len(along)):
            ratio = (along[i] - tangent) / (real(1) + along[i] * tangent)
            out[i] = real(2) * min(max(ratio, real(-1e6)), real(1e6)) - centre
    else:
        for i in range(len(along)):
            out[i] = along[i] - centre


@inner_kernel
def centre_block(
    points: Floats,
    start: int,
    count: int,
    circular: Floats,
    packed: tuple[Floats, ...],
    k: int,
    work: Floats,
) -> None:
    """Component k's coordinates of the block that `block_terms` last saw, less its mean.

    Where the component is narrow and far out, the difference is taken in double precision.
    """
    poles, means, whiteners, _, powers = packed
    d = len(circular)
    for axis in range(d):
        shape = circular[axis], poles[k, axis], means[k, axis], work[axis]
        reach = (1 + abs(means[k, axis])) * whiteners[k, axis, axis]
        if reach * reach * powers[k] > _NARROW:
            _centre(points[axis, start : start + count], *shape)
        else:
            _centre(work[d + 3 + axis, :count], *shape)


@inner_kernel
def block_terms(
    points: Floats,
    start: int,
    count: int,
    circular: Floats,
    packed: tuple[Floats, ...],
    work: Floats,
    spreads: Floats,
    terms: Floats,
) -> None:
    """The mixture at a block of points, as exp(peak) · total.

    `work` has 2 d + 3 rows: d + 1 and d + 2 receive peak and total, and the last d the points.
    terms[k] receives component k's part of the total, and spreads[k] its 1 + Mahalanobis² / dof.
    """
    _, means, whiteners, heights, powers = packed
    real, d = work.dtype.type, len(circular)
    white, peak, total = work[d], work[d + 1], work[d + 2]
    farthest = real(1e30 if work.itemsize == 4 else 1e300)
    _fill(peak, count, -np.inf)
    _fill(total, count, 0)
    for axis in range(d):
        along, copy = points[axis, start:], work[d + 3 + axis]
        for i in range(count):
            copy[i] = along[i]
    for k in range(len(means)):
        centre_block(points, start, count, circular, packed, k, work)
        spread, term, height, power = spreads[k], terms[k], heights[k], powers[k]
        _fill(spread, count, 1)
        for a in range(d):
            # Three axes to a pass: the loop is bound by its loads and stores.
            _fill(white, count, 0)
            for b in range(0, a + 1, 3):
                c, e = min(b + 1, a), min(b + 2, a)
                x, y, z = work[b], work[c], work[e]
                wx = whiteners[k, a, b]
                wy = whiteners[k, a, c] if c > b else real(0)
                wz = whiteners[k, a, e] if e > c else real(0)
                if e < a:
                    for i in range(count):
                        white[i] += wx * x[i] + wy * y[i] + wz * z[i]
                else:
                    for i in range(count):
                        value = white[i] + wx * x[i] + wy * y[i] + wz * z[i]
                        spread[i] += value * value
        for i in range(count):
            spread[i] = spread[i] if spread[i] < farthest else farthest
            term[i] = height - power * log_above_zero(spread[i])
        for axis in range(d):
            if circular[axis]:
                row, centre = work[axis], real(means[k, axis])
                for i in range(count):
                    term[i] += log_above_zero(real(1) + real(0.25) * (row[i] + centre) ** 2)
        for i in range(count):
            peak[i] = term[i] if term[i] > peak[i] else peak[i]
    for k in range(len(means)):
        term = terms[k]
        for i in range(count):
            term[i] = exp_below_zero(term[i] - peak[i])
            total[i] += term[i]


@kernel
def log_density(
    points: Floats, circular: Floats, packed: tuple[Floats, ...], shares: Floats
) -> Floats:
    """Also fills `shares`, (components, count), with the responsibilities, unless it is empty."""
    (components, d), like = packed[1].shape, packed[3]
    work = scratch(2 * d + 3, BLOCK, like)
    spreads, terms = scratch(components, BLOCK, like), scratch(components, BLOCK, like)
    peak, total = work[d + 1], work[d + 2]
    out = np.empty(points.shape[1])
    for start in range(0, len(out), BLOCK):
        block = out[start : start + BLOCK]
        count = len(block)
        block_terms(points, start, count, circular, packed, work, spreads, terms)
        for i in range(count):
            block[i] = peak[i] + log_above_zero(total[i])
        for k in range(len(shares)):
            for i in range(count):
                shares[k, start + i] = terms[k, i] / total[i]
    return out

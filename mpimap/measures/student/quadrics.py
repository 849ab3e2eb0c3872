"""The density of a large Student mixture, by a matrix product and whole powers.

1 + Mahalanobis² / dof is linear in the products x_a x_b, which all components share. That spares
most of the arithmetic of `student.log_density`, and every log and exp. It loses digits for a
narrow component far from the origin, and range for a point far from all: those go the slow way.
"""

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import inner_kernel, kernel, scratch

SMALLEST_DENSITY = 1e-150
_BLOCK = 128  # fixed at compile time, so the compiler sees that a buffer's rows cannot overlap
_TILE = 4
_MOST_CANCELLATION = 1e7  # times the rounding unit, it bounds the error of the log density


def pack(
    means: Floats, whiteners: Floats, heights: Floats, powers: Floats
) -> tuple[Floats, tuple[Floats, Floats, Ints]]:
    """Which components can go this way, and what `density` needs of them."""
    d = means.shape[1]
    affine = np.concatenate([whiteners, -whiteners @ means[:, :, None]], axis=2)
    forms = affine.transpose(0, 2, 1) @ affine
    forms[:, d, d] += 1
    cancellation = (np.abs(whiteners) @ np.abs(means[:, :, None])) ** 2
    usable = (cancellation.sum((1, 2)) * powers < _MOST_CANCELLATION) & (2 * powers % 1 == 0)
    usable &= heights < 300
    # A tile has one power, so each run of equal powers is filled up with copies of no height.
    order: list[int] = []
    present: list[bool] = []
    for power in np.unique(powers[usable]):
        run = np.flatnonzero(usable & (powers == power)).tolist()
        order += run + run[:1] * (-len(run) % _TILE)
        present += [True] * len(run) + [False] * (-len(run) % _TILE)
    rows, columns = np.tril_indices(d + 1)
    coefficients = np.zeros((len(order), len(rows) + -len(rows) % _TILE))
    coefficients[:, : len(rows)] = forms[order][:, rows, columns] * (2 - (rows == columns))
    return usable, (coefficients, np.exp(heights[order]) * present, (2 * powers[order]).astype(int))


@inner_kernel
def _four(matrix: Floats, row: int, first: int) -> tuple[float, float, float, float]:
    return (
        matrix[row, first],
        matrix[row, first + 1],
        matrix[row, first + 2],
        matrix[row, first + 3],
    )


@inner_kernel
def _add_tile(coefficients: Floats, k: int, first: int, products: Floats, sums: Floats) -> None:
    """Four components by four products, all held in registers."""
    a, b = _four(coefficients, k, first), _four(coefficients, k + 1, first)
    c, d = _four(coefficients, k + 2, first), _four(coefficients, k + 3, first)
    for i in range(_BLOCK):
        w, x = products[i], products[_BLOCK + i]
        y, z = products[2 * _BLOCK + i], products[3 * _BLOCK + i]
        sums[i] += a[0] * w + a[1] * x + a[2] * y + a[3] * z
        sums[_BLOCK + i] += b[0] * w + b[1] * x + b[2] * y + b[3] * z
        sums[2 * _BLOCK + i] += c[0] * w + c[1] * x + c[2] * y + c[3] * z
        sums[3 * _BLOCK + i] += d[0] * w + d[1] * x + d[2] * y + d[3] * z


@inner_kernel
def _raise(bases: Floats, halves: int, out: Floats) -> None:
    """bases^(halves / 2), two binary digits to a pass."""
    whole, shift = halves // 2, 0
    while whole >> shift > 3:
        shift += 2
    for i in range(_TILE * _BLOCK):
        out[i] = _small_power(bases[i], whole >> shift)
    while shift:
        shift -= 2
        digit = (whole >> shift) & 3
        for i in range(_TILE * _BLOCK):
            square = out[i] * out[i]
            out[i] = square * square * _small_power(bases[i], digit)
    if halves & 1:
        for i in range(_TILE * _BLOCK):
            out[i] *= np.sqrt(bases[i])


@inner_kernel
def _small_power(x: float, power: int) -> float:
    return (x * x if power & 2 else 1.0) * (x if power & 1 else 1.0)


@inner_kernel
def _add_block(
    coefficients: Floats,
    heights: Floats,
    halves: Ints,
    products: Floats,
    work: Floats,
    total: Floats,
) -> None:
    spreads, powers = work[0], work[1]
    for k in range(0, len(heights), _TILE):
        for i in range(_TILE * _BLOCK):
            spreads[i] = 0
        for first in range(0, coefficients.shape[1], _TILE):
            _add_tile(coefficients, k, first, products[first * _BLOCK :], spreads)
        _raise(spreads, halves[k], powers)
        a, b, c, d = heights[k], heights[k + 1], heights[k + 2], heights[k + 3]
        for i in range(_BLOCK):
            near = a / powers[i] + b / powers[_BLOCK + i]
            total[i] += near + c / powers[2 * _BLOCK + i] + d / powers[3 * _BLOCK + i]


@kernel
def density(points: Floats, coefficients: Floats, heights: Floats, halves: Ints) -> Floats:
    d, count = points.shape
    affine, work = scratch(d + 1, _BLOCK, points), scratch(2, _TILE * _BLOCK, points)
    products = scratch(coefficients.shape[1], _BLOCK, points)
    affine[:] = 1
    products[:] = 0
    total = np.zeros(count + _BLOCK)
    for start in range(0, count, _BLOCK):
        row = 0
        for a in range(d + 1):
            if a < d:
                along = points[a, start : start + _BLOCK]
                for i in range(len(along)):
                    affine[a, i] = along[i]
            for b in range(a + 1):
                for i in range(_BLOCK):
                    products[row, i] = affine[a, i] * affine[b, i]
                row += 1
        _add_block(coefficients, heights, halves, products.ravel(), work, total[start:])
    return total[:count]

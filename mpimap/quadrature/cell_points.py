"""Quadrature points along one axis of one cell, just enough for the e^u at hand.

Along every line of that axis e^u is an exponential. The rule integrates each such exponential
to a relative error of e^-digits, and so it does their sum.
"""

import math
from functools import cache

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.compiled import exp_below_zero, inner_kernel, log_above_zero
from mpimap.grids.gauss import unit_gauss

MOST_POINTS = 64


@cache
def gauss_table() -> Floats:
    """Row n holds the n Gauss points on [0, 1], and then their weights."""
    table = np.zeros((MOST_POINTS + 1, 2, MOST_POINTS))
    for order in range(2, MOST_POINTS + 1):
        table[order, :, :order] = unit_gauss(order)
    return table


@inner_kernel
def steepest(values: Floats, bit: int, peak: int, reach: float) -> tuple[float, float]:
    """The largest fall and climb of u along an axis, on lines within `reach` of the cell's peak.

    `values` are u at the corners, less that at the corner `peak`. `bit` is the axis's in a corner.
    """
    own = values[peak | bit] - values[peak & ~bit]
    fall = climb = 0.0
    for edge in range(len(values) // 2):
        corner = 2 * (edge & -bit) + (edge & (bit - 1))
        start, stop = values[np.uint64(corner)], values[np.uint64(corner + bit)]
        # Of the lines between the peak's edge and one far below it, only the nearest hold mass.
        rise = own + (stop - start - own) * reach / max(-max(start, stop), reach)
        fall, climb = max(fall, -rise), max(climb, rise)
    return fall, climb


@inner_kernel
def place_points(
    fall: float, climb: float, digits: float, gauss: Floats, points: Floats, weights: Floats
) -> int:
    """Fill in the points t, and their weights times (1 − t)², t(1 − t) and t². Returns how many.

    They are Gauss points in log((1 + p t) / (1 + q (1 − t))), which crowds them at a steep end.
    Their number then grows with the logarithm of the slope, and not with its root.
    """
    p, q = fall / (1 + digits / 2) + 1e-4, climb / (1 + digits / 2)
    growth, share = (1 + p) * (1 + q), q / (1 + q)
    length = log_above_zero(growth)
    # Gauss's error bound on a Bernstein ellipse. Its constants were fitted to measured errors.
    ratio = 2.6 / length
    gain = 2 * log_above_zero(ratio + math.sqrt(1 + ratio * ratio))
    count = min(max(int((1.25 * digits + 1.5) / gain + 1.5), 2), MOST_POINTS)
    for k in range(count):
        z = growth * exp_below_zero(length * (gauss[count, 0, k] - 1))
        scale = 1 / (p + share * z)
        t = points[k] = (z - 1) * scale
        weight = gauss[count, 1, k] * length * z * (p + share) * scale * scale
        weights[0, k], weights[1, k] = weight * (1 - t) * (1 - t), weight * t * (1 - t)
        weights[2, k] = weight * t * t
    return count

"""Gauss points along one axis of one cell, just enough for the e^u at hand.

u is given on the cell's edges along that axis, by its `starts` and `stops`, less the cell's peak.
An error of e^-depth is allowed, where the cell's volume and peak both count as 1.
"""

import math

import numpy as np
from scipy.special import ive

from mpimap.arrays import Floats
from mpimap.backends.compiled import inner_kernel
from mpimap.grids.gauss import unit_gauss

MOST_POINTS = 1024
_MOST_ORDER = 24
_WIDEST_RISE = 24.0  # over one panel; a steeper edge gets panels that shrink towards its top
_DEEPEST = 40
_RISES_PER_ROOT = 16  # the table is even in √rise


def _gauss_table() -> Floats:
    table = np.zeros((_MOST_ORDER + 1, 2, _MOST_ORDER))
    for order in range(2, _MOST_ORDER + 1):
        table[order, :, :order] = unit_gauss(order)
    return table


def _order_table() -> Floats:
    """By rise and depth. The error in ∫ t e^(−rise t) follows from its Chebyshev coefficients."""
    halves = (
        np.arange(1, math.sqrt(_WIDEST_RISE) * _RISES_PER_ROOT + 2) / _RISES_PER_ROOT
    ) ** 2 / 2
    degrees = 2 * np.arange(2, _MOST_ORDER)[:, None]
    errors = 0.4 * ive(degrees - 1, halves) + 1.6 * ive(degrees, halves)
    return 2 + (errors[:, :, None] > np.exp(-np.arange(_DEEPEST + 1.0))).sum(0)


_GAUSS, _ORDERS = _gauss_table(), _order_table()


@inner_kernel
def steepest(starts: Floats, stops: Floats, depth: float) -> tuple[float, float]:
    """The largest fall and the largest climb that matter.

    Of the lines between the peak's edge and one far below it, only the nearest hold any mass.
    """
    own = 0.0
    for edge in range(len(starts)):
        if max(starts[edge], stops[edge]) == 0:
            own = stops[edge] - starts[edge]
    fall = climb = 0.0
    for edge in range(len(starts)):
        rise, deficit = stops[edge] - starts[edge], -max(starts[edge], stops[edge])
        if deficit > depth:
            rise = own + (rise - own) * depth / deficit
        fall, climb = max(fall, -rise), max(climb, rise)
    return fall, climb


@inner_kernel
def place_points(
    starts: Floats, stops: Floats, depth: float, points: Floats, weights: Floats
) -> int:
    """Fill `points` and `weights`, and return their number."""
    fall, climb = steepest(starts, stops, depth)
    count, left = 0, 0.0
    while left < 1 and count + _MOST_ORDER <= MOST_POINTS:
        # A panel may be three times as long as its distance from a steep end.
        right = min(left + max(3 * left, _WIDEST_RISE / (fall + 1e-9)), 1.0)
        if climb * (right - left) > _WIDEST_RISE:
            right = min(right, left + max(0.75 * (1 - left), _WIDEST_RISE / climb))
        length, needed = right - left, depth
        if length < 1:
            top = -np.inf
            for edge in range(len(starts)):
                rise = stops[edge] - starts[edge]
                top = max(top, starts[edge] + max(left * rise, right * rise))
            needed += top + math.log(length)
        if needed > 0:
            rise = min(max(fall, climb) * length, _WIDEST_RISE)
            order = _ORDERS[int(math.sqrt(rise) * _RISES_PER_ROOT), min(int(needed + 1), _DEEPEST)]
            for k in range(order):
                points[count + k] = left + length * _GAUSS[order, 0, k]
                weights[count + k] = length * _GAUSS[order, 1, k]
            count += order
        left = right
    return count

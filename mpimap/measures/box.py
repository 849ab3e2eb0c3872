"""Maps that put a column's rows into the unit interval with as little bending as they allow.

Splines then see a smooth density as smooth. A map made of quantiles would lend it their noise.
"""

import numpy as np
from scipy.special import beta, betainc

from mpimap.arrays import Floats, kish
from mpimap.measures.kinds import Kind, Periodic
from mpimap.measures.warp import Warp, rising

_OUTER_ROWS = 4  # their spacing shows how fast the density fades
_BULK_SHARE = 0.25  # of the interval, at least, for the central 90% of the weight
_KNOTS = 129
_END_SHARE = 0.02  # of the rows, which show whether the density has a pole at an end
_LEAST_POWER = 0.2
_TOWARDS_A_POLE = 2.0 ** -np.arange(0.25, 30, 0.25)  # further knots, as shares of the box


def _reach(outer: Floats, width: float) -> tuple[float, float]:
    """The highest row that the box holds and its margin beyond, from the highest values, falling.

    The margin is as wide as the rows are spaced there: next to nothing at a hard edge, and wide
    past a fading tail. A few wild rows are left outside.
    """
    top = min(outer[0], outer[-1] + width / 2)
    return top, float(np.clip(top - outer[-1], 1e-9 * width, width / 10))


def _box(lowest: Floats, highest: Floats) -> tuple[Floats, Floats]:
    """Its two ends, and the margin within each."""
    width = highest[-1] - lowest[-1]
    (bottom, below), (top, above) = _reach(-lowest, width), _reach(highest, width)
    return np.array([-bottom - below, top + above]), np.array([below, above])


def _power(distances: Floats, weights: Floats) -> float:
    """a, if the mass within x of an end clearly grows as x^a with a < 1, and otherwise 1.

    The distances rise. This is Hill's estimate, from the rows that are not on the end itself.
    """
    own = np.flatnonzero(distances > 0)[: int(_END_SHARE * len(distances))]
    if len(own) < 2 or not weights[own].any():
        return 1.0
    inverse = np.average(np.log(distances[own[-1]] / distances[own]), weights=weights[own])
    clear = inverse > 1 + 4 / np.sqrt(kish(weights[own]))
    return max(float(1 / inverse), _LEAST_POWER) if clear else 1.0


def _opened(powers: tuple[float, float]) -> tuple[Floats, Floats, Floats]:
    """Knots, values and slopes on [0, 1] of a map that takes out poles, which no spline follows."""
    shares = np.linspace(0, 1, _KNOTS)
    if min(powers) == 1:
        return shares, shares, np.ones(_KNOTS)
    (a, b), near = powers, _TOWARDS_A_POLE
    shares = np.unique(np.r_[shares, near[: len(near) * (a < 1)], 1 - near[: len(near) * (b < 1)]])
    within = shares.clip(near[-1] / 4, 1 - near[-1] / 4)
    return shares, betainc(a, b, shares), within ** (a - 1) * (1 - within) ** (b - 1) / beta(a, b)


def box_map(values: Floats, weights: Floats, kind: Kind) -> Warp:
    """Nearly a straight line, or asinh about the densest place if tails would squeeze the bulk.

    An end at which the density has a pole is stretched.
    """
    if isinstance(kind, Periodic):
        return Warp.line(kind.low, kind.high)
    order = np.argsort(values)
    marks = np.interp(
        np.linspace(0, 1, 41), np.cumsum(weights[order]) / weights.sum(), values[order]
    )
    densest = np.argmin(marks[10:] - marks[:-10])  # of the stretches that hold a quarter
    centre, bulk = (marks[densest] + marks[densest + 10]) / 2, marks[[2, -3]]
    distinct = np.unique(values)
    outer = min(_OUTER_ROWS, len(distinct) // 4) + 1
    lowest, highest = distinct[:outer], distinct[: -outer - 1 : -1]
    scale = 8 * (highest[-1] - lowest[-1])

    def bent(x: Floats) -> Floats:
        return np.arcsinh((x - centre) / scale)

    ends, margins = _box(bent(lowest), bent(highest))
    while np.ptp(bent(bulk)) < _BULK_SHARE * np.ptp(ends) and scale > np.ptp(bulk) / 100 > 0:
        scale *= 0.8
        ends, margins = _box(bent(lowest), bent(highest))
    # A bound close by is the end of the box. Past any other end, a thin tail goes on.
    bounds = np.array([kind.low, kind.high])
    closed = (bent(bounds) - ends) * (-1, 1) < 2 * margins
    ends = np.where(closed, bent(bounds), ends)
    below, above = np.where(closed, 0, margins / np.ptp(ends) / 4)
    ordered, masses = bent(values[order]), weights[order]
    powers = _power(ordered - ends[0], masses), _power(ends[1] - ordered[::-1], masses[::-1])
    shares, opened, rates = _opened(powers)
    places, units = ends[0] + np.ptp(ends) * shares, below + (1 - above - below) * opened
    knots = (centre + scale * np.sinh(places)).clip(*bounds)
    knots[[0, -1]] = np.where(closed, bounds, knots[[0, -1]])
    slopes = rates * np.ptp(units) / np.ptp(ends) / (scale * np.cosh(places))
    kept = rising(knots, units)
    return _to_far_bounds(Warp(knots[kept], units[kept], slopes[kept], not closed.all()), kind)


def _to_far_bounds(warp: Warp, kind: Kind) -> Warp:
    """With one more knot on each bound that lies beyond the box."""
    knots, values, slopes = warp.knots, warp.values, warp.slopes
    if -np.inf < kind.low < knots[0]:
        slope = min(values[0] / (knots[0] - kind.low), slopes[0]) ** 2 / slopes[0]
        knots, values, slopes = np.r_[kind.low, knots], np.r_[0, values], np.r_[slope, slopes]
    if knots[-1] < kind.high < np.inf:
        slope = min((1 - values[-1]) / (kind.high - knots[-1]), slopes[-1]) ** 2 / slopes[-1]
        knots, values, slopes = np.r_[knots, kind.high], np.r_[values, 1], np.r_[slopes, slope]
    return Warp(knots, values, slopes, warp.saturates)

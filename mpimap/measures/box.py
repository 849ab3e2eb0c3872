"""Maps that put a column's rows into the unit interval with as little bending as they allow.

Splines then see a smooth density as smooth. A map made of quantiles would lend it their noise.
"""

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.kinds import Kind, Periodic
from mpimap.measures.warp import Warp

_OUTER_ROWS = 4  # their spacing shows how fast the density fades
_BULK, _BULK_SHARE = 0.9, 0.25  # this much of the weight gets at least this share of the interval
_KNOTS = 129


def _end(outer: Floats, width: float) -> float:
    """How far up the box reaches, from the highest values in falling order.

    It ends as far past the rows as they are spaced there: at once at a hard edge, and well beyond
    a fading tail. A few wild rows are left outside.
    """
    top = min(outer[0], outer[-1] + width / 2)
    return float(top + np.clip(top - outer[-1], 1e-9 * width, width / 10))


def box_map(values: Floats, weights: Floats, kind: Kind) -> Warp:
    """A straight line, or asinh about the densest place if long tails would squeeze the bulk."""
    if isinstance(kind, Periodic):
        return Warp.line(kind.low, kind.high)
    order = np.argsort(values)
    values, shares = values[order], np.cumsum(weights[order]) / weights.sum()
    marks = np.interp(np.linspace(0, 1, 41), shares, values)
    densest = np.argmin(marks[10:] - marks[:-10])
    centre = (marks[densest] + marks[densest + 10]) / 2
    bulk = np.interp([(1 - _BULK) / 2, (1 + _BULK) / 2], shares, values)
    outer = np.r_[values[: _OUTER_ROWS + 1], values[-_OUTER_ROWS - 1 :]]
    scale = 8 * (values[-_OUTER_ROWS - 1] - values[_OUTER_ROWS])
    for _ in range(200):
        bent = np.arcsinh((outer - centre) / scale)
        below, above = bent[: _OUTER_ROWS + 1], bent[:_OUTER_ROWS:-1]
        width = above[-1] - below[-1]
        start, stop = -_end(-below, width), _end(above, width)
        share = np.ptp(np.arcsinh((bulk - centre) / scale)) / (stop - start)
        if share >= _BULK_SHARE or scale < np.ptp(bulk) / 100:
            break
        scale *= 0.8
    # A bound close by is the end of the box. Past any other end, a thin tail goes on.
    margins = np.array([below[0] - start, stop - above[0]]).clip(1e-9 * width, width / 10)
    bounds = np.arcsinh((np.array([kind.low, kind.high]) - centre) / scale)
    closed = (bounds - (start, stop)) * (-1, 1) < 2 * margins
    start, stop = np.where(closed, bounds, (start, stop))
    below_room, above_room = np.where(closed, 0, margins / (stop - start) / 4)
    places = np.linspace(start, stop, _KNOTS)
    knots, units = centre + scale * np.sinh(places), np.linspace(below_room, 1 - above_room, _KNOTS)
    knots[[0, -1]] = np.where(closed, (kind.low, kind.high), knots[[0, -1]])
    slopes = (units[-1] - units[0]) / (stop - start) / (scale * np.cosh(places))
    return _to_far_bounds(Warp(knots, units, slopes, not closed.all()), kind)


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

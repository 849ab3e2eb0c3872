"""Rounded values. Each is spread over its recording step, so that no fit can spike on ties."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpimap.arrays import Floats, Ints
from mpimap.fitting.domain import Domain
from mpimap.fitting.survey import hashed_uniforms

_LEAST_TIED_SHARE = 0.05
_NEIGHBOURS = 5


@dataclass(frozen=True)
class Steps:
    """A column's recording step, which may vary along it, as with significant digits."""

    places: Floats
    widths: Floats

    def at(self, values: Floats) -> Floats:
        if len(self.places) == 1:
            return self.widths
        return np.interp(values, self.places, self.widths)


def find_steps(values: Floats) -> Steps | None:
    """The steps of a column of distinct rows, if they share values or lie on a lattice."""
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.diff(distinct)
    tied = counts > 1
    even = np.abs(gaps[1:] - gaps[:-1]) < 0.15 * gaps[1:]  # 7% of random gaps are
    if even.sum() > 0.3 * len(even):
        tied[1:-1] |= even
    elif len(distinct) < 2 or counts[tied].sum() < _LEAST_TIED_SHARE * len(values):
        return None
    # The same decimal may have been computed in two ways, and differ in its last bits.
    gaps[gaps < 1e-6 * np.quantile(gaps, 0.75)] = np.inf
    padded = np.pad(gaps, _NEIGHBOURS, constant_values=np.inf)
    widths = sliding_window_view(padded, 2 * _NEIGHBOURS).min(1)
    tied &= np.isfinite(widths)
    if not tied.any():
        tied = np.isfinite(widths)
    places, widths = distinct[tied], widths[tied]
    same = np.isclose(widths[1:], widths[:-1], rtol=1e-3, atol=0)
    kept = ~(np.r_[True, same] & np.r_[same, True])
    kept[0] |= not kept.any()
    return Steps(places[kept], widths[kept])


def spread(
    points: Floats, steps: list[Steps | None], domain: Domain, keys: Ints, seed: int
) -> Floats:
    """Points moved within their steps, and within the bounds, by a hash of their keys."""
    if not any(steps):
        return points
    points = points.copy()
    for axis, (step, values) in enumerate(zip(steps, points, strict=True)):
        if step:
            half = step.at(values) / 2
            start, stop = values - half, values + half
            if not domain.periodic[axis]:
                start, stop = start.clip(domain.low[axis]), stop.clip(max=domain.high[axis])
            stream = 2**31 * (axis + 1) + seed % 2**31
            values[:] = np.minimum(start + (stop - start) * hashed_uniforms(keys, stream), stop)
    return domain.wrapped(points)


def copies_by_chance(
    points: Floats, weights: Floats, steps: list[Steps | None], most: int
) -> Ints | None:
    """How many rows each distinct one stands for, if rounding alone explains the repeats.

    It does where the next cell is usually occupied too. The points are in lexical order.
    """
    if not all(steps) or not (last := steps[-1]):
        return None
    same_line = (points[:-1, 1:] == points[:-1, :-1]).all(0)
    adjacent = same_line & (np.diff(points[-1]) < 1.5 * last.at(points[-1, 1:]))
    if weights[np.r_[False, adjacent] | np.r_[adjacent, False]].sum() < 0.3 * weights.sum():
        return None
    # Euclid's algorithm finds one row's weight, however the weights were scaled.
    unit, finest = weights.min(), weights.sum() / most
    while unit > finest:
        rests = np.abs(weights - unit * np.rint(weights / unit))
        if not (uneven := rests > 1e-7 * weights).any():
            return np.rint(weights / unit).astype(np.intp)
        unit = rests[uneven].min()
    return np.ceil(weights / weights.sum() * min(most, 20 * len(weights))).astype(np.intp)

"""Rounded values. Each is spread over its recording step, so that no fit can spike on ties."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpimap.arrays import Floats, Ints
from mpimap.data.domain import Domain
from mpimap.data.hashes import hashed_uniforms
from mpimap.data.heaps import Heaps, find_heaps

_LEAST_TIED_SHARE = 0.05
_NEIGHBOURS = 5
_UNEVEN = 1.55  # the ratio of gaps on a lattice that was converted and rounded again: 2, 3, 2, 3


@dataclass(frozen=True)
class Steps:
    """A column's recording steps, which may vary along it, as with significant digits."""

    places: Floats
    gaps: Floats  # (2, places): to the next value that could be recorded, below and above
    count: int  # of the values that can be told apart
    heaps: Heaps | None = None
    fixed: tuple[float, ...] = ()  # point masses, which stay as they are

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        if len(self.places) == 1:
            return self.gaps[0], self.gaps[1]
        return np.interp(values, self.places, self.gaps[0]), np.interp(
            values, self.places, self.gaps[1]
        )


def find_steps(values: Floats, weights: Floats) -> Steps | None:
    """The steps of a column of distinct rows, if they share values or lie on a lattice."""
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.diff(distinct)
    tied = counts > 1
    even = np.abs(gaps[1:] - gaps[:-1]) < 0.15 * gaps[1:]  # 7% of random gaps are
    similar = np.abs(np.diff(np.log(gaps))) < np.log(_UNEVEN)  # a fifth of random gaps are
    if even.sum() > 0.3 * len(even):
        tied[1:-1] |= even
    elif similar.sum() > 0.5 * len(similar) + 3:
        tied[1:-1] |= similar
    elif len(distinct) < 2 or counts[tied].sum() < _LEAST_TIED_SHARE * len(values):
        return None
    # The same decimal may have been computed in two ways, and differ in its last bits.
    gaps[gaps < 1e-6 * np.quantile(gaps, 0.75)] = np.inf
    # Most gaps are several steps where rows are sparse. Where they are dense, only a lone one is.
    nearby = sliding_window_view(np.pad(gaps, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
    beside = nearby[:, [_NEIGHBOURS - 1, _NEIGHBOURS + 1]].max(1)
    masses = np.bincount(np.searchsorted(distinct, values), weights)
    dense = np.minimum(masses[1:], masses[:-1]) > 3.5 * weights.min()
    steps = np.where(dense & np.isfinite(gaps + beside), np.minimum(gaps, beside), nearby.min(1))
    # The cells of a converted lattice were even, so their edges go where those around them say.
    around = nearby[:, _NEIGHBOURS - 2 : _NEIGHBOURS + 3]
    converted = dense & (around.max(1) < _UNEVEN * around.min(1))
    shifts = np.zeros(len(gaps))
    shifts[converted] = around[converted] @ [-0.2, -0.5, 0, 0.5, 0.2]
    steps[converted] = gaps[converted]
    both = np.array([np.r_[steps[0], steps - shifts], np.r_[steps + shifts, steps[-1]]])
    known = np.isfinite(both).all(0)
    tied[1:-1] |= dense[1:] & dense[:-1]
    tied = tied & known if (tied & known).any() else known
    if not tied.any():
        return None
    places, both = distinct[tied], both[:, tied]
    same = np.isclose(both[:, 1:], both[:, :-1], rtol=1e-3, atol=0).all(0)
    kept = ~(np.r_[True, same] & np.r_[same, True])
    kept[0] |= not kept.any()
    return Steps(places[kept], both[:, kept], len(distinct))


def with_heaps(step: Steps | None, values: Floats) -> Steps | None:
    """A column's steps, and the heaps among the values of its separate draws."""
    known = step or Steps(np.zeros(1), np.zeros((2, 1)), len(values))
    heaps = find_heaps(values, lambda places: np.minimum(*known.at(places)))
    if heaps is None:
        return step
    return replace(known, count=int(min(known.count, heaps.resolution)), heaps=heaps)


def spread(
    points: Floats, steps: list[Steps | None], domain: Domain, keys: Ints, seed: int
) -> Floats:
    """Points moved within their steps and heaps, and within the bounds, by a hash of their keys."""
    if not any(steps):
        return points
    points = points.copy()
    for axis, (step, values) in enumerate(zip(steps, points, strict=True)):
        if step:
            stream = 2**31 * (axis + 1) + seed % 2**31
            (below, above), stays = step.at(values), np.isin(values, step.fixed)
            recorded = values[stays]
            if step.heaps:
                values[:] = step.heaps.spread(values, keys, stream)
            start, stop = values - below / 2, values + above / 2
            if not domain.periodic[axis]:
                start, stop = start.clip(domain.low[axis]), stop.clip(max=domain.high[axis])
            values[:] = np.minimum(start + (stop - start) * hashed_uniforms(keys, stream), stop)
            values[stays] = recorded
    return domain.wrapped(points)

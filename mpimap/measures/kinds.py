"""The kinds of column. A kind holds the column's support, and knows its geometry."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mpimap.arrays import Floats

Interval = tuple[float, float]


@dataclass(frozen=True)
class Continuous:
    """Real values between two bounds."""

    low: float = -np.inf  # infinite on an open side
    high: float = np.inf
    name: ClassVar[str] = "continuous"

    def wrap(self, values: Floats) -> Floats:
        """Each value in the form that lies between the bounds, if it has such a form."""
        return values

    def offsets(self, values: Floats, centre: float) -> Floats:
        return values - centre

    def mean(self, values: Floats, weights: Floats) -> Floats:
        """Along the last axis, where the weights sum to 1."""
        middle = values[..., values.shape[-1] // 2]  # so that a large offset costs no digits
        return middle + np.vecdot(values - middle[..., None], weights)

    def intervals(self, low: float, high: float) -> list[Interval]:
        """The part of the support that runs from `low` up to `high`."""
        low, high = max(low, self.low), min(high, self.high)
        return [(float(low), float(high))] if low < high else []


@dataclass(frozen=True)
class Periodic(Continuous):
    """An angle, whose two bounds are the same point."""

    name: ClassVar[str] = "periodic"

    @property
    def period(self) -> float:
        return self.high - self.low

    def wrap(self, values: Floats) -> Floats:
        outside = (values < self.low) | (values > self.high)
        if not np.any(outside):
            return values
        moved = np.minimum(self.low + (values - self.low) % self.period, self.high)
        return np.where(outside, moved, values)

    def offsets(self, values: Floats, centre: float) -> Floats:
        """By the shorter way round."""
        offsets = values - centre
        return offsets - self.period * np.rint(offsets / self.period)

    def mean(self, values: Floats, weights: Floats) -> Floats:
        """The circular mean."""
        per_radian = self.period / (2 * np.pi)
        direction = np.vecdot(weights, np.exp(1j * (values - self.low) / per_radian))
        return self.low + np.angle(direction) % (2 * np.pi) * per_radian

    def intervals(self, low: float, high: float) -> list[Interval]:
        """An arc that crosses the seam is two intervals."""
        low, high = self.low if low == -np.inf else low, self.high if high == np.inf else high
        if high - low >= self.period * (1 - 1e-12):
            return [(self.low, self.high)]
        if np.isfinite([low, high]).all():
            low, high = self.wrap(np.array([low, high], float))
            if low > high:
                return self.intervals(low, np.inf) + self.intervals(-np.inf, high)
        return super().intervals(low, high)


Kind = Continuous | Periodic
KINDS = {kind.name: kind for kind in (Continuous, Periodic)}


def wrapped(kinds: Sequence[Kind], points: Floats) -> Floats:
    """(dimension, count) points with every angle between its bounds. They are copied only if
    one must move."""
    result = points
    for axis, (kind, values) in enumerate(zip(kinds, points, strict=True)):
        if (moved := kind.wrap(values)) is not values:
            result = points.copy() if result is points else result
            result[axis] = moved
    return result

"""A density tabulated on a regular grid, as it is written and drawn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.source import Bounds
from mpimap.queries.density import Density

MOST_NODES = 10**7


@dataclass(frozen=True)
class Axis:
    name: str
    low: float
    high: float
    periodic: bool  # then `high` is the same point as `low`, and no node

    def nodes(self, count: int) -> Floats:
        return np.linspace(self.low, self.high, count, endpoint=not self.periodic)


def axes_of(density: Density, ranges: Mapping[str, Bounds], reach: float = math.inf) -> list[Axis]:
    """Where the mass lies, unless `ranges` says otherwise.

    A tail is followed for at most `reach` times the width of the central 95%.
    """
    axes = []
    wide, core = np.array(density.extent(0.999)), np.array(density.extent(0.95))
    for k, name in enumerate(density.columns):
        least, most = _closed(density.bounds[k], (-math.inf, math.inf))
        if density.periodic[k]:
            low, high = _closed(ranges.get(name, (None, None)), (least, most))
            high += (most - least) * (high < low)  # upward across the seam
            whole = math.isclose(high - low, most - least, rel_tol=1e-12)
        else:
            tail = reach * (core[k, 1] - core[k, 0])
            low, high = wide[k].clip(core[k, 0] - tail, core[k, 1] + tail)
            margin = 0.05 * (high - low)
            low, high = _closed(ranges.get(name, (None, None)), (low - margin, high + margin))
            low, high, whole = max(low, least), min(high, most), False
        if not 0 < float(high) - float(low) < math.inf:
            raise InputError(f"the range of column {name!r} is too wide, or holds none of its mass")
        axes.append(Axis(name, float(low), float(high), whole))
    return axes


def _closed(sides: Bounds, defaults: tuple[float, float]) -> tuple[float, float]:
    low, high = (
        default if side is None or math.isinf(side) else side
        for side, default in zip(sides, defaults, strict=True)
    )
    return low, high


@dataclass(frozen=True)
class Surface:
    axes: Sequence[Axis]
    values: Floats  # with one dimension for each axis
    band: tuple[Floats, Floats] | None  # lower and upper

    @classmethod
    def of_logs(
        cls, density: Density, axes: Sequence[Axis], count: int, confidence: float | None = None
    ) -> "Surface":
        shape = (count,) * len(axes)
        if math.prod(shape) > MOST_NODES:
            raise InputError(
                f"{count} points along each of {len(axes)} columns make {count}^{len(axes)} nodes, "
                f"and the limit is {MOST_NODES:,}; choose fewer --columns or --points"
            )
        points = _points(axes, count)
        band = None
        if confidence:
            lower, upper = density.band(points, confidence)
            band = lower.reshape(shape), upper.reshape(shape)
        return cls(axes, density.logpdf(points).reshape(shape), band)

    @property
    def nodes(self) -> list[Floats]:
        return [axis.nodes(len(self.values)) for axis in self.axes]

    @property
    def points(self) -> Floats:
        """One row for each value; the last column varies fastest."""
        return _points(self.axes, len(self.values))

    def converted(self, kt: float | None) -> "Surface":
        """From logs to the density, or with a kT to the free energy above its minimum."""
        if kt is None:
            band = self.band and (np.exp(self.band[0]), np.exp(self.band[1]))
            return replace(self, values=np.exp(self.values), band=band)
        peak = self.values.max()
        band = self.band and (kt * (peak - self.band[1]), kt * (peak - self.band[0]))
        return replace(self, values=kt * (peak - self.values), band=band)


def _points(axes: Sequence[Axis], count: int) -> Floats:
    mesh = np.meshgrid(*(axis.nodes(count) for axis in axes), indexing="ij", copy=False)
    return np.stack(mesh, axis=-1).reshape(-1, len(axes))

"""What one density puts into a corner plot: curves, surfaces and the heights of contours."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from mpimap.arrays import Floats
from mpimap.frontends.axis import Axis, Profile, Ruler
from mpimap.frontends.profiles import profiles_of
from mpimap.frontends.surface import Surface
from mpimap.queries.density import Density
from mpimap.queries.integration.replicates import quantiles
from mpimap.queries.integration.sketch import LogDensity

_NODES = 60  # even ones along a surface's axis, at first
_FINENESS = (1, 2, 4, 8, 16)  # times that
_CURVE_FINENESS = 5
_NODE_TOLERANCE = 0.003
_LOG_TOLERANCE = 0.01  # between a surface's nodes, at the median draw
_PLATEAU = 0.05  # of the log density
_OUTER_DRAWS = 400  # beyond the outermost contour, from which its height is known
_TRIAL_DRAWS = 256  # at which the nodes are checked


class Layer:
    def __init__(self, density: Density, points: int | None, tails: bool) -> None:
        """`points` fixes the number of even nodes. `tails` asks for marginals that hold far out."""
        self.density, self._points, self._tails = density, points, tails
        self._sketch = density.sketch()
        self.profiles = profiles_of(density, self._sketch)
        self._rulers: dict[Axis, Ruler] = {}
        self._placed: dict[tuple[Axis, float], Floats] = {}

    def reaches(self, *axes: Axis) -> bool:
        """Whether it has these columns, and its bounds leave some of each axis to a density."""
        cut = [self.profiles[axis.name].cut(axis) for axis in axes if axis.name in self.profiles]
        return sum(a.low < a.high and self.profiles[a.name].smooth for a in cut) == len(axes)

    def has_points(self, axis: Axis) -> bool:
        return axis.name in self.profiles and len(self.profiles[axis.name].points(axis)) > 0

    def is_plain(self, *axes: Axis) -> bool:
        """Whether no value of these columns has a mass of its own."""
        return all(type(self.profiles.get(axis.name)) is Profile for axis in axes)

    def nodes(self, axis: Axis, fineness: float) -> Floats:
        if (axis, fineness) not in self._placed:
            profile, count = (
                self.profiles[axis.name],
                math.ceil(fineness * (self._points or _NODES)),
            )
            ruler = self._rulers.setdefault(axis, Ruler(profile, profile.cut(axis)))
            tolerance = _NODE_TOLERANCE / fineness**2
            self._placed[axis, fineness] = profile.off_points(
                ruler.nodes(count, int(fineness * _NODES), tolerance)
            )
        return self._placed[axis, fineness]

    def _places(self, axes: Sequence[Axis]) -> list[int]:
        return [self.density.columns.index(axis.name) for axis in axes]

    def _marginal(self, axes: Sequence[Axis]) -> LogDensity:
        places = self._places(axes)
        if len(axes) == 1 and not self._tails:
            return self.profiles[axes[0].name].logpdf
        if self._tails:
            return self.density.marginal(places).logpdf
        return self._sketch.marginal(places)

    def curve(self, axis: Axis, confidence: float | None) -> Surface:
        """Of the log density."""
        logs = Surface.of_logs(self._marginal([axis]), [axis], [self.nodes(axis, _CURVE_FINENESS)])
        return logs.banded(self.density.marginal([axis.name]), confidence) if confidence else logs

    def masses(self, axis: Axis, confidence: float | None = None) -> Surface:
        """The logs of those that single values have."""
        profile = self.profiles[axis.name]
        logs = Surface.of_logs(profile.logpdf, [replace(axis, log=False)], [profile.points(axis)])
        return logs.banded(self.density.marginal([axis.name]), confidence) if confidence else logs

    def pair(self, axes: Sequence[Axis], masses: Floats) -> tuple[Surface, Floats]:
        """The log density, and the heights above which these masses lie, in view or not."""
        count = int(_OUTER_DRAWS / min(1 - masses.max(), 0.05))
        draws = self._sketch.points[self._places(axes), :count]
        logpdf, weights = self._marginal(axes), self._sketch.weights[:count]
        logs = logpdf(draws.T) + sum(map(Axis.log_stretch, axes, draws))
        heights = quantiles(logs, weights / weights.sum(), 1 - masses)
        trial = [
            axis.places(self.profiles[axis.name].moved(axis, values[:_TRIAL_DRAWS]))
            for axis, values in zip(axes, draws, strict=True)
        ]
        # A thin ridge needs close nodes, which neither column's marginal can tell.
        for fineness in _FINENESS[: 1 if self._points else None]:
            surface = Surface.of_logs(logpdf, axes, [self.nodes(axis, fineness) for axis in axes])
            between = RegularGridInterpolator(surface.places, surface.values, bounds_error=False)
            errors = np.abs(between(np.transpose(trial)) - logs[:_TRIAL_DRAWS])
            if np.sum(errors > _LOG_TOLERANCE) <= np.sum(errors <= _LOG_TOLERANCE):
                break
        # On a plateau, a contour would follow ripples that mean nothing, so it takes in all of it.
        floor = min(logs.min(), surface.values.min())
        return surface, np.where(heights < floor + _PLATEAU, floor, heights)

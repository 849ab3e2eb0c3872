"""An axis of a table or a picture: its range, and nodes that follow the mass along it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.labels import Levels
from mpimap.io.source import Bounds
from mpimap.measures.kinds import Periodic
from mpimap.queries.density import Density
from mpimap.queries.integration.replicates import quantiles
from mpimap.queries.integration.sketch import LogDensity

_SHOWN = 0.999  # of a column's mass
_PILOT_NODES = 256  # even ones, and as many quantiles
_PILOT_STEP = 0.02  # of the root of the density, over its highest value
_PILOT_MASS = 1e-4  # the share of the mass that one step may leave in doubt
_MOST_HALVINGS = 50
_MISS = 0.02  # of the mass, or of the highest value, that even nodes may be wrong by


@dataclass(frozen=True)
class Axis:
    """Its *places* are the values themselves, or on a `log` axis their natural logarithms."""

    name: str
    low: float
    high: float
    periodic: bool  # then `high` is the same point as `low`, and no node
    log: bool = False
    levels: Levels | None = None  # of a category, whose values are their places
    whole: bool = False

    def places(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, 1e-300)) if self.log else values

    def values(self, places: Floats) -> Floats:
        return np.exp(places) if self.log else places

    def log_stretch(self, values: Floats) -> Floats:
        """What a log density gains as one of places, so that equal areas hold equal masses."""
        return self.places(values) if self.log else np.zeros(values.shape)

    def nodes(self, count: int) -> Floats:
        """Evenly placed."""
        spaced = np.geomspace if self.log else np.linspace
        return spaced(self.low, self.high, count, endpoint=not self.periodic)


class Profile:
    """One column's marginal, which decides where an axis lies and where it needs nodes."""

    smooth = True  # whether it has a density between any values with a mass of their own

    def __init__(
        self, density: Density, name: str, draws: Floats, weights: Floats, logpdf: LogDensity
    ) -> None:
        place, order = density.columns.index(name), np.argsort(draws)
        self.name, self.periodic = name, density.periodic[place]
        self.support = closed(density.bounds[place], (-math.inf, math.inf))
        self._draws, self._weights, self.logpdf = draws[order], weights[order], logpdf

    def points(self, axis: Axis) -> Floats:
        """The values on an axis that have a mass of their own."""
        return np.empty(0)

    def off_points(self, values: Floats) -> Floats:
        """Nodes, moved a little where the density would give a mass."""
        return values

    def room(self, axis: Axis) -> Floats:
        """The width in which each of the `points` may be drawn."""
        return np.empty(0)

    def quantiles(self, shares: Floats) -> Floats:
        return quantiles(self._draws, self._weights, shares)

    def heights(self, axis: Axis, values: Floats) -> Floats:
        """The log density of places."""
        return self.logpdf(self.off_points(values)[:, None]) + axis.log_stretch(values)

    def moved(self, axis: Axis, values: Floats) -> Floats:
        """Angles are moved by whole periods, so that they start where the axis does."""
        period = self.support[1] - self.support[0]
        return Periodic(axis.low, axis.low + period).wrap(values) if self.periodic else values

    def axis(self, sides: Bounds | None, log: bool = False, core: float | None = None) -> Axis:
        """Where the mass lies, unless `sides` says otherwise.

        With a `core`, a tail is followed for at most the width of the densest such share.
        """
        least, most = self.support
        if log and (self.periodic or self._weights[self._draws <= 0].sum() > 0.05):
            fault = "it is periodic" if self.periodic else "over 5% of its mass is not positive"
            raise InputError(f"column {self.name!r} cannot have a logarithmic axis: {fault}")
        if self.periodic:
            low, high = closed(sides, self.support)
            high += (most - least) * (high < low)  # upward across the seam
            return Axis(self.name, low, high, math.isclose(high - low, most - least, rel_tol=1e-12))
        scale = Axis(self.name, least, most, False, log)
        low, high = closed(sides, self._reach(scale, core))
        return self.cut(replace(scale, low=low, high=high))

    def _reach(self, scale: Axis, core: float | None) -> tuple[float, float]:
        shown = self._draws > (0 if scale.log else -np.inf)
        draws, weights = self._draws[shown], self._weights[shown] / self._weights[shown].sum()
        tail = min(1 - _SHOWN, (1 - (core or 0)) / 10) / 2  # far less than the core leaves out
        ends = quantiles(scale.places(draws), weights, np.array([tail, 1 - tail]))
        if core:
            marks = quantiles(draws, weights, (np.arange(_PILOT_NODES) + 0.5) / _PILOT_NODES)
            heights = self.heights(scale, marks)
            dense = scale.places(marks[heights >= np.quantile(heights, 1 - core)])
            ends = ends.clip(dense[0] - np.ptp(dense), dense[-1] + np.ptp(dense))
        low, high = scale.values(ends + 0.05 * np.ptp(ends) * np.array([-1, 1]))
        return low, high

    def cut(self, axis: Axis) -> Axis:
        """The part of an axis that is within the column's bounds."""
        least, most = (-math.inf, math.inf) if self.periodic else self.support
        return replace(axis, low=max(axis.low, least), high=min(axis.high, most))

    def marks(self, axis: Axis) -> Floats:
        """Quantiles inside an axis, so that some fall on any peak that holds mass."""
        marks = self.moved(axis, self.quantiles(np.linspace(0, 1, _PILOT_NODES)))
        return marks[(axis.low < marks) & (marks < axis.high)]


@dataclass(frozen=True, eq=False)
class Ruler:
    """Places nodes along an axis, by how well straight lines between them follow a marginal.

    An error is one of the mass between two nodes, or of the density's root, in which tails and low
    peaks weigh more than in the density.
    """

    profile: Profile
    axis: Axis

    @cached_property
    def _pilot(self) -> tuple[Floats, Floats]:
        """Nodes that leave no steep step between them, and the log density at each."""
        axis = replace(self.axis, periodic=False)
        nodes = np.union1d(axis.nodes(_PILOT_NODES), self.profile.marks(axis))
        logs = self.profile.heights(axis, nodes)
        for _ in range(_MOST_HALVINGS):
            roots, places = np.exp((logs - logs.max()) / 2), axis.places(nodes)
            unsure = np.abs(np.diff(roots**2)) * np.diff(places) / np.trapezoid(roots**2, places)
            steep = np.flatnonzero((np.abs(np.diff(roots)) > _PILOT_STEP) | (unsure > _PILOT_MASS))
            if not len(steep):
                break
            middles = (nodes[steep] + nodes[steep + 1]) / 2
            logs = np.insert(logs, steep + 1, self.profile.heights(axis, middles))
            nodes = np.insert(nodes, steep + 1, middles)
        return nodes, logs

    def _relative(self, nodes: Floats) -> Floats:
        """The density over its highest value."""
        pilot, logs = self._pilot
        return np.exp(np.interp(nodes, pilot, logs - logs.max()))

    def suffices(self, count: int) -> bool:
        """Whether so many even nodes find the highest peak, and each part's mass."""
        pilot, even = self._pilot[0], self.axis.nodes(count)
        true, found = self._relative(pilot), self._relative(even)
        gaps = np.interp(pilot, even, found) - true
        missed = np.abs(np.cumsum(np.diff(pilot) * (gaps[1:] + gaps[:-1]) / 2)).max()
        return bool(found.max() > 1 - _MISS and missed < _MISS * np.trapezoid(true, pilot))

    def nodes(self, even: int, extra: int, tolerance: float = 0) -> Floats:
        """Even nodes, and up to `extra` more, each where the error is then the largest."""
        pilot, start = self._pilot[0], self.axis.nodes(even)
        candidates = np.union1d(start, pilot[:-1] if self.axis.periodic else pilot)
        places, roots = self.axis.places(candidates), np.sqrt(self._relative(candidates))
        chosen = np.isin(candidates, start)
        shares = roots**2 / np.trapezoid(roots**2, places)
        for _ in range(extra):
            taken = places[chosen]
            shape, mass = (np.abs(np.interp(places, taken, y[chosen]) - y) for y in (roots, shares))
            widths = np.diff(taken)[(np.cumsum(chosen) - 1).clip(0, len(taken) - 2)]
            errors = np.maximum(shape, mass * widths / 2) - chosen
            if errors.max() < tolerance:
                break
            chosen[errors.argmax()] = True
        return candidates[chosen]


def checked(axis: Axis) -> Axis:
    if not 0 < axis.high - axis.low < math.inf:
        raise InputError(
            f"the range of column {axis.name!r} is too wide, or holds none of its mass"
        )
    if axis.log and axis.low <= 0:
        raise InputError(f"the range of column {axis.name!r} must be positive on a log axis")
    return axis


def closed(sides: Bounds | None, defaults: tuple[float, float]) -> tuple[float, float]:
    low, high = (
        default if side is None or math.isinf(side) else side
        for side, default in zip(sides or (None, None), defaults, strict=True)
    )
    return float(low), float(high)

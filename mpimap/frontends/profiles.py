"""A profile for each column, among them those whose values have masses of their own."""

import math
from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.frontends.axis import Axis, Profile, closed
from mpimap.frontends.labelling import draws_of, labelled
from mpimap.frontends.surface import MOST_NODES
from mpimap.io.readers.labels import Coder
from mpimap.io.source import Bounds
from mpimap.queries.density import Density
from mpimap.queries.integration.sketch import Sketch

_DRAWS = 2**14
_ROOM = 0.16  # of an axis, for the marks of a point mass


def _within(values: Floats, axis: Axis) -> Floats:
    return values[(axis.low <= values) & (values <= axis.high)]


class _Drawn(Profile):
    """A sketch does not hold such a column's values, so it is known from plain draws."""

    def __init__(self, density: Density, name: str, draws: Floats) -> None:
        weights = np.full(len(draws), 1 / len(draws))
        super().__init__(density, name, draws, weights, density.marginal([name]).logpdf)

    def quantiles(self, shares: Floats) -> Floats:
        return np.quantile(self._draws, shares, method="nearest")


class Spiked(_Drawn):
    """A continuous column with point masses."""

    def __init__(self, density: Density, name: str, draws: Floats) -> None:
        self._atoms = np.sort(density.atoms[name])
        super().__init__(density, name, draws[~np.isin(draws, self._atoms)])
        # Where no draw passes a point mass, the density ends there.
        below, above = self._atoms <= self._draws[0], self._atoms >= self._draws[-1]
        self.support = (
            float(self._atoms[below].max(initial=self.support[0])),
            float(self._atoms[above].min(initial=self.support[1])),
        )

    def axis(self, sides: Bounds | None, log: bool = False, core: float | None = None) -> Axis:
        if log and self._atoms[0] <= 0:
            raise InputError(
                f"column {self.name!r} cannot have a logarithmic axis: it has a point mass at "
                f"{self._atoms[0]:g}"
            )
        axis = super().axis(None, log, core)
        low, high = closed(sides, (min(axis.low, self._atoms[0]), max(axis.high, self._atoms[-1])))
        least, most = min(self.support[0], self._atoms[0]), max(self.support[1], self._atoms[-1])
        return replace(axis, low=max(low, least), high=min(high, most))

    def points(self, axis: Axis) -> Floats:
        return _within(self._atoms, axis)

    def off_points(self, values: Floats) -> Floats:
        middle, spread = self._draws[len(self._draws) // 2], self._draws[-1] - self._draws[0]
        step = np.maximum(10.0 ** math.floor(math.log10(spread) - 9), np.spacing(np.abs(values)))
        return values + np.isin(values, self._atoms) * np.sign(middle - values) * step

    def room(self, axis: Axis) -> Floats:
        points, ends = self.points(axis), axis.places(np.array([axis.low, axis.high]))
        width = np.diff(axis.places(points)).min(initial=_ROOM * np.ptp(ends))
        return 2 * (points - axis.values(axis.places(points) - width / 2))


class Discrete(_Drawn):
    """A column of point masses alone."""

    smooth = False

    def __init__(self, density: Density, name: str, draws: Floats, values: Floats) -> None:
        super().__init__(density, name, draws)
        self._values = values
        self.step = float(np.diff(values).min()) if len(values) > 1 else 1.0

    def axis(self, sides: Bounds | None, log: bool = False, core: float | None = None) -> Axis:
        low, high = closed(sides, self._ends(core))
        if log and low <= 0:
            raise InputError(
                f"column {self.name!r} cannot have a logarithmic axis: its values reach {low:g}"
            )
        return Axis(self.name, low, high, False, log)

    def _ends(self, core: float | None) -> tuple[float, float]:
        return self._values[0], self._values[-1]

    def points(self, axis: Axis) -> Floats:
        return _within(self._values, axis)

    def room(self, axis: Axis) -> Floats:
        return np.full(len(self.points(axis)), self.step)


class Whole(Discrete):
    """Whole numbers, which may go in steps of more than one."""

    def __init__(self, density: Density, name: str, draws: Floats) -> None:
        super().__init__(density, name, draws, np.unique(draws))
        self.step = float(math.gcd(*map(int, np.diff(self._values))) or 1)

    def axis(self, sides: Bounds | None, log: bool = False, core: float | None = None) -> Axis:
        return replace(self.cut(super().axis(sides, log, core)), whole=True)

    def _ends(self, core: float | None) -> tuple[float, float]:
        tail = (1 - core) / 20 if core else 0
        low, high = self.quantiles(np.array([tail, 1 - tail]))
        return (low, high) if low < high else super()._ends(core)

    def points(self, axis: Axis) -> Floats:
        axis, origin = self.cut(axis), self._values[0]
        first, last = (axis.low - origin) / self.step, (axis.high - origin) / self.step
        if last - first > MOST_NODES:
            raise InputError(f"column {self.name!r} has over {MOST_NODES:,} values in its range")
        return origin + self.step * np.arange(math.ceil(first), math.floor(last) + 1)


class Labelled(Discrete):
    """A category. An axis may list other levels, or only some, in another order."""

    def __init__(self, density: Density, name: str, draws: Floats) -> None:
        self.levels = tuple(density.categories[name])
        super().__init__(density, name, draws, np.arange(len(self.levels), dtype=float))

    def axis(self, sides: Bounds | None, log: bool = False, core: float | None = None) -> Axis:
        if log:
            raise InputError(f"column {self.name!r} is a category, so its axis is not logarithmic")
        return Axis(self.name, 0, len(self.levels) - 1, False, levels=self.levels)

    def points(self, axis: Axis) -> Floats:
        places = np.unique(self.moved(axis, self._values))
        return places[places < len(axis.levels or ())]

    def moved(self, axis: Axis, values: Floats) -> Floats:
        """From places among its own levels to those on an axis."""
        return Coder(axis.levels or ())(labelled(values[:, None], [self.levels])[:, 0])

    def shares(self, axis: Axis) -> Floats:
        """Rough ones, of the levels on an axis that has all of its own."""
        places = self.moved(axis, self._draws).astype(int)
        return np.bincount(places, self._weights, len(axis.levels or ()))


def profiles_of(density: Density, sketch: Sketch) -> dict[str, Profile]:
    profiles: dict[str, Profile] = {}
    plain = {n for n, kind in density.kinds.items() if kind == "continuous"} - set(density.atoms)
    count = 0 if len(plain) == len(density.columns) else _DRAWS
    draws = draws_of(density, count, np.random.default_rng(0)) if count else np.empty(0)
    for k, name in enumerate(density.columns):
        if name in plain:
            logpdf = sketch.marginal([k])
            profiles[name] = Profile(density, name, sketch.points[k], sketch.weights, logpdf)
        elif name not in density.atoms:
            kind = Labelled if name in density.categories else Whole
            profiles[name] = kind(density, name, draws[:, k])
        elif len(np.setdiff1d(draws[:, k], density.atoms[name])) > 1:
            profiles[name] = Spiked(density, name, draws[:, k])
        else:
            profiles[name] = Discrete(density, name, draws[:, k], np.sort(density.atoms[name]))
    return profiles

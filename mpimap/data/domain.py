"""The columns' supports, and the rows checked against them."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mpimap.arrays import Flags, Floats, Ints
from mpimap.backends.compiled import kernel
from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.io.source import Bounds, Category, Chunk, Source
from mpimap.measures.kinds import Continuous, Kind, Periodic, wrapped
from mpimap.settings import COLUMN_KINDS, MAX_COLUMNS

_LARGEST = 1e150  # differences of values, and their reciprocals, must stay finite
_USUAL_CIRCLES = ((-math.pi, math.pi), (0, 2 * math.pi), (-180, 180), (0, 360))


@dataclass(frozen=True, eq=False)
class Domain:
    names: tuple[str, ...]
    low: Floats  # infinite on an open side
    high: Floats
    periodic: Flags
    labels: tuple[str | None, ...]
    declared: Mapping[int, str] = field(default_factory=dict)  # kinds; the rows decide the others
    categories: Mapping[int, tuple[Category, ...]] = field(default_factory=dict)
    missing: str = "error"

    @classmethod
    def of(
        cls,
        source: Source,
        bounds: Mapping[int, Bounds],
        periodic: Collection[int],
        kinds: Mapping[int, str] | None = None,
    ) -> "Domain":
        """What the source declares, unless the user says otherwise."""
        count = len(source.names)
        if count > MAX_COLUMNS:
            raise InputError(
                f"{source.label} has {count} columns, and the limit is {MAX_COLUMNS}: choose some "
                "of them, or transpose the data if each column is a sample"
            )
        pairs = [bounds.get(axis, declared) for axis, declared in enumerate(source.bounds)]
        low = np.array([-np.inf if a is None else a for a, _ in pairs], float)
        high = np.array([np.inf if b is None else b for _, b in pairs], float)
        circles = np.array([source.periodic[axis] or axis in periodic for axis in range(count)])
        for name, a, b, circle in zip(source.names, low, high, circles, strict=True):
            if not a < b:
                raise InputError(f"the bounds of column {name!r} must increase, not {a:g}:{b:g}")
            if any(_LARGEST < abs(end) < np.inf for end in (a, b)):
                raise InputError(f"a bound of column {name!r} is past the limit of {_LARGEST:g}")
            if circle and np.isfinite(a) != np.isfinite(b):
                raise InputError(f"the periodic column {name!r} needs both of its bounds")
        categories = {axis: own for axis, own in enumerate(source.categories) if own is not None}
        declared = dict.fromkeys(categories, "category") | dict(kinds or {})
        domain = cls(source.names, low, high, circles, source.labels, declared, categories)
        for axis in declared:
            domain._check_kind(axis)
        return domain

    def _check_kind(self, axis: int) -> None:
        name, kind = self.names[axis], self.declared[axis]
        if kind not in COLUMN_KINDS:
            raise InputError(
                f"the kind of column {name!r} must be one of {', '.join(COLUMN_KINDS)}, "
                f"not {kind!r}"
            )
        if kind != "category" and axis in self.categories:
            raise InputError(f"column {name!r} holds labels, so it cannot be {kind}")
        if kind != "continuous" and self.periodic[axis]:
            raise InputError(f"column {name!r} is periodic, so its kind cannot be {kind}")
        if axis in self.categories and np.isfinite([self.low[axis], self.high[axis]]).any():
            raise InputError(f"column {name!r} holds labels, so it cannot have bounds")

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        """A periodic column counts as continuous until its period is known."""
        supports = zip(self.periodic, self.low.tolist(), self.high.tolist(), strict=True)
        return tuple(
            (Periodic if periodic and math.isfinite(low) else Continuous)(low, high)
            for periodic, low, high in supports
        )

    @property
    def closed(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    def with_periods(self, points: Floats) -> "Domain":
        """Bounds for periodic columns that have none, where the values leave no doubt."""
        low, high = self.low.copy(), self.high.copy()
        for axis in np.flatnonzero(self.periodic & np.isinf(low)):
            least, most = np.fmin.reduce(points[axis]), np.fmax.reduce(points[axis])
            for a, b in _USUAL_CIRCLES:
                slack = 1e-4 * (b - a)  # for angles printed with few digits
                if a - slack <= least and most <= b + slack and most - least > 0.96 * (b - a):
                    low[axis], high[axis] = a, b
                    break
            else:
                raise InputError(
                    f"the periodic column {self.names[axis]!r} needs bounds: its values, from "
                    f"{least:g} to {most:g}, do not show the period"
                )
        return replace(self, low=low, high=high)

    def wrapped(self, points: Floats) -> Floats:
        """(dimension, count) points with each periodic column inside its bounds."""
        return wrapped(self.kinds, points)


@kernel
def _first_outside(values: Floats, low: Floats, high: Floats) -> int:
    """The flat index of the first value that is NaN or out of bounds, or −1."""
    for row in range(len(values)):
        for axis in range(len(low)):
            if not low[axis] <= values[row, axis] <= high[axis]:
                return row * len(low) + axis
    return -1


def _check_values(chunk: Chunk, live: Flags | slice, source: Source, domain: Domain) -> bool:
    """Returns whether any cell is empty."""
    periods = np.where(domain.periodic, domain.high - domain.low, 0)
    low, high = (domain.low - periods).clip(-_LARGEST), (domain.high + periods).clip(max=_LARGEST)
    values = chunk.values[live]
    if (found := _first_outside(values, low, high)) < 0:
        return False
    if domain.missing != "error":
        values = np.where(np.isnan(values), np.zeros(len(low)).clip(low, high), values)
        if (found := _first_outside(values, low, high)) < 0:
            return True
    row, axis = divmod(found, len(low))
    value = values[row, axis]
    if np.isnan(value):
        fault = "the value is missing or NaN"
    elif abs(value) > _LARGEST:
        fault = f"{value:g} is not a usable number; the limit is {_LARGEST:g}"
    else:
        fault = f"{value:.10g} is outside the bounds {domain.low[axis]:g}:{domain.high[axis]:g}"
        if domain.periodic[axis]:
            fault += " by more than a period; check its unit, or wrap it first"
    place = source.locate(chunk.first + np.arange(len(chunk.values))[live][row])
    raise InputError(f"{place}, column {domain.names[axis]!r}: {fault}")


def _log_weights(chunk: Chunk, source: Source) -> Floats | None:
    if chunk.weights is None:
        return None
    with np.errstate(all="ignore"):
        logs = chunk.weights if source.weights_are_logs else np.log(chunk.weights)
    if not (good := logs < np.inf).all():
        row = int(good.argmin())
        negative = chunk.weights[row] < 0
        raise InputError(
            f"{source.locate(chunk.first + row)}, column {source.weight_name!r}: the weight is "
            + (f"negative ({chunk.weights[row]:g})" if negative else "NaN or infinite")
        )
    return logs


@dataclass(frozen=True)
class Batch:
    """Checked rows, all of positive weight."""

    points: Floats  # (dimension, count), in any memory order
    log_weights: Floats | None
    positions: Ints
    has_empty: bool = False  # whether any value is NaN

    def usable(self, missing: str) -> "Batch":
        """Without the rows that have empty cells, if those are to be dropped."""
        if not self.has_empty or missing == "keep":
            return self
        holes = np.isnan(self.points)
        kept = ~(holes.any(0) if missing == "drop" else holes.all(0))
        logs = None if self.log_weights is None else self.log_weights[kept]
        return Batch(self.points[:, kept], logs, self.positions[kept], missing != "drop")


def checked_batches(source: Source, domain: Domain, pool: Pool) -> Iterator[Batch]:
    """This rank's rows. A row of zero weight is not looked at."""
    for chunk in source.chunks(pool.rank, pool.size):
        pool.pulse()
        logs = _log_weights(chunk, source)
        live = slice(None) if logs is None or logs.min(initial=0) > -np.inf else logs > -np.inf
        has_empty = _check_values(chunk, live, source, domain)
        positions = np.arange(chunk.first, chunk.first + len(chunk.values))[live]
        points = domain.wrapped(chunk.values[live].T)
        batch = Batch(points, None if logs is None else logs[live], positions, has_empty)
        if len((batch := batch.usable(domain.missing)).positions):
            yield batch

"""Which columns are discrete or have point masses, and the cells of their values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mpimap.arrays import Floats
from mpimap.data.domain import Domain
from mpimap.data.mixed import shares
from mpimap.data.mixed.atoms import find_atoms
from mpimap.data.mixed.census import Counts
from mpimap.errors import InputError
from mpimap.measures.codings import Levels
from mpimap.settings import MAX_CATEGORIES, MAX_INTEGERS

_COARSE = 13.5  # between the quartiles, as in a normal law with a deviation of 10
_LARGEST_WHOLE = 2.0**52

Census = Callable[[Mapping[int, int]], dict[int, Counts]]


def _whole(values: Floats) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) < _LARGEST_WHOLE)).all())


def _step(distinct: Floats) -> int:
    return int(np.gcd.reduce(np.diff(distinct).astype(np.int64)))


def _coarse(values: Floats) -> bool:
    """The commonest value is set aside, since it may be a point mass in a fine column."""
    if not (_whole(values[:64]) and _whole(values)) or not np.ptp(values):
        return False
    distinct, counts = np.unique(values, return_counts=True)
    others = values[values != distinct[counts.argmax()]]
    return bool(np.ptp(np.quantile(others, [0.25, 0.75])) <= _COARSE)


def discrete_kind(column: Floats, axis: int, domain: Domain, infer: bool) -> str | None:
    """Whether it is an integer or a category, as declared or else as these values show."""
    if (kind := domain.declared.get(axis)) or not infer or domain.periodic[axis]:
        return None if kind == "continuous" else kind
    return "integer" if _coarse(column[np.isfinite(column)]) else None


@dataclass(frozen=True)
class Kinds:
    """By axis. Columns that are in neither mapping are plainly continuous."""

    discrete: dict[int, tuple[str, Counts]]  # the kind's name, and the values of all rows
    atoms: dict[int, Floats]


def find_kinds(
    points: Floats, weights: Floats, domain: Domain, infer: bool, census: Census | None, label: str
) -> Kinds:
    """From separate draws. A `census` counts all rows, if these are not all."""
    names, atoms = {}, {}
    for axis, column in enumerate(points):
        if kind := discrete_kind(column, axis, domain, infer):
            names[axis] = kind
        elif infer and axis not in domain.declared and not domain.periodic[axis]:
            found, alone = find_atoms(column[~np.isnan(column)])
            if alone:
                names[axis] = "continuous"
            elif len(found):
                atoms[axis] = found
    limits = {
        k: MAX_CATEGORIES if kind == "category" else MAX_INTEGERS for k, kind in names.items()
    }
    counts = {axis: Counts.of(points[axis], weights) for axis in names}
    for axis, most in limits.items():
        counts[axis].refuse_past(most, domain.names[axis], label)
    counts = census(limits) if census and limits else counts
    for axis, own in counts.items():
        if names[axis] == "integer" and not _whole(own.values):
            if axis in domain.declared:
                stray = next(value for value in own.values if not _whole(value))
                raise InputError(
                    f"{label}: column {domain.names[axis]!r} cannot be integer, since it holds "
                    f"{stray:.10g}"
                )
            names[axis] = "continuous"  # a few strays leave every value a point mass
    return Kinds({axis: (names[axis], counts[axis]) for axis in names}, atoms)


def levels_of(
    axis: int, kind: str, counts: Counts, order: Floats | None, domain: Domain, worth: float
) -> tuple[Levels, Floats]:
    """Cells under which the latent column is standard normal, and the share below each edge."""
    values, log_unseen = counts.values, -float(np.log(2 * worth + 2))
    low, high = float(domain.low[axis]), float(domain.high[axis])
    if kind == "integer":
        step, low = _step(values), max(low, 0.0) if values[0] >= 0 else low
        room = np.floor(np.array([values[0] - low, high - values[-1]]) / step)
        knots, below = shares.of_lattice(counts, worth, (values - values[0]) / step, room)
        return Levels(
            knots, _edges(below), log_unseen, (low, high), float(values[0]), float(step)
        ), below
    order = np.arange(len(values)) if order is None else order
    below, names = shares.of_levels(counts, worth, order), None
    if known := domain.categories.get(axis):
        names = tuple(known[int(code)] for code in values)
    elif kind == "category":
        names = tuple((values.astype(np.int64) if _whole(values) else values).tolist())
    knots, (low, high) = np.arange(len(below)) - 0.5, (-np.inf, np.inf) if names else (low, high)
    return Levels(
        knots, _edges(below), log_unseen, (low, high), table=values[order], categories=names
    ), below


def _edges(below: Floats) -> Floats:
    inner = ndtri(below[1:-1])
    return np.r_[inner[0] - 1, inner, inner[-1] + 1]

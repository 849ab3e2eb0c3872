"""Tables that have no density, or too few rows to show one."""

import numpy as np

from mpimap.arrays import Floats
from mpimap.data.domain import Domain
from mpimap.data.survey import Survey
from mpimap.errors import InputError
from mpimap.measures.folds import FEWEST_ROWS


def refuse_constant(found: Survey, domain: Domain, label: str) -> None:
    for axis, (name, column) in enumerate(zip(domain.names, found.points, strict=True)):
        values = column[~np.isnan(column)] if found.empty[axis] else column
        if found.empty[axis] and len(values) < min(FEWEST_ROWS, len(column)):
            raise InputError(f"{label}: column {name!r} is empty in nearly all rows; leave it out")
        if len(column) > len(domain.names) and values.min() == values.max():
            names = domain.categories.get(axis)
            value = repr(names[int(values[0])]) if names else f"{values[0]:g}"
            raise InputError(
                f"{label}: column {name!r} is constant ({value}), so it has no density; "
                "leave it out"
            )


def refuse_collinear(points: Floats, names: list[str], label: str) -> None:
    """Among continuous columns. Rows with empty cells are passed over."""
    points = points.compress(np.isfinite(points).all(0), 1)
    d, count = points.shape
    if d < 2 or count < d + 2 or not np.ptp(points, axis=1).all():
        return
    few = points[:, :: max(count // 4000, 1)]
    centred = few - np.median(few, axis=1, keepdims=True)
    # Two clusters far apart lie on a line too, but the steps within each of them do not.
    steps = few[:, (lag := max(few.shape[1] // 8, 1)) :] - few[:, :-lag]
    for rows in (centred, *[steps][: lag > d], points - np.median(few, axis=1, keepdims=True)):
        typical = [np.median(np.abs(row[row != 0])) if row.any() else 1.0 for row in rows]
        affine = np.vstack([rows / np.c_[typical], np.ones(rows.shape[1])])
        affine /= np.abs(affine).max(0)  # so that a wild row counts like any other
        _, spectrum, directions = np.linalg.svd(np.linalg.qr(affine.T, "r"))
        if spectrum[-1] > 1e-6 * spectrum[0]:
            return
    involved = [repr(names[axis]) for axis in np.flatnonzero(np.abs(directions[-1, :-1]) > 1e-6)]
    raise InputError(
        f"{label}: columns {', '.join(involved)} are collinear, so they have no joint "
        "density; leave one of them out"
    )


def refuse_few(count: int, worth: float, found: Survey, label: str) -> None:
    d, rows = len(found.points), found.tally.rows
    least = max(d + 2, FEWEST_ROWS)
    shape = f"{rows} sample{'s' * (rows != 1)} in {d} column{'s' * (d != 1)}"
    if count < least:
        raise InputError(
            f"{label} has too few rows: {shape}"
            + (f", {count} of them distinct" if count < rows else "")
            + f". A fit needs at least {least}"
            + ("; is the table transposed?" if 1 < rows < d else "")
        )
    if worth < 2.5:
        cause = "with these weights" if np.ptp(found.weights) else "with so many repeats"
        raise InputError(f"{label} has too few rows: {cause}, {shape} are worth {worth:.1f}")

"""What a caller passes to a density, checked and brought to one form."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.labels import label_of
from mpimap.measures.codings import cells_of
from mpimap.measures.columns import Column
from mpimap.measures.kinds import Interval
from mpimap.queries import labels
from mpimap.queries.view import Box, View, inner_point

_BLOCK_ROWS = 2**16


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(map(repr, names))


def numbers(values: Any, what: str) -> Floats:
    """An array of any real type is passed on as it is, so that a large one is not copied."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"the type is {array.dtype}")
        if array.dtype != object:
            return array
        with suppress(TypeError):
            return array.astype(float)
        return np.frompyfunc(label_of, 1, 1)(array).astype(float)  # pandas' NA becomes None
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold real numbers: {error}") from error


def shares(values: Any, what: str) -> Floats:
    array = numbers(values, what).astype(float)
    if not ((array > 0) & (array < 1)).all():
        raise InputError(f"{what} must lie strictly between 0 and 1, not {values!r}")
    return array


def fractions(values: Any, what: str) -> Floats:
    """One number or a list of them, from 0 to 1 inclusive."""
    array = numbers(values, what).astype(float)
    if array.ndim > 1 or not ((array >= 0) & (array <= 1)).all():
        raise InputError(f"{what} must be numbers from 0 to 1, such as 0.05, not {values!r}")
    return array


def places(names: Sequence[str], keys: Any) -> list[int]:
    """Where the columns are that one key, or several, name by index or by name."""
    found = []
    for key in keys if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]:
        if isinstance(key, str) and key in names:
            place = names.index(key)
        elif (
            isinstance(key, Integral)
            and not isinstance(key, bool)
            and -len(names) <= int(key) < len(names)
        ):
            place = int(key) % len(names)
        else:
            raise InputError(f"there is no column {key!r}; the columns are {_listed(names)}")
        if place in found:
            raise InputError(f"column {names[place]!r} is named twice")
        found.append(place)
    return found


def given_value(column: Column, value: Any) -> float:
    """In the latent column."""
    number = (
        labels.seen_numbers(column, [value])[0]
        if column.categories
        else _given_number(column, value)
    )
    low, high, _ = cells_of(column.coding, column.kind, np.array([number]))
    if low == column.low and high == column.high:
        raise InputError(f"{column.name!r} = {number:g} is not a value that this column takes")
    return inner_point(low, high).item()


def _given_number(column: Column, value: Any) -> float:
    array = numbers(value, f"the value of {column.name!r}").astype(float)
    if array.ndim or not np.isfinite(array):
        raise InputError(f"the value of {column.name!r} must be one finite number, not {value!r}")
    number = float(column.kind.wrap(array))
    low, high = column.bounds
    if not low <= number <= high:
        raise InputError(f"{column.name!r} = {number:g} is outside its bounds, {low:g} to {high:g}")
    return number


def _array(table: Any, columns: Sequence[Column], what: str) -> Floats:
    if any(column.categories for column in columns):
        return table if isinstance(table, np.ndarray) else np.array(table, object)
    return numbers(table, what)


class Rows:
    """Points to evaluate at: an array, one point, or a data frame, read a block at a time."""

    def __init__(self, table: Any, columns: Sequence[Column]) -> None:
        self.columns, names = columns, [column.name for column in columns]
        self._names, self._series, self.single = names, None, False
        self._labelled = any(column.categories for column in columns)
        if hasattr(table, "iloc") and table.ndim == 1 and set(names) <= set(table.index):
            table = table[list(names)]  # a row of a pandas frame
        if hasattr(table, "columns"):
            self._series = [getattr(table[key], "iloc", table[key]) for key in self._keys(table)]
            self.count, self._shape = len(table), (len(table), len(names))
            return
        array, d = _array(table, columns, "the points"), len(names)
        self.single = array.shape == ((d,) if d > 1 else ())
        if not (self.single or array.shape[1:] == (d,) or (array.ndim == d == 1)):
            raise InputError(
                f"the points have shape {array.shape}, but this density has {d} "
                f"column{'s' * (d > 1)} ({_listed(names)}), so it needs (rows, {d})"
            )
        self._array = array.reshape(-1, d)
        self.count, self._shape = len(self._array), array.shape

    def shaped(self, result: Floats) -> Floats:
        """A result with a value for each column, in the shape in which the points came."""
        return result.reshape(self._shape)[()]

    def _keys(self, frame: Any) -> list[Any]:
        keys, names = list(frame.columns), self._names
        texts = [str(key) for key in keys]
        if twice := [name for name in names if texts.count(name) > 1]:
            raise InputError(f"the data frame has more than one column {twice[0]!r}")
        if not (missing := [name for name in names if name not in texts]):
            return [keys[texts.index(name)] for name in names]
        unnamed = list(names) == [f"x{k}" for k in range(len(names))] or keys == [*range(len(keys))]
        if unnamed and len(missing) == len(set(keys)) == len(keys) == len(names):
            return keys
        raise InputError(
            f"the data frame has no column {_listed(missing)}; it has {_listed(texts)}"
        )

    def _block(self, own: slice) -> Floats:
        if self._series is None and not self._labelled:
            return self._array[own]
        parts = [
            labels.to_numbers(c, part[own])
            if c.categories
            else numbers(part[own], f"column {c.name!r}")
            for part, c in zip(self._series or self._array.T, self.columns, strict=True)
        ]
        return np.array(parts).T

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, self.count, _BLOCK_ROWS):
            yield (own := slice(start, start + _BLOCK_ROWS)), self._block(own)

    def finite_blocks(self, gaps: bool = False) -> Iterator[tuple[Any, Floats]]:
        """Where in the whole, and the rows there. Rows with an infinite value are left out.

        An empty cell is an error, unless `gaps` are allowed.
        """
        for own, block in self.blocks():
            finite, start = np.isfinite(block), own.start
            if finite.all():
                yield own, block
                continue
            if not gaps and len(blanks := np.argwhere(np.isnan(block))):
                row, axis = blanks[0]
                raise InputError(f"row {start + row}, column {self._names[axis]!r} is NaN")
            kept = ~np.isinf(block).any(1)
            yield start + np.flatnonzero(kept), block[kept]


def other_rows(table: Any, columns: Sequence[Column], place: int) -> Rows:
    """Rows of all columns but one. If the table has that column too, it is passed over."""
    names, others = [c.name for c in columns], [*columns[:place], *columns[place + 1 :]]
    if hasattr(table, "iloc") and table.ndim == 1 and {c.name for c in others} <= set(table.index):
        return Rows(table, others)
    keys = [str(key) for key in getattr(table, "columns", ())]
    nameless = keys == [str(k) for k in range(len(keys))] or (
        list(names) == [f"x{k}" for k in range(len(names))] and not set(keys) & set(names)
    )
    if nameless:
        table = _array(table, columns, "the rows")
        if table.shape[-1:] == (len(names),) and (table.ndim == 2 or len(others) > 1):
            table = np.delete(table, place, -1)
    return Rows(table, others)


def accepted_ends(columns: Sequence[Column]) -> Floats:
    """(columns, 2): the bounds, but any angle will do."""
    return np.array([(-np.inf, np.inf) if c.periodic else c.bounds for c in columns])


def blocks_within(rows: Rows, gaps: bool) -> Iterator[tuple[slice, Floats]]:
    """Where in the whole, and the rows there, for queries that have no answer past a bound."""
    ends = accepted_ends(rows.columns)
    for own, block in rows.blocks():
        checked = (
            np.where(np.isnan(block), np.zeros(len(ends)).clip(*ends.T), block) if gaps else block
        )
        check_within(checked, own.start, [column.name for column in rows.columns], ends)
        yield own, block


def check_within(block: Floats, start: int, names: Sequence[str], ends: Floats) -> None:
    if len(bad := np.argwhere(~(np.isfinite(block) & (block >= ends.T[0]) & (block <= ends.T[1])))):
        row, axis = bad[0]
        value, (low, high) = block[row, axis], ends[axis]
        fault = f"outside {low:g} to {high:g}" if np.isfinite(value) else "not a finite number"
        raise InputError(f"row {start + row}, column {names[axis]!r}: {value:g} is {fault}")


def _side(values: Any, names: Sequence[str], what: str) -> list[Any]:
    """A limit or None for each column, from a sequence or from a mapping of some columns."""
    side = [None] * len(names)
    if hasattr(values, "keys"):
        for place, key in zip(places(names, values.keys()), list(values.keys()), strict=True):
            side[place] = values[key]
    elif values is not None:
        side = list(values) if _several(values) else [values]
    if len(side) != len(names):
        raise InputError(f"{what} needs one limit for each of the columns {_listed(names)}")
    return side


def _several(values: Any) -> bool:
    return (
        isinstance(values, Iterable)
        and not isinstance(values, str)
        and getattr(values, "ndim", 1) > 0
    )


def _limit(value: Any, what: str, open_end: float) -> Floats:
    limit = numbers(open_end if value is None else value, what).astype(float)
    if limit.ndim:
        raise InputError(f"{what} needs one limit for each column, not {value!r}")
    if np.isnan(limit):
        raise InputError(f"{what} holds NaN; None or an infinity leaves a side open")
    return limit


def _between(column: Column, lower: Any, upper: Any) -> list[Interval]:
    low, high = _limit(lower, "lower", -np.inf), _limit(upper, "upper", np.inf)
    if low > high and not column.periodic:
        raise InputError(
            f"the lower limit of {column.name!r}, {low:g}, is above the upper, {high:g}"
        )
    if column.coding:
        low, high = column.coding.edge(low, above=False), column.coding.edge(high, above=True)
    return column.kind.intervals(low.item(), high.item())


def _among(column: Column, lower: Any, upper: Any) -> list[Interval]:
    """A category has no order, so each side names a level or several."""
    open_sides = (None, -np.inf, np.inf)
    sides = [
        np.unique(labels.seen_numbers(column, list(side) if _several(side) else [side]))
        for side in (lower, upper)
        if _several(side) or side not in open_sides
    ]
    if not sides:
        return [(column.low, column.high)]
    if not np.array_equal(sides[0], sides[-1]):
        raise InputError(
            f"the levels of {column.name!r} have no order, so nothing lies between {lower!r} "
            f"and {upper!r}; give a list of the levels"
        )
    # An edge between two chosen cells occurs twice, and drops out.
    edges, counts = np.unique(
        cells_of(column.coding, column.kind, sides[0])[:2], return_counts=True
    )
    return [(low, high) for low, high in edges[counts == 1].reshape(-1, 2).tolist()]


def boxes(view: View, lower: Any, upper: Any) -> list[Box]:
    """A box as disjoint latent ones that cross no seam, without the axes that it leaves open."""
    names, pieces = [column.name for column in view.columns], {}
    sides = _side(lower, names, "lower"), _side(upper, names, "upper")
    for axis, column, *ends in zip(view.kept, view.columns, *sides, strict=True):
        intervals = (_among if column.categories else _between)(column, *ends)
        if intervals != [(column.low, column.high)]:
            pieces[axis] = intervals
    return [dict(zip(pieces, limits, strict=True)) for limits in product(*pieces.values())]

"""A user's frame or array, whose columns become numbers a run of rows at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mpimap.arrays import Flags, Floats
from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.io.readers.labels import Census, Coder, coders_of, label_of, numbers_in, order_of

_RUN_ROWS = 2**15


class CellError(InputError, TypeError):
    """scikit-learn expects a TypeError for a cell that is neither a number nor text."""


def is_frame(table: Any) -> bool:
    """Of pandas or Polars."""
    return hasattr(table, "columns") and hasattr(table, "dtypes")


def keys_of(table: Any) -> tuple[Any, ...]:
    """The columns' names, or else their numbers."""
    return tuple(table.columns if is_frame(table) else table.dtype.names or range(table.shape[1]))


class FrameRows:
    """This rank's rows, which follow `first` rows on lower ranks. They are not copied."""

    def __init__(self, table: Any, names: Sequence[str], first: int = 0) -> None:
        self._table, self.names, self.first = table, names, first
        self._keys = keys_of(table)
        dtypes = table.dtypes if is_frame(table) else [None] * len(self._keys)
        self._orders = list(map(order_of, dtypes))
        self.coders: dict[str, Coder] = {}

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, run: slice) -> Floats:
        part, first = self._table[run], self.first + run.start
        if not (self.coders or is_frame(part)) and part.dtype.kind in "fiub":
            return np.ma.filled(part.astype(float, copy=False), np.nan)
        rows = np.empty((len(part), len(self.names)))
        for axis, name in enumerate(self.names):
            cells = self._cells(part, axis)
            if name in self.coders:
                rows[:, axis] = self.coders[name](cells)
            else:
                rows[:, axis] = numbers_in(cells, name, lambda row: f"X, row {first + row}")
        return rows

    def _cells(self, part: Any, axis: int) -> Floats:
        if is_frame(part):
            column = part.iloc[:, axis] if hasattr(part, "iloc") else part.to_series(axis)
        else:
            column = part[self._keys[axis]] if part.dtype.names else part[:, axis]
        if self._orders[axis] is not None:  # NumPy would make floats of whole labels beside a gap
            return np.array(column.to_list(), object)
        cells = np.asarray(column)
        if cells.dtype.kind in "cmMV" or cells.ndim > 1:
            raise self._wrong_type(axis, f"its type is {cells.dtype}")
        if np.ma.isMaskedArray(column):
            cells = np.array(column.tolist(), object)  # with None for what is masked
        for cell in {type(c): c for c in cells}.values() if cells.dtype == object else ():
            if isinstance(label_of(cell), str) and not isinstance(cell, str | bytes):
                fault = f"each argument must be a string or a number, not {type(cell).__name__}"
                raise self._wrong_type(axis, fault)
        return cells

    def _wrong_type(self, axis: int, fault: str) -> CellError:
        name = self.names[axis]
        return CellError(f"X, column {name!r} is not all real numbers, nor labels: {fault}")

    def _may_label(self, axis: int) -> bool:
        if is_frame(self._table) or self._table.dtype.names:
            return self._cells(self._table[:1], axis).dtype.kind not in "fiu"
        return self._table.dtype.kind not in "fiu"

    def find_labels(self, kinds: Mapping[int, str], weighty: Flags | None, pool: Pool) -> None:
        """Collective. Only the `weighty` rows are looked at."""
        own = [axis for axis in range(len(self._keys)) if self._may_label(axis)]
        found = {axis for theirs in pool.gather(own) for axis in theirs}
        axes = [axis for axis in sorted(found) if kinds.get(axis, "category") == "category"]
        censuses = {}
        for axis in axes:
            orders = {order for order in self._orders[axis : axis + 1] if order is not None}
            censuses[self.names[axis]] = Census(axis in kinds or bool(orders), orders=orders)

        def blocks() -> Iterator[tuple[list[Floats], tuple[()]]]:
            for start in range(0, len(self), _RUN_ROWS):
                run = slice(start, start + _RUN_ROWS)
                part, kept = self._table[run], slice(None) if weighty is None else weighty[run]
                yield [self._cells(part, axis)[kept] for axis in axes], ()

        self.coders = coders_of(censuses, blocks(), "X", pool) if axes else {}

"""Tables made of stored arrays, read by ranges of rows. Serves NumPy files and HDF5."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.idle import named_column
from mpimap.io.readers.programs.netcdf import Packing, is_coordinate, packing_of
from mpimap.io.readers.table import (
    MOST_COLUMNS,
    PIECE_BYTES,
    Block,
    Column,
    Share,
    Table,
    listing,
    positional_name,
)
from mpimap.io.readers.unwritten import missing_part

# Anything with `shape`, `dtype` and slices along its first axis.
Array = Any
Store = Callable[[], AbstractContextManager[Mapping[str, Array]]]
# From an array's key to its rows in the present piece.
Fetch = Callable[[str], Floats]

_LARGEST_READ = 1 << 27


@dataclass(frozen=True)
class Field:
    """A column: a whole array, or its `part`, which is a name or indices on the last axes."""

    key: str
    part: tuple[int, ...] | str = ()
    scale: float = 1.0
    packing: Packing | None = None

    @classmethod
    def of(cls, key: str, array: Array, part: tuple[int, ...] | str = ()) -> "Field":
        return cls(key, part, unit_of(array), packing_of(array))

    def __call__(self, fetch: Fetch) -> Floats:
        part: Any = self.part if isinstance(self.part, str) else (..., *self.part)
        values = fetch(self.key)[part].reshape(-1)
        if self.packing:
            values = self.packing.unpacked(values)
        return values if self.scale == 1 else values.astype(float) * self.scale


class ArrayTable(Table):
    """Columns are added one by one. Pieces are ranges along the arrays' first axis."""

    rows_per_step = 1
    lead: tuple[int, ...] = ()  # indices on axes that come before that one

    def __init__(self, path: str, label: str, store: Store, length: int, named: bool) -> None:
        if length <= 0:
            raise InputError(f"{label}: has no rows")
        super().__init__(path, label, [], named)
        self.rows = self._length = length
        self._store = store
        self._fields: list[Callable[[Fetch], Floats]] = []
        self._step_bytes = 1
        self._stored_chunk = 1
        self._missing: dict[str | None, str | None] = {}
        self._ends: dict[str, bytes] = {}

    def add(self, column: Column, field: Callable[[Fetch], Floats], array: Array) -> None:
        name = getattr(array, "name", None)
        axis = len(self.lead)
        if name not in self._missing:
            self._missing[name] = missing_part(array, array.shape[0] if axis else self._length)
        column.damage = column.damage or self._missing[name]
        self.columns.append(column)
        self._fields.append(field)
        step_bytes = array.dtype.itemsize * math.prod(array.shape[axis + 1 :])
        self._step_bytes = max(self._step_bytes, step_bytes)
        chunk = array.chunks[axis] if getattr(array, "chunks", None) else 1
        self._stored_chunk = max(self._stored_chunk, chunk)

    def add_positional(self, key: str, array: Array) -> None:
        """A column for each index on the array's last axis."""
        if len(array.shape) > 1 and array.shape[-1] > MOST_COLUMNS:
            raise InputError(f"{self.label}: the shape is {array.shape}, which looks transposed")
        whole = Field.of(key, array)
        for index, part in enumerate(np.ndindex(array.shape[1:][-1:])):
            field = replace(whole, part=part)
            self.add(column_of(positional_name(index), array.dtype), field, array)

    def allow_growth(self, file: Mapping[str, Array]) -> None:
        """If a writer can extend the data sets, remember the first and last rows that they have."""
        pairs = zip(self.columns, self._fields, strict=True)
        fields = [field for column, field in pairs if column.readable and not column.damage]
        keys = {field.key for field in fields if isinstance(field, Field)}
        if self._step_bytes <= PIECE_BYTES and all(file[key].maxshape[0] is None for key in keys):
            self._ends = {key: self._ends_of(file[key]) for key in keys}

    def has_only_grown(self) -> bool:
        if not self._ends:
            return False
        with self._store() as file:
            return all(self._ends_of(file[key]) == ends for key, ends in self._ends.items())

    def _ends_of(self, array: Array) -> bytes:
        ends = np.concatenate([array[:1], array[self._length - 1 : self._length]])
        return repr(ends.tolist()).encode() if ends.dtype.hasobject else ends.tobytes()

    def blocks(self, indices: Sequence[int], burn_in: float, share: Share) -> Iterator[Block]:
        burnt = self.burnt(burn_in, self._length)
        step_bytes = max(self._step_bytes, 8 * len(indices))
        if step_bytes > _LARGEST_READ:
            raise InputError(
                f"{self.label}: each of its {self.burn_in_unit} takes {step_bytes >> 20} MB, "
                f"and the limit is {_LARGEST_READ >> 20} MB"
            )
        # Whole stored chunks where they fit, so that none is decompressed twice.
        step = max(1, PIECE_BYTES // step_bytes // self._stored_chunk) * self._stored_chunk
        step = min(step, _LARGEST_READ // step_bytes)
        with self._store() as arrays:
            for piece in range(burnt // step + share.start, -(-self._length // step), share.step):
                rows = slice(max(piece * step, burnt), min((piece + 1) * step, self._length))
                fetch = cache(partial(_rows_of, arrays, (*self.lead, rows) if self.lead else rows))
                yield rows.start * self.rows_per_step, [self._fields[i](fetch) for i in indices]

    def locate(self, position: int) -> str:
        return f"row {position} (counting from 0)"


def _rows_of(arrays: Mapping[str, Array], rows: Any, key: str) -> Floats:
    return arrays[key][rows]


def column_of(name: str, dtype: Any) -> Column:
    if dtype.kind in "fiu":
        return named_column(name)
    if dtype.kind == "b":
        return Column(name, "true or false", may_label=True)
    if dtype.kind in "SU" or (dtype.metadata or {}).get("vlen") in (str, bytes):  # as h5py has it
        return Column(name, "text", may_label=True)
    content = "complex numbers" if dtype.kind == "c" else "no plain numbers"
    return Column(name, content, readable=False)


def unit_of(array: Array) -> float:
    """The factor to SI units, as openPMD records it."""
    return float(getattr(array, "attrs", {}).get("unitSI", 1.0))


def is_vector(array: Array) -> bool:
    return not array.dtype.names and len(array.shape) > 0 and array.shape[1:] in ((), (1,))


def _holds_values(array: Array) -> bool:
    return is_vector(array) and array.dtype.kind in "fiu" and not is_coordinate(array)


def is_table(array: Array) -> bool:
    if array.dtype.names:
        return len(array.shape) == 1
    return len(array.shape) == 2 and array.shape[1] > 1 and array.dtype.kind in "fiu"


def choices_among(group: str, members: Mapping[str, Array]) -> list[str]:
    """The keys that could be meant in a group: of its tables, or its own if it holds columns."""
    tables = [key for key, array in members.items() if is_table(array)]
    vectors = {key: array.shape[0] for key, array in members.items() if _holds_values(array)}
    numeric = [key for key in vectors if vectors[key] > 1]
    if tables:
        # Vectors as long as a table's side are its weights, labels or bounds, not a rival.
        sides = {side for key in tables for side in members[key].shape}
        return tables + [key for key in numeric if vectors[key] not in sides]
    return [group] if len({vectors[key] for key in numeric}) == 1 else numeric


def only_choice(path: str, choices: Sequence[str], members: Mapping[str, Array]) -> str:
    if len(choices) > 1:
        raise InputError(
            f"{path}: holds several tables; name one, as in {path}:{choices[0]}. "
            f"They are {listing(choices)}"
        )
    if not choices:
        found = listing([f"{key} of shape {array.shape}" for key, array in members.items()])
        raise InputError(
            f"{path}: holds no table of numbers" + (f", only {found}" if found else "")
        )
    return choices[0]


def table_of_array(
    path: str, label: str, store: Store, key: str, members: Mapping[str, Array]
) -> ArrayTable:
    """One array. Vectors of its length among the `members` beside it can be asked for."""
    array = members[key]
    if not (is_vector(array) or is_table(array)):
        raise InputError(
            f"{label}: holds {array.dtype} of shape {array.shape}; "
            "expected real numbers of shape (rows, columns)"
        )
    table = ArrayTable(path, label, store, array.shape[0], named=bool(array.dtype.names))
    if table.named:
        for name in array.dtype.names:
            table.add(column_of(name, array.dtype[name]), Field.of(key, array, name), array)
    else:
        table.add_positional(key, array)
    if is_table(array):
        _add_vectors(table, members, "another array")
    return table


def table_of_group(path: str, label: str, store: Store, members: Mapping[str, Array]) -> ArrayTable:
    """A group with one array for each column."""
    length = max(a.shape[0] for a in members.values() if _holds_values(a))
    table = ArrayTable(path, label, store, length, named=True)
    _add_vectors(table, members, None)
    return table


def _add_vectors(table: ArrayTable, members: Mapping[str, Array], left_out: str | None) -> None:
    for key, array in members.items():
        name = key.rpartition("/")[2]
        if is_vector(array) and array.shape[0] == table.rows and name not in table.names:
            column = column_of(name, array.dtype)
            column.left_out = column.left_out or (
                "coordinate" if is_coordinate(array) else left_out
            )
            table.add(column, Field.of(key, array), array)

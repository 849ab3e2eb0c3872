"""Several files as one `Source`."""

import hashlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.io.readers.formats import open_tables
from mpimap.io.readers.idle import find_idle
from mpimap.io.readers.labels import Census, Coder, Levels, coders_of, levels_by_place, numbers_in
from mpimap.io.readers.selection import Selection, agreed_column, describe, indices_in, select
from mpimap.io.readers.table import Column, Share, Table, reading
from mpimap.io.source import PLACE_BITS, Chunk

_MOST_FILES = 1 << (62 - PLACE_BITS)
_CHUNK_VALUES = 1 << 20
# Far more than a fit takes, and so many that its refusal should not wait for a search.
_MOST_SEARCHED = 1000


def open_files(
    paths: Sequence[str],
    *,
    columns: Sequence[str] | None = None,
    weights: str | None = None,
    log_weights: str | None = None,
    kt: float = 1.0,
    burn_in: float = 0.0,
    kinds: Sequence[tuple[str, str]] = (),
    categories: Mapping[int, Levels] | None = None,
    keep_idle: bool = False,
    pool: Pool | None = None,
) -> "FileSource":
    """Read the heads of the files and match their columns by name. Collective, if given a pool.

    Without `columns`, constants and row numbers are left out, unless `keep_idle` is set.
    `weights="none"` ignores the weights that a format implies; otherwise `log_weights`, divided
    by `kt`, multiply them. `burn_in` is a fraction of each file if below 1, else a count.

    `kinds` pairs columns with their declared kinds, and brings in any that would be left out.
    `categories` has a model's levels, by place among the columns; without it, they are sought.
    """
    if not 0 < len(paths) <= _MOST_FILES:
        raise InputError(f"give between 1 and {_MOST_FILES} data files, not {len(paths)}")
    if not 0 < kt < math.inf:
        raise InputError(f"--kt must be a positive number, not {kt:g}")
    if not (0 <= burn_in < 1 or (burn_in >= 1 and float(burn_in).is_integer())):
        raise InputError(f"--burn-in must be a fraction below 1 or a whole number, not {burn_in:g}")
    pool, source = pool or Pool(), None
    # One rank opens the files for all, who could otherwise each find another version of them.
    if pool.rank == 0:
        tables = [table for path in paths for table in open_tables(os.fspath(path))]
        selection = select(tables, columns, weights, log_weights, kt, kinds)
        coders = {selection.names[k]: Coder(levels) for k, levels in (categories or {}).items()}
        source = FileSource(tables, selection, burn_in, coders)
    source = pool.broadcast(source)
    assert source is not None
    source = source.with_labels(pool) if categories is None else source
    return source.without_idle(pool) if columns is None and not keep_idle else source


class FileSource:
    """The chosen columns of some files. Holds no rows and no open file between passes."""

    def __init__(
        self,
        tables: Sequence[Table],
        selection: Selection,
        burn_in: float,
        coders: Mapping[str, Coder],
    ) -> None:
        self._coders = coders
        self._tables = tables
        self._selection = selection
        self._burn_in = burn_in
        self._checksums: dict[int, list[int]] = {}
        wanted = [*selection.names, *selection.weighting.columns]
        self._indices = [indices_in(table, wanted) for table in tables]
        columns = [agreed_column(tables, self._stored(k)) for k in range(len(selection.names))]
        for k, name in enumerate(wanted):
            for column in self._stored(k):
                column.verbatim = name in coders
        first, others = tables[0], len({table.version for table in tables}) - 1

        self.names = selection.names
        self.bounds = tuple(column.bounds for column in columns)
        self.periodic = tuple(column.periodic for column in columns)
        self.labels = tuple(column.label for column in columns)
        self.categories = levels_by_place(self.names, coders)
        self.kinds = {self.names.index(name): kind for name, kind in selection.kinds.items()}
        self.weight_name = selection.weighting.name
        self.weights_are_logs = bool(selection.weighting.exponents)
        self.label = first.label + (f" and {others} more" if others else "")
        self.named = first.named
        self.available = first.names
        kind = f" ({first.kind})" if first.kind else ""
        self.summary = f"{self.label}{kind}: {describe(tables, selection, burn_in)}"

    def _stored(self, k: int) -> list[Column]:
        """One of the wanted columns, as each file has it."""
        return [t.columns[found[k]] for t, found in zip(self._tables, self._indices, strict=True)]

    def with_labels(self, pool: Pool) -> "FileSource":
        """Collective. It takes a pass only if some column may hold labels."""
        censuses, is_text = {}, any(table.is_text for table in self._tables)
        for k, name in enumerate(self.names):
            stored, kind = self._stored(k), self.kinds.get(k)
            doubtful = any(column.may_label for column in stored) or (kind and is_text)
            if doubtful and kind in (None, "category"):
                orders = {column.order for column in stored if column.order is not None}
                censuses[name] = Census(bool(kind or orders), is_text, orders)
                for column in stored:
                    column.verbatim = True
        if not censuses:
            return self
        coders = coders_of(censuses, self._weighty_cells(list(censuses), pool), self.label, pool)
        self._tables[0].notes += [note for name in coders for note in censuses[name].notes(name)]
        return FileSource(self._tables, self._selection, self._burn_in, coders)

    def _weighty_cells(
        self, names: Sequence[str], pool: Pool
    ) -> Iterator[tuple[list[Floats], frozenset[str]]]:
        width, weighting = len(self.names), self._selection.weighting
        places = [*map(self.names.index, names), *range(width, width + len(weighting.columns))]
        for table, first, columns in self._blocks(places, pool.rank, pool.size):
            weights = weighting.of(self._numbers(first, weighting.columns, columns[len(names) :]))
            own = slice(None) if weights is None else weights != self._no_weight
            yield [column[own] for column in columns[: len(names)]], table.empty_labels

    @property
    def _no_weight(self) -> float:
        return -np.inf if self.weights_are_logs else 0

    def without_idle(self, pool: Pool) -> "FileSource":
        """Collective. If every column is idle they all stay, for the fit to refuse."""
        columns = [self._tables[0].columns[k] for k in self._indices[0][: len(self.names)]]
        all_rows_count = not (self._burn_in or self.weight_name)
        cleared = all_rows_count and all(c.varies and not c.may_count for c in columns)
        if cleared or len(columns) > _MOST_SEARCHED:
            return self
        idle = find_idle(columns, self._weighty_rows(pool), pool)
        idle = {name: why for name, why in idle.items() if name not in self._selection.kinds}
        if not 0 < len(idle) < len(columns):
            return self
        for column in columns:
            column.left_out = idle.get(column.name)
        names = tuple(name for name in self.names if name not in idle)
        selection = replace(self._selection, names=names)
        return FileSource(self._tables, selection, self._burn_in, self._coders)

    def _weighty_rows(self, pool: Pool) -> Iterator[Floats]:
        nothing = self._no_weight
        for chunk in self.chunks(pool.rank, pool.size):
            yield chunk.values if chunk.weights is None else chunk.values[chunk.weights != nothing]

    def chunks(self, rank: int = 0, size: int = 1) -> Iterator[Chunk]:
        """This rank's share. Over all ranks, each row comes once."""
        for table, first, columns in self._blocks(range(len(self._indices[0])), rank, size):
            for chunk in self._cut(table, first, columns):
                # A file that grows is judged by its ends, which miss an edit between them.
                checksums = _checksums(chunk)
                if self._checksums.setdefault(chunk.first, checksums) != checksums:
                    raise _changed(table)
                yield chunk

    def _blocks(
        self, places: Sequence[int], rank: int, size: int
    ) -> Iterator[tuple[Table, int, list[Floats]]]:
        """A rank's share of some of the wanted columns, with each block's file and position."""
        by_file = len(self._tables) >= size and all(table.sequential for table in self._tables)
        for number, table in enumerate(self._tables):
            # Each file starts at another rank, so that small files are spread too.
            share = Share((rank - number) % size, size)
            if by_file:
                if not share.holds(0):
                    continue
                share = Share()
            indices = [self._indices[number][place] for place in places]
            with _reading_as_opened(table):
                for first, columns in table.blocks(indices, self._burn_in, share):
                    _refuse_changed(table)
                    yield table, (number << PLACE_BITS) + first, columns

    def _numbers(self, first: int, names: Sequence[str], columns: list[Floats]) -> list[Floats]:
        return [
            numbers_in(column, name, lambda row: self.locate(first + row))
            for name, column in zip(names, columns, strict=True)
        ]

    def _cut(self, table: Table, first: int, columns: list[Floats]) -> Iterator[Chunk]:
        width, weighting = len(self.names), self._selection.weighting
        for name, coder in self._coders.items():
            k = self.names.index(name)
            columns[k] = coder(columns[k], table.empty_labels)
        columns = self._numbers(first, [*self.names, *weighting.columns], columns)
        step = max(1, _CHUNK_VALUES // width)
        for start in range(0, len(columns[0]), step):
            parts = [column[start : start + step] for column in columns]
            values = np.empty((len(parts[0]), width))
            np.stack(parts[:width], axis=1, out=values)
            weights = weighting.of(parts[width:])
            if weights is not None and (lacking := np.isnan(weights)).any():
                weights[lacking & np.isnan(values).all(1)] = self._no_weight  # wholly empty rows
            yield Chunk(values, weights, first + start)

    def locate(self, position: int) -> str:
        """Where a row is, such as "data.csv, line 12"."""
        number, place = divmod(int(position), 1 << PLACE_BITS)
        table = self._tables[number]
        with _reading_as_opened(table):
            return f"{table.label}, {table.locate(place)}"

    def fingerprint(self) -> str:
        """A digest of the choices, and of each small file or each large one's size and date."""
        choices = (self._selection, self._indices, self.bounds, self.periodic, self.categories)
        digest = hashlib.sha256(repr((choices, float(self._burn_in))).encode())
        for table in self._tables:
            with _reading_as_opened(table):
                inner_path = table.label.removeprefix(table.path)
                digest.update(repr(inner_path).encode() + table.version.fingerprint())
        return digest.hexdigest()


def _checksums(chunk: Chunk) -> list[int]:
    """Sums of the bits, which cost far less than a hash."""
    arrays = [chunk.values] if chunk.weights is None else [chunk.values, chunk.weights]
    return [int(array.view(np.uint64).sum()) for array in arrays]


def _changed(table: Table) -> InputError:
    return InputError(
        f"{table.path}: changed while it was being read; work on a copy, or wait until it is whole"
    )


def _refuse_changed(table: Table) -> None:
    with reading(table.label):
        if not (table.version.is_current() or table.has_only_grown()):
            raise _changed(table)


@contextmanager
def _reading_as_opened(table: Table) -> Iterator[None]:
    try:
        with reading(table.label):
            yield
    except InputError:
        _refuse_changed(table)  # then that is the cause
        raise
    _refuse_changed(table)

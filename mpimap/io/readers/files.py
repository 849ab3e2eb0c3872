"""Several files as one `Source`."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.io.readers.formats import open_tables
from mpimap.io.readers.idle import find_idle
from mpimap.io.readers.selection import Selection, agreed_column, describe, indices_in, select
from mpimap.io.readers.table import Share, Table, reading
from mpimap.io.source import PLACE_BITS, Category, Chunk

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
    keep_idle: bool = False,
    pool: Pool | None = None,
) -> "FileSource":
    """Read the heads of the files and match their columns by name. Collective, if given a pool.

    Without `columns`, constants and row numbers are left out, unless `keep_idle` is set.
    `weights="none"` ignores the weights that a format implies; otherwise `log_weights`, divided
    by `kt`, multiply them. `burn_in` is a fraction of each file if below 1, else a count.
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
        source = FileSource(tables, select(tables, columns, weights, log_weights, kt), burn_in)
    source = pool.broadcast(source)
    assert source is not None
    return source.without_idle(pool) if columns is None and not keep_idle else source


class FileSource:
    """The chosen columns of some files. Holds no rows and no open file between passes."""

    def __init__(self, tables: Sequence[Table], selection: Selection, burn_in: float) -> None:
        self._tables = tables
        self._selection = selection
        self._burn_in = burn_in
        self._checksums: dict[int, list[int]] = {}
        wanted = [*selection.names, *selection.weighting.columns]
        self._indices = [indices_in(table, wanted) for table in tables]
        columns = [
            agreed_column(
                tables,
                [t.columns[found[k]] for t, found in zip(tables, self._indices, strict=True)],
            )
            for k in range(len(selection.names))
        ]
        first, others = tables[0], len({table.version for table in tables}) - 1

        self.names = selection.names
        self.bounds = tuple(column.bounds for column in columns)
        self.periodic = tuple(column.periodic for column in columns)
        self.labels = tuple(column.label for column in columns)
        self.categories: tuple[tuple[Category, ...] | None, ...] = (None,) * len(columns)
        self.weight_name = selection.weighting.name
        self.weights_are_logs = bool(selection.weighting.exponents)
        self.label = first.label + (f" and {others} more" if others else "")
        self.named = first.named
        self.available = first.names
        kind = f" ({first.kind})" if first.kind else ""
        self.summary = f"{self.label}{kind}: {describe(tables, selection, burn_in)}"

    def without_idle(self, pool: Pool) -> "FileSource":
        """Collective. If every column is idle they all stay, for the fit to refuse."""
        columns = [self._tables[0].columns[k] for k in self._indices[0][: len(self.names)]]
        all_rows_count = not (self._burn_in or self.weight_name)
        cleared = all_rows_count and all(c.varies and not c.may_count for c in columns)
        if cleared or len(columns) > _MOST_SEARCHED:
            return self
        idle = find_idle(columns, self._weighty_rows(pool), pool)
        if not 0 < len(idle) < len(columns):
            return self
        for column in columns:
            column.left_out = idle.get(column.name)
        names = tuple(name for name in self.names if name not in idle)
        return FileSource(self._tables, replace(self._selection, names=names), self._burn_in)

    def _weighty_rows(self, pool: Pool) -> Iterator[Floats]:
        nothing = -np.inf if self.weights_are_logs else 0
        for chunk in self.chunks(pool.rank, pool.size):
            yield chunk.values if chunk.weights is None else chunk.values[chunk.weights != nothing]

    def chunks(self, rank: int = 0, size: int = 1) -> Iterator[Chunk]:
        """This rank's share. Over all ranks, each row comes once."""
        by_file = len(self._tables) >= size and all(table.sequential for table in self._tables)
        for number, table in enumerate(self._tables):
            # Each file starts at another rank, so that small files are spread too.
            share = Share((rank - number) % size, size)
            if by_file:
                if not share.holds(0):
                    continue
                share = Share()
            with _reading_as_opened(table):
                for first, columns in table.blocks(self._indices[number], self._burn_in, share):
                    _refuse_changed(table)
                    for chunk in self._cut((number << PLACE_BITS) + first, columns):
                        # A file that grows is judged by its ends, which miss an edit between them.
                        checksums = _checksums(chunk)
                        if self._checksums.setdefault(chunk.first, checksums) != checksums:
                            raise _changed(table)
                        yield chunk

    def _cut(self, first: int, columns: list[Floats]) -> Iterator[Chunk]:
        width = len(self.names)
        step = max(1, _CHUNK_VALUES // width)
        for start in range(0, len(columns[0]), step):
            parts = [column[start : start + step] for column in columns]
            values = np.empty((len(parts[0]), width))
            np.stack(parts[:width], axis=1, out=values)
            yield Chunk(values, self._selection.weighting.of(parts[width:]), first + start)

    def locate(self, position: int) -> str:
        """Where a row is, such as "data.csv, line 12"."""
        number, place = divmod(int(position), 1 << PLACE_BITS)
        table = self._tables[number]
        with _reading_as_opened(table):
            return f"{table.label}, {table.locate(place)}"

    def fingerprint(self) -> str:
        """A digest of the choices, and of each small file or each large one's size and date."""
        choices = (self._selection, self._indices, self.bounds, self.periodic)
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

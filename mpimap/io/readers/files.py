"""Several files as one `Source`."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.formats import open_table
from mpimap.io.readers.selection import Selection, agreed_column, describe, indices_in, select
from mpimap.io.readers.table import Share, Table, reading
from mpimap.io.source import Chunk

# A position is the file's index, then this many bits for the place within the file.
_PLACE_BITS = 44
_MOST_FILES = 1 << (62 - _PLACE_BITS)
_CHUNK_VALUES = 1 << 20
_HASHED_BYTES = 1 << 20


def open_files(
    paths: Sequence[str],
    *,
    columns: Sequence[str] | None = None,
    weights: str | None = None,
    log_weights: str | None = None,
    kt: float = 1.0,
    burn_in: float = 0.0,
) -> "FileSource":
    """Read the heads of the files and match their columns by name. Not collective.

    `weights="none"` ignores the weights that a format implies; otherwise `log_weights`, divided
    by `kt`, multiply them. `burn_in` is a fraction of each file if below 1, else a count.
    """
    if not 0 < len(paths) <= _MOST_FILES:
        raise InputError(f"give between 1 and {_MOST_FILES} data files, not {len(paths)}")
    if not 0 < kt < math.inf:
        raise InputError(f"--kt must be a positive number, not {kt:g}")
    if not (0 <= burn_in < 1 or (burn_in >= 1 and float(burn_in).is_integer())):
        raise InputError(f"--burn-in must be a fraction below 1 or a whole number, not {burn_in:g}")
    tables = [open_table(os.fspath(path)) for path in paths]
    return FileSource(tables, select(tables, columns, weights, log_weights), kt, burn_in)


class FileSource:
    """The chosen columns of some files. Holds no rows and no open file between passes."""

    def __init__(
        self, tables: Sequence[Table], selection: Selection, kt: float, burn_in: float
    ) -> None:
        self._tables = tables
        self._selection = selection
        self._kt = kt
        self._burn_in = burn_in
        wanted = [*selection.names, *selection.weight_names]
        self._indices = [indices_in(table, wanted) for table in tables]
        columns = [
            agreed_column(
                tables,
                [t.columns[found[k]] for t, found in zip(tables, self._indices, strict=True)],
            )
            for k in range(len(selection.names))
        ]
        first, others = tables[0], len(tables) - 1

        self.names = selection.names
        self.bounds = tuple(column.bounds for column in columns)
        self.periodic = tuple(column.periodic for column in columns)
        self.weight_name = selection.log_weight or selection.weight
        self.weights_are_logs = selection.log_weight is not None
        self.label = first.label + (f" and {others} more" if others else "")
        self.named = first.named
        self.available = first.names
        kind = f" ({first.kind})" if first.kind else ""
        self.summary = f"{self.label}{kind}: {describe(tables, selection, kt, burn_in)}"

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
            with reading(table.label):
                for first, columns in table.blocks(self._indices[number], self._burn_in, share):
                    yield from self._cut((number << _PLACE_BITS) + first, columns)

    def _cut(self, first: int, columns: list[Floats]) -> Iterator[Chunk]:
        width = len(self.names)
        step = max(1, _CHUNK_VALUES // width)
        for start in range(0, len(columns[0]), step):
            parts = [column[start : start + step] for column in columns]
            values = np.empty((len(parts[0]), width))
            np.stack(parts[:width], axis=1, out=values)
            yield Chunk(values, self._weights(parts[width:]), first + start)

    def _weights(self, columns: list[Floats]) -> Floats | None:
        if not columns:
            return None
        last = np.array(columns[-1], dtype=np.float64)
        if not self.weights_are_logs:
            return last
        # A negative weight becomes NaN, which the fit refuses.
        with np.errstate(all="ignore"):
            implied = np.log(columns[0], dtype=np.float64) if len(columns) == 2 else 0.0
            return last / self._kt + implied

    def locate(self, position: int) -> str:
        """Where a row is, such as "data.csv, line 12"."""
        number, place = divmod(int(position), 1 << _PLACE_BITS)
        table = self._tables[number]
        with reading(table.label):
            return f"{table.label}, {table.locate(place)}"

    def fingerprint(self) -> str:
        """A digest of the choices, and of each small file or each large one's size and date."""
        choices = (self._selection, self._indices, self.bounds, self.periodic)
        digest = hashlib.sha256(repr((choices, float(self._kt), float(self._burn_in))).encode())
        for table in self._tables:
            with reading(table.label), open(table.path, "rb") as stream:
                status = os.fstat(stream.fileno())
                date = status.st_mtime_ns if status.st_size > _HASHED_BYTES else None
                inner_path = table.label.removeprefix(table.path)
                digest.update(repr((inner_path, status.st_size, date)).encode())
                digest.update(stream.read(_HASHED_BYTES))
        return digest.hexdigest()

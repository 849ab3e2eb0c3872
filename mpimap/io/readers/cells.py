"""From a piece of text to columns of numbers.

Polars parses every piece that is plainly regular. The others go cell by cell, which settles what
is allowed and finds the line to blame.
"""

import re
from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.io.readers.dialect import BLANKS, Dialect, to_number

# Below this size, going cell by cell takes less time than importing Polars.
SMALL_BYTES = 1 << 16
_SWAPPED = bytes.maketrans(b",.", b".,")
_NEWLINE = ord("\n")


class BadLine(Exception):
    """A line of the piece, from 0, and the rest of the message that follows its number."""

    def __init__(self, line: int, complaint: str) -> None:
        self.line = line
        self.complaint = complaint


def parse(
    piece: bytes, dialect: Dialect, names: Sequence[str], indices: Sequence[int], skip: int = 0
) -> list[Floats]:
    """The columns at `indices`, without the first `skip` rows, whose cells may be anything."""
    if len(piece) >= SMALL_BYTES:
        columns = None if b"#" in piece else _parse_regular(piece, dialect, len(names), indices)
        if columns is None:
            columns = _parse_regular(_tidied(piece, dialect), dialect, len(names), indices)
        if columns is not None:
            return [column[skip:] for column in columns]
    return _parse_cells(piece, dialect, names, indices, skip)


def count_rows(piece: bytes, dialect: Dialect) -> int:
    lines = piece.splitlines()
    if b'"' in piece:
        return sum(1 for _ in dialect.records(lines))
    return sum(map(dialect.is_row, lines))


def _parse_cells(
    piece: bytes, dialect: Dialect, names: Sequence[str], indices: Sequence[int], skip: int
) -> list[Floats]:
    values = []
    for row, (line, cells) in enumerate(dialect.records(piece.splitlines())):
        if cells is None:
            raise BadLine(line, ": a quotation mark is not closed")
        if row < skip:
            continue
        if len(cells) < len(names) or any(cells[len(names) :]):
            lacking = f", so column {names[len(cells)]!r} has none" if names[len(cells) :] else ""
            raise BadLine(line, f": has {len(cells)} cells instead of {len(names)}{lacking}")
        for index in indices:
            value = to_number(cells[index], dialect.decimal_comma)
            if value is None:
                raise BadLine(line, f", column {names[index]!r}: {_fault(cells[index], dialect)}")
            values.append(value)
    return list(np.array(values).reshape(-1, len(indices)).T)


def _fault(cell: str, dialect: Dialect) -> str:
    if not cell:
        return "the cell is empty"
    mark = "commas" if dialect.decimal_comma else "points"
    other_mark = to_number(cell, not dialect.decimal_comma) is not None
    return f"{cell[:40]!r} is not a number" + (f" in a file with decimal {mark}" * other_mark)


def _tidied(piece: bytes, dialect: Dialect) -> bytes:
    """Only the rows, without the blanks after cells that Polars refuses."""
    piece = b"\n".join([*filter(dialect.is_row, piece.splitlines()), b""])
    if dialect.separator != BLANKS and b" " in piece and b'"' not in piece:
        piece = re.sub(b" +(?=[%s\n])" % dialect.separator.encode(), b"", piece)
    return piece


def _single_spaced(piece: bytes) -> bytes:
    for blank in (b"\r\n", b"\t"):
        if blank[:1] in piece:
            piece = piece.replace(blank, b" " + blank[1:])
    text = np.frombuffer(piece, np.uint8)
    space, newline = text == ord(" "), text == _NEWLINE
    keep = ~space
    keep[1:] |= keep[:-1] & ~newline[:-1]  # the first space after a cell
    if not keep.all():
        piece = text[keep].tobytes()
    return piece.replace(b" \n", b"\n") if np.any(space[:-1] & newline[1:]) else piece


def _count(piece: bytes, byte: int) -> int:
    # Five times faster than bytes.count.
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == byte))


def _parse_regular(
    piece: bytes, dialect: Dialect, width: int, indices: Sequence[int]
) -> list[Floats] | None:
    """None, unless each line is one full row with a number in each wanted cell."""
    import polars as pl

    separator = dialect.separator
    if not piece or (dialect.decimal_comma and separator == ","):
        return None
    if separator == BLANKS:
        piece = _single_spaced(piece)
    if dialect.decimal_comma:
        piece = piece.translate(_SWAPPED)
    first_line = piece[: piece.find(b"\n")].rstrip(b"\r")
    trailing = len(first_line) - len(first_line.rstrip(separator.encode()))
    spare = min(trailing, max(0, first_line.count(separator.encode()) + 1 - width))
    # Unwanted columns are read too: Polars overlooks surplus cells when it leaves some out.
    schema = {str(k): pl.Float64 if k in indices else pl.String for k in range(width + spare)}
    try:
        frame = pl.read_csv(
            piece, has_header=False, separator=separator, schema=schema, encoding="utf8-lossy"
        )
    except pl.exceptions.PolarsError:
        return None

    columns, rows = frame.get_columns(), frame.height
    if any(columns[k].null_count() for k in indices):
        return None
    if any(column.null_count() < rows for column in columns[width:]):
        return None
    # Stray quotation marks make Polars join lines.
    if b'"' in piece and rows != _count(piece, _NEWLINE) + (not piece.endswith(b"\n")):
        return None
    # A null at the end is an empty cell or a short row.
    if columns[-1].null_count() and _count(piece, ord(separator)) != rows * (len(columns) - 1):
        return None
    return [columns[k].to_numpy() for k in indices]

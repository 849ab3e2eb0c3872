"""From a piece of text to columns of numbers.

Polars parses every piece that is plainly regular. The others go cell by cell, which settles what
is allowed and finds the line to blame.
"""

import re
from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.io.readers.text.dialect import BLANKS, Dialect, to_number

# Below this size, going cell by cell takes less time than importing Polars.
SMALL_BYTES = 1 << 16
_SWAPPED = bytes.maketrans(b",.", b".,")
_CACHED_BYTES = 1 << 16
_RARE_BLANKS = b"\v\f\x1c\x1d\x1e"  # they separate cells for Python, but not for Polars
_BELOW_SPACE = chr(ord(" ") - 1)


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
            text = dialect.separator.join(cells)[:60]
            lacking = f", so column {names[len(cells)]!r} is missing" if names[len(cells) :] else ""
            raise BadLine(line, f": {text!r} has {len(cells)} of {len(names)} cells{lacking}")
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
    rows = filter(dialect.is_row, piece.splitlines())
    if dialect.separator == BLANKS:
        return b"\n".join([*map(bytes.strip, rows), b""])
    piece = b"\n".join([*rows, b""])
    if b" " in piece and b'"' not in piece:
        piece = re.sub(b"(?<! ) ++(?=[%s\n])" % dialect.separator.encode(), b"", piece)
    return piece


def _separated(piece: bytes) -> bytes:
    """The first blank after each cell becomes a separator. Polars skips the others by itself."""
    text = np.frombuffer(piece.replace(b"\t", b" "), np.uint8)
    parts = [text[:1].tobytes()]
    # In parts that fit the cache: temporaries of a whole piece cost more in page faults than work.
    for start in range(0, len(text), _CACHED_BYTES):
        part = text[start : start + _CACHED_BYTES + 1]
        ends_cell = (part[1:] == ord(" ")) & (part[:-1] > ord(" "))
        parts.append((part[1:] - ends_cell).tobytes())
    return b"".join(parts)


def _count(piece: bytes, letter: str, outside_quotes: bool = False) -> int:
    # Five times faster than bytes.count.
    text = np.frombuffer(piece, np.uint8)
    found = text == ord(letter)
    if outside_quotes and b'"' in piece:
        found &= ~np.logical_xor.accumulate(text == ord('"'))
    return int(np.count_nonzero(found))


def _has_lone_return(piece: bytes) -> bool:
    if b"\r" not in piece:
        return False
    text = np.frombuffer(piece, np.uint8)
    parts = (text[k : k + _CACHED_BYTES + 1] for k in range(0, len(text), _CACHED_BYTES))
    return any(np.any((part[:-1] == ord("\r")) & (part[1:] != ord("\n"))) for part in parts)


def _parse_regular(
    piece: bytes, dialect: Dialect, width: int, indices: Sequence[int]
) -> list[Floats] | None:
    """None, unless each line is one full row with a number in each wanted cell."""
    import polars as pl

    separator = dialect.separator
    if not piece or (dialect.decimal_comma and separator == ",") or _has_lone_return(piece):
        return None
    if separator == BLANKS:
        if any(byte in piece for byte in _RARE_BLANKS):
            return None
        piece, separator = _separated(piece), _BELOW_SPACE
    if dialect.decimal_comma:
        piece = piece.translate(_SWAPPED)
    first_line = piece[: piece.find(b"\n")].rstrip(b" \r")
    trailing = len(first_line) - len(first_line.rstrip(separator.encode()))
    spare = min(trailing, max(0, first_line.count(separator.encode()) + 1 - width))
    # Unwanted columns are read too: Polars overlooks surplus cells when it leaves some out.
    unwanted = set(range(width)) - set(indices)
    schema = {str(k): pl.String if k in unwanted else pl.Float64 for k in range(width + spare)}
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
    if b'"' in piece and rows != _count(piece, "\n") + (not piece.endswith(b"\n")):
        return None
    # Older versions overlook one that is left open in the last line.
    if piece[piece.rfind(b"\n", 0, -1) + 1 :].count(b'"') % 2:
        return None
    # Blanks after a short row would pass for its last cell.
    if dialect.separator == BLANKS and width - 1 in unwanted:
        last = columns[width - 1]
        if last.null_count() or last.str.ends_with(" ").any():
            return None
    # A null at the end is an empty cell or a short row.
    expected = rows * (len(columns) - 1)
    if columns[-1].null_count() and _count(piece, separator, outside_quotes=True) != expected:
        return None
    return [columns[k].to_numpy() for k in indices]

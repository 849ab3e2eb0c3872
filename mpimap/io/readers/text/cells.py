"""From a piece of text to columns of numbers, or of cells as they stand.

Polars parses every piece that is plainly regular. The others go cell by cell, which settles what
is allowed and finds the line to blame.
"""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.io.readers.labels import not_a_number
from mpimap.io.readers.text.dialect import BLANKS, Dialect, to_number, to_value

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
    piece: bytes,
    dialect: Dialect,
    names: Sequence[str],
    indices: Sequence[int],
    skip: int = 0,
    verbatim: Collection[int] = (),
) -> list[Floats]:
    """The columns at `indices`, without the first `skip` rows, whose cells may be anything.

    Those in `verbatim` stay text. In the others, an empty cell is NaN.
    """
    if len(piece) >= SMALL_BYTES:
        regular = partial(_parse_regular, dialect, len(names), indices, verbatim)
        # A header that recurs would pass for labels.
        untidy = b"#" in piece or (verbatim and dialect.header and dialect.header in piece)
        columns = None if untidy else regular(piece)
        if columns is None or _has_empty_row(columns):
            columns = regular(_tidied(piece, dialect))
        if columns is not None:
            return [column[skip:] for column in columns]
    return _parse_cells(piece, dialect, names, indices, skip, verbatim)


def _has_empty_row(columns: Sequence[Floats]) -> bool:
    """It may come from a line that is no row."""
    empty: Any = True
    for column in columns:
        empty &= column == "" if column.dtype == object else np.isnan(column)
        if not empty.any():
            return False
    return True


def count_rows(piece: bytes, dialect: Dialect) -> int:
    lines = piece.splitlines()
    if b'"' in piece:
        return sum(1 for _ in dialect.records(lines))
    return sum(map(dialect.is_row, lines))


def _parse_cells(
    piece: bytes,
    dialect: Dialect,
    names: Sequence[str],
    indices: Sequence[int],
    skip: int,
    verbatim: Collection[int],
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
            cell = cells[index]
            value = cell if index in verbatim else to_value(cell, dialect.decimal_comma)
            if value is None:
                raise BadLine(line, f", column {names[index]!r}: {_fault(cell, dialect)}")
            values.append(value)
    return [
        np.array(values[k :: len(indices)], object if index in verbatim else float)
        for k, index in enumerate(indices)
    ]


def _fault(cell: str, dialect: Dialect) -> str:
    mark = "commas" if dialect.decimal_comma else "points"
    if to_number(cell, not dialect.decimal_comma) is None:
        return not_a_number(cell)
    return f"{cell[:40]!r} is not a number in a file with decimal {mark}"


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
    dialect: Dialect, width: int, indices: Sequence[int], verbatim: Collection[int], piece: bytes
) -> list[Floats] | None:
    """None, unless each line is one full row whose wanted cells are all allowed."""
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
    read = partial(_read, piece, separator, width + spare)
    # Words for empty cells fail the quick way, in which Polars converts the numbers.
    if not (columns := read(set(indices) - set(verbatim)) or read(())):
        return None

    rows = len(columns[0])
    if any(column.null_count() < rows for column in columns[width:]):
        return None
    # Stray quotation marks make Polars join lines.
    if b'"' in piece and rows != _count(piece, "\n") + (not piece.endswith(b"\n")):
        return None
    # Older versions overlook one that is left open in the last line.
    if piece[piece.rfind(b"\n", 0, -1) + 1 :].count(b'"') % 2:
        return None
    # Blanks after a short row would pass for its last cell.
    if dialect.separator == BLANKS:
        last = columns[width - 1]
        if last.null_count() or (not last.dtype.is_float() and last.str.ends_with(" ").any()):
            return None
    # A null at the end is an empty cell or a short row.
    expected = rows * (len(columns) - 1)
    if columns[-1].null_count() and _count(piece, separator, outside_quotes=True) != expected:
        return None
    try:
        return [(_labels if k in verbatim else _numbers)(columns[k], dialect) for k in indices]
    except _Irregular:
        return None


class _Irregular(Exception):
    """A cell that only the plain parser can judge."""


def _read(piece: bytes, separator: str, width: int, numeric: Collection[int]) -> list[Any]:
    import polars as pl

    schema = {str(k): pl.Float64 if k in numeric else pl.String for k in range(width)}
    try:
        return pl.read_csv(
            piece, has_header=False, separator=separator, schema=schema, encoding="utf8-lossy"
        ).get_columns()
    except pl.exceptions.PolarsError:
        return []


def _converted(texts: Any, dialect: Dialect, convert: Callable[[str], Any], dtype: type) -> Floats:
    """A series of cells, each distinct one converted once, from its spelling in the file."""
    texts = texts.fill_null("")
    distinct, results = texts.unique(), []
    for cell in distinct:
        cell = cell.encode().translate(_SWAPPED).decode() if dialect.decimal_comma else cell
        cell = cell.replace(_BELOW_SPACE, " ") if dialect.separator == BLANKS else cell
        if '"' in cell or (result := convert(cell.strip())) is None:
            raise _Irregular
        results.append(result)
    return np.array(results, dtype)[texts.replace_strict(distinct, range(len(distinct)))]


def _labels(series: Any, dialect: Dialect) -> Floats:
    return _converted(series, dialect, str, object)


def _numbers(series: Any, dialect: Dialect) -> Floats:
    if series.dtype.is_float():
        return series.to_numpy()
    numbers = series.str.strip_chars(" ").cast(float, strict=False)
    values, rest = numbers.to_numpy(writable=True), numbers.is_null()
    if rest.any():
        convert = partial(to_value, decimal_comma=dialect.decimal_comma)
        values[rest.to_numpy()] = _converted(series.filter(rest), dialect, convert, float)
    return values

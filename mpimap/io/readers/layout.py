"""What the first lines of a text file tell: the separator, the header, the kinds of column."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mpimap.errors import InputError
from mpimap.io.readers.dialect import BLANKS, Dialect, is_amount, is_comment, to_number, to_text
from mpimap.io.readers.header import Row, find_header, is_missing, names_in_comments
from mpimap.io.readers.roles import is_row_index, role_of
from mpimap.io.readers.table import MOST_COLUMNS, Column, positional_name

_SEPARATORS = ("\t", ";", ",", "|", BLANKS)
_COMMA_NUMBER = re.compile(r"[-+−]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_SPACED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(\s\d{3})+([.,]\d+)?")
# A column with this share of numbers is a column of numbers with bad cells.
_NUMERIC_SHARE = 0.2


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    columns: list[Column]
    named: bool
    first_line: int  # of the data, from 0
    rows: int  # in the lines that were seen
    comments: list[str]  # above the data
    notes: list[str]


def find_layout(label: str, lines: Sequence[bytes]) -> Layout:
    if len(re.findall(rb"[^\s,;|]+|[,;|](?=[,;|])", max(lines, key=len))) > MOST_COLUMNS:
        raise InputError(f"{label}: has over {MOST_COLUMNS} columns; each sample must be a row")
    text = b"".join(lines)
    readings = [_rows(lines, s) for s in _SEPARATORS if s == BLANKS or s.encode() in text]
    separator, rows = max(readings, key=lambda reading: _merit(reading[1]))
    if not _merit(rows):
        raise InputError(f"{label}: has no rows of numbers" + _example(rows))
    width = _width(rows)
    full = [row for row in rows if len(row.cells) == width and any(row.numeric)]
    numeric = [k for k in range(width) if _holds_numbers([row.cells[k] for row in full])]
    header, body = find_header(label, rows, width, numeric, lines)

    first_line = body[0].line
    comments = [to_text(line).strip() for line in lines[:first_line] if is_comment(line)]
    names = header.cells if header else names_in_comments(comments, separator, width)
    table = [row.cells for row in body if len(row.cells) == width]
    decimal_comma = _has_decimal_commas(label, separator, body, numeric)
    dialect = Dialect(separator, decimal_comma)
    notes = ["decimal commas"] if decimal_comma else []
    if header and any(header.numeric):
        notes.append(f"took line {header.line + 1} for the header")
    elif header:
        dialect = replace(dialect, header=lines[header.line])
    if titles := sum(row.line < (header or body[0]).line for row in rows):
        notes.append(f"skipped {titles} title line{'s' * (titles > 1)}")
    columns = _columns(names, list(zip(*table, strict=True)))
    return Layout(dialect, columns, names is not None, first_line, len(body), comments, notes)


def _rows(lines: Sequence[bytes], separator: str) -> tuple[str, list[Row]]:
    # A row with an open quotation stays, as a missing value, for the parser to refuse.
    records = ((line, cells or [""]) for line, cells in Dialect(separator).records(lines))
    return separator, [Row(line, cells, list(map(_is_numeric, cells))) for line, cells in records]


def _is_numeric(cell: str) -> bool:
    return to_number(cell) is not None or bool(_COMMA_NUMBER.fullmatch(cell))


def _width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows if any(row.numeric)).most_common(1)[0][0]


def _merit(rows: Sequence[Row]) -> float:
    """How much of the text a separator turns into numbers, in rows of one width."""
    if not any(any(row.numeric) for row in rows):
        return 0
    width = _width(rows)
    alike = [row for row in rows if len(row.cells) == width]
    has_header = not any(alike[0].numeric)
    commas = [any(row.numeric) for row in rows if any("," in cell for cell in row.cells)]
    if width == 1 and any(commas) and not (has_header and all(commas)):
        return 0  # 1,5 is two columns, unless a header without a comma says otherwise
    # 1 234,5 counts too, or else splitting it into two numbers would win.
    digits = sum(
        len(cell)
        for row in alike
        for cell, numeric in zip(row.cells, row.numeric, strict=True)
        if numeric or _SPACED_THOUSANDS.fullmatch(cell)
    )
    return digits * (1.5 if has_header else 1)


def _example(rows: Sequence[Row]) -> str:
    return f"; line {rows[-1].line + 1} reads {' '.join(rows[-1].cells)[:60]!r}" if rows else ""


def _holds_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    if not present:
        return any(_is_numeric(cell) for cell in cells)  # all nan
    numbers = sum(_is_numeric(cell) or is_amount(cell) for cell in present)
    return numbers >= _NUMERIC_SHARE * len(present)


def _has_decimal_commas(label: str, separator: str, body: list[Row], numeric: list[int]) -> bool:
    cells = [(row.line, row.cells[k]) for row in body for k in numeric if k < len(row.cells)]
    commas = [(line, cell) for line, cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    if len(commas) <= sum("." in cell for _, cell in cells):
        return False
    if separator != ";" and all(_GROUPED_THOUSANDS.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        raise InputError(
            f"{label}, line {line + 1}: the comma in {cell!r} could mark decimals or thousands; "
            "write the numbers with decimal points and no grouping"
        )
    return True


def _columns(names: list[str] | None, cells: list[tuple[str, ...]]) -> list[Column]:
    columns = []
    uses: Counter[str] = Counter()
    taken = set(names or ())
    for index, column_cells in enumerate(cells):
        given = names[index] if names else ""
        left_out = role_of(given)
        if index == 0 and len(cells) > 1 and ((names and not given) or is_row_index(column_cells)):
            left_out = "row index"
        elif not left_out and not _holds_numbers(column_cells):
            left_out = "empty at the top" if all(map(is_missing, column_cells)) else "text"
        name = base = given or ("index" if names and index == 0 else positional_name(index))
        while uses[name] or (name != given and name in taken):
            uses[base] += 1
            name = f"{base}.{max(1, uses[base] - 1)}"
        uses[name] += 1
        columns.append(Column(name, left_out))
    # Separators at the ends of lines make no column.
    while not any(cells[len(columns) - 1]) and not (names and names[len(columns) - 1]):
        columns.pop()
    return columns

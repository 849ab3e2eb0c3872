"""What the first lines of a text file tell: the separator, the header, the kinds of column."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mpimap.errors import InputError
from mpimap.io.readers.idle import named_column
from mpimap.io.readers.table import MOST_COLUMNS, Column, positional_name
from mpimap.io.readers.text.dialect import BLANKS, Dialect, is_amount, to_number, to_text
from mpimap.io.readers.text.header import (
    Row,
    counts_up,
    find_header,
    is_missing,
    names_in_comments,
    starts_with_numbers_as_names,
)

_SEPARATORS = ("\t", ";", ",", "|", BLANKS)
_COMMA_NUMBER = re.compile(r"[-+−]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_SPACED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(\s\d{3})+([.,]\d+)?")
# A column with this share of numbers is a column of numbers with bad cells.
_NUMERIC_SHARE = 0.2
# R reads its own row names back as X.
_COUNTER = re.compile(
    r"|X|(?i:i|index|idx|row|obs|n[or]\.?|#|step|iter|iteration|draw|frame|sample)"
)
_SURE_COUNT = 10  # fewer rows could count up by chance


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    columns: list[Column]
    named: bool
    first_line: int  # of the data, from 0
    rows: int  # in the lines that were seen
    notes: list[str]


def find_layout(label: str, lines: Sequence[bytes], bare: bool) -> Layout:
    if len(re.findall(rb"[^\s,;|]+|[,;|](?=[,;|])", max(lines, key=len))) > MOST_COLUMNS:
        raise InputError(f"{label}: has over {MOST_COLUMNS} columns; each sample must be a row")
    text = b"" if bare else b"".join(lines)
    readings = [_rows(lines, s) for s in _SEPARATORS if s == BLANKS or s.encode() in text]
    separator, rows = max(readings, key=lambda reading: _merit(*reading))
    if not _merit(separator, rows):
        if not bare and (layout := _layout_of_labels(readings, lines)):
            return layout
        raise InputError(f"{label}: has no rows of numbers" + _example(rows))
    width = _width(rows)
    full = [row for row in rows if len(row.cells) == width and any(row.numeric)]
    numeric = [k for k in range(width) if _holds_numbers([row.cells[k] for row in full])]
    if not numeric:
        raise InputError(f"{label}: has no column of numbers")

    header, body, names = None, rows, None
    if not bare:
        header, body = find_header(label, rows, width, numeric, lines)
        above = lines[: body[0].line]
        names = header.cells if header else names_in_comments(above, separator, width)
    if not (bare or names):
        if len(body[0].cells) == width and starts_with_numbers_as_names(label, body):
            header, body, names = body[0], body[1:], body[0].cells
        elif separator == ",":
            _refuse_split_decimals(label, body, lines)

    dialect = Dialect(separator, _has_decimal_commas(label, separator, body, numeric))
    notes = ["decimal commas"] if dialect.decimal_comma else []
    if header and any(header.numeric):
        notes.append(f"took line {header.line + 1} for the header")
    elif header:
        dialect = replace(dialect, header=lines[header.line])
    if titles := sum(row.line < (header or body[0]).line for row in rows):
        notes.append(f"skipped {titles} title line{'s' * (titles > 1)}")
    table = [row.cells for row in body if len(row.cells) == width] or [full[0].cells]
    columns = _columns(names, list(zip(*table, strict=True)))
    return Layout(dialect, columns, names is not None, body[0].line, len(body), notes)


def _layout_of_labels(
    readings: Sequence[tuple[str, list[Row]]], lines: Sequence[bytes]
) -> Layout | None:
    """Without numbers, only distinct names above rows of their width show a table."""
    for separator, rows in readings:
        if len(rows) < 2 or len({len(row.cells) for row in rows}) > 1:
            continue
        names, cells = rows[0].cells, list(zip(*(row.cells for row in rows[1:]), strict=True))
        splits = len(names) > 1 or separator == BLANKS
        if splits and not any(map(tuple.__contains__, cells, names)):
            dialect = Dialect(separator, header=lines[rows[0].line])
            notes = [f"took line {rows[0].line + 1} for the header"]
            return Layout(dialect, _columns(names, cells), True, rows[1].line, len(rows) - 1, notes)
    return None


def _rows(lines: Sequence[bytes], separator: str) -> tuple[str, list[Row]]:
    # A row with an open quotation stays, as a missing value, for the parser to refuse.
    records = ((line, cells or [""]) for line, cells in Dialect(separator).records(lines))
    return separator, [Row(line, cells, list(map(_is_numeric, cells))) for line, cells in records]


def _is_numeric(cell: str) -> bool:
    return to_number(cell) is not None or bool(_COMMA_NUMBER.fullmatch(cell))


def _width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows if any(row.numeric)).most_common(1)[0][0]


def _merit(separator: str, rows: Sequence[Row]) -> float:
    """How much of the text a separator turns into numbers, in rows of one width."""
    if not any(any(row.numeric) for row in rows):
        return 0
    width = _width(rows)
    alike = [row for row in rows if len(row.cells) == width]
    has_header = not any(alike[0].numeric)
    commas = [any(row.numeric) for row in rows if any("," in cell for cell in row.cells)]
    if width == 1 and separator != "," and any(commas) and not (has_header and all(commas)):
        return 0  # only quotes or a header without a comma show that 1,5 is one column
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


def _refuse_split_decimals(label: str, body: list[Row], lines: Sequence[bytes]) -> None:
    texts = [to_text(lines[row.line]).strip() for row in body]
    if not all(_COMMA_NUMBER.fullmatch(text) or text.lstrip("-").isdigit() for text in texts):
        return
    # Decimals are either all of one length, or end in no spare zero.
    ends = [text.partition(",")[2] for text in texts if "," in text]
    if len(set(map(len, ends))) == 1 or not any(re.fullmatch(r"\d+0", end) for end in ends):
        raise InputError(
            f"{label}, line {body[0].line + 1}: {texts[0]!r} could be two columns or one with "
            "decimal commas; put a line of names above it, such as x,y or x"
        )


def _columns(names: list[str] | None, cells: list[tuple[str, ...]]) -> list[Column]:
    columns = []
    uses: Counter[str] = Counter()
    taken = set(names or ())
    for index, column_cells in enumerate(cells):
        given = names[index] if names else ""
        name = base = given or ("index" if names and index == 0 else positional_name(index))
        while uses[name] or (name != given and name in taken):
            uses[base] += 1
            name = f"{base}.{max(1, uses[base] - 1)}"
        uses[name] += 1
        column = named_column(name)
        filled = [cell for cell in column_cells if not is_missing(cell)]
        column.varies = len(set(map(to_number, filled)) - {None}) > 1
        column.may_label = not (filled and _holds_numbers(filled))
        if index == 0 and len(cells) > 1 and names and not given:
            column.left_out = "row index"
        elif not (column.left_out or _holds_numbers(column_cells)):
            column.left_out = "text" if filled else "empty at the top"
        elif index == 0 and _COUNTER.fullmatch(given):
            column.may_count = len(column_cells) >= _SURE_COUNT and counts_up(column_cells)
        columns.append(column)
    # Separators at the ends of lines make no column.
    while not any(cells[len(columns) - 1]) and not (names and names[len(columns) - 1]):
        columns.pop()
    return columns

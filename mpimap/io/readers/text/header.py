"""Telling a text table's titles and header from its first rows.

No line that could be a damaged row of data is passed over: it stays in the body, where reading
it gives an error.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mpimap.errors import InputError
from mpimap.io.readers.text.dialect import (
    BLANKS,
    Dialect,
    is_amount,
    is_empty,
    is_empty_cell,
    to_number,
    to_text,
)

_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")
_WORDS = re.compile(r"\s*#++(?!!)\s*+(.*\w.*)")  # #! starts a program's settings


@dataclass(frozen=True)
class Row:
    line: int  # from 0
    cells: list[str]
    numeric: list[bool]


def is_missing(cell: str) -> bool:
    return is_empty_cell(cell) or bool(_SPREADSHEET_ERROR.fullmatch(cell))


def counts_up(cells: Sequence[str], firsts: Sequence[int] = (0, 1)) -> bool:
    return any(all(cell == str(n) for n, cell in enumerate(cells, first)) for first in firsts)


def find_header(
    label: str, rows: list[Row], width: int, numeric: list[int], lines: Sequence[bytes]
) -> tuple[Row | None, list[Row]]:
    """The header, with `width` cells, and the rows of data. `numeric` lists columns of numbers."""

    def adjacent(index: int) -> bool:
        return not any(map(is_empty, lines[rows[index].line + 1 : rows[index + 1].line]))

    counts = [sum(r.numeric[k] for k in numeric) if len(r.cells) == width else 0 for r in rows]
    first = next(i for i, n in enumerate(counts) if 2 * n > len(numeric) or n == max(counts))
    headers = {
        index: header
        for index, row in enumerate(rows[:first])
        if (header := _as_header(row, rows[first:], width, numeric, lines))
    }
    if headers:
        index = max(headers)
        if index - 1 in headers and adjacent(index - 1) and _is_full(rows[index - 1], numeric):
            raise InputError(
                f"{label}, line {rows[index].line + 1}: either this or line "
                f"{rows[index - 1].line + 1} could be the header; start the one that is a title, "
                "units or a bad row with #"
            )
        return headers[index], rows[index + 1 :]

    while first and _could_be_data(rows[first - 1], width):
        first -= 1
    if first and adjacent(first - 1) and len(rows[first - 1].cells) > 1:
        above = rows[first - 1]
        raise InputError(
            f"{label}, line {above.line + 1}: has {len(above.cells)} cells, but the rows below "
            f"have {width}; correct it if it is the header, or start it with # if it is a title"
        )
    return None, rows[first:]


def _as_header(
    row: Row, body: list[Row], width: int, numeric: list[int], lines: Sequence[bytes]
) -> Row | None:
    cells = list(row.cells)
    while len(cells) > width and not cells[-1]:
        cells.pop()
    if len(cells) < width and not any(cell for below in body for cell in below.cells[len(cells) :]):
        cells += [""] * (width - len(cells))
    elif len(cells) == width - 1 and _has_row_names(body, lines):
        cells.insert(0, "")
    elif len(cells) > width:  # names with single spaces in them, above aligned columns
        cells = re.split(r"\s{2,}|\t", to_text(lines[row.line]).strip())
    if len(cells) != width:
        return None
    named = [
        cells[k] for k in numeric if cells[k] and to_number(cells[k].replace(",", ".")) is None
    ]
    expected = [k for k in numeric if k or cells[0]]
    if 2 * len(named) <= len(expected) or all(map(is_missing, named)):
        return None
    if any(row.numeric) and all(map(is_amount, named)):
        return None
    return Row(row.line, cells, row.numeric)


def _has_row_names(body: list[Row], lines: Sequence[bytes]) -> bool:
    """Whether the rows start as R and pandas start them, with no cell in the header."""
    quoted = all(lines[row.line].startswith(b'"') for row in body)
    counted = counts_up([row.cells[0] for row in body])
    return quoted or counted or not any(row.numeric[0] for row in body)


def _is_full(row: Row, numeric: list[int]) -> bool:
    names = [row.cells[k] for k in numeric if 0 < k < len(row.cells)]
    return all(names) and len(set(names)) == len(names)


def _could_be_data(row: Row, width: int) -> bool:
    spoiled = [n or is_missing(cell) for cell, n in zip(row.cells, row.numeric, strict=True)]
    return all(spoiled) or (len(row.cells) == width and any(row.numeric))


def starts_with_numbers_as_names(label: str, body: list[Row]) -> bool:
    """Whether the first row is pandas' header 0,1,2. Refuses one that could be either."""
    top, below = body[0].cells, [row.cells for row in body[1:]]
    if not below or top[0] == "":
        return bool(below) and counts_up(top[1:], [0]) and all(cells[0] for cells in below)
    has_whole = any(cell.lstrip("-").isdigit() for cells in below for cell in cells)
    if counts_up(top, [0]):
        doubtful = len(top) > 1 or top not in below  # a single column of counts often starts at 0
        if not (has_whole and doubtful):
            return not has_whole
    elif len(below) < 10 or not all(map(_is_far_from, top, zip(*below, strict=False))):
        return False
    raise InputError(
        f"{label}, line {body[0].line + 1}: these whole numbers could be names or a sample; "
        "start the line with # if they are names, or else put a line of names above it"
    )


def _is_far_from(name: str, cells: Sequence[str]) -> bool:
    """As a year is from the fractions below it."""
    values = [v for cell in cells if (v := to_number(cell.replace(",", "."))) is not None]
    if not name.isdecimal() or all(value.is_integer() for value in values):
        return False
    low, high = min(values), max(values)
    return not low - 10 * (high - low) <= float(name) <= high + 10 * (high - low)


def names_in_comments(lines: Sequence[bytes], separator: str, width: int) -> list[str] | None:
    """The names in the last comment with words in it, as numpy.savetxt writes them."""
    for text in [match[1] for match in map(_WORDS.match, map(to_text, lines)) if match][-1:]:
        for candidate in (separator, ",", BLANKS):
            names = Dialect(candidate).split(text)
            if len(names) == width and all(to_number(name) is None for name in names):
                return names
    return None

"""How a text table spells its lines, cells and numbers."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

BLANKS = " "  # as a separator: any run of spaces and tabs
_MOST_LINES_IN_A_ROW = 200

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
# Typesetting's minus, and Fortran's exponent.
_RESPELLED = str.maketrans("\N{MINUS SIGN}dD", "-ee")
# A point among decimal commas may group thousands, so the swap makes it an error.
_SWAPPED = str.maketrans(",.", ".,")
_AMOUNT = re.compile(
    r"[-+−–(\[$€£<>]*(\d{1,3}([,.'\s]\d{3})+|\d*)[.,]?\d+([eE][-+]?\d+)?\s?[-)\]%€]*"
)
_EMPTY = re.compile(r"|[-–—?.]+|<?NA>?|na|\\N|#N/A|#NV|(?i:n/a|[-+]?nan|null|none|missing)")
# Among labels, cells such as - and none may mean something. These are much as pandas takes them.
EMPTY_LABELS = frozenset(
    ["NA", "N/A", "n/a", "<NA>", "#N/A", "#NV", "NaN", "nan", "NULL", "null", "None", "\\N"]
)
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
# A spreadsheet's error value, or a label such as #12 with numbers after it.
_HASH_CELL = re.compile(
    rb'#(N/A|NV|[A-Z/0]+[!?])([\s,;|]|$)|#[\w#]+(?=[,;\t|]).*[,;\t|] *"?[-+.]?\d'
)


def to_text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def to_number(cell: str, decimal_comma: bool = False) -> float | None:
    cell = cell.translate(_SWAPPED) if decimal_comma else cell
    if _NUMBER.fullmatch(cell) or _NUMBER.fullmatch(cell := cell.translate(_RESPELLED)):
        return float(cell)
    return None


def is_empty_cell(cell: str) -> bool:
    """Whether it stands for no value, among numbers."""
    return bool(_EMPTY.fullmatch(cell))


def to_value(cell: str, decimal_comma: bool = False) -> float | None:
    """A number, NaN for an empty cell, or else None."""
    value = to_number(cell, decimal_comma)
    return math.nan if value is None and is_empty_cell(cell) else value


def is_amount(cell: str) -> bool:
    """Such as (1.5), [1.5, 1.5-, $3, 12% or 1,234.5: refused as a number, not taken for text."""
    return len(cell) < 100 and bool(_AMOUNT.fullmatch(cell))


def is_comment(line: bytes) -> bool:
    if b"#" not in line:
        return line.startswith(b"sep=") and len(line.rstrip()) <= 5  # Excel's hint
    # After a crash, PLUMED's next header continues the half-written line.
    return (line.lstrip().startswith(b"#") and not _HASH_CELL.match(line)) or b"#! FIELDS" in line


def is_empty(line: bytes) -> bool:
    # A lone "" is how pandas writes the missing cell of a single column.
    return not line.strip(b' \t\r\n,;|"\x1a') and line.strip() != b'""'


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal_comma: bool = False
    header: bytes | None = None  # it recurs where files were joined

    def is_row(self, line: bytes) -> bool:
        return not (is_empty(line) or is_comment(line) or line == self.header)

    def split(self, text: str) -> list[str]:
        """The cells of one line."""
        if self.separator == BLANKS:
            return [
                quoted.strip() or bare for quoted, bare in _WORD.findall(text.replace("\t", " "))
            ]
        if '"' not in text:
            return [cell.strip() for cell in text.split(self.separator)]
        cells = next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]

    def ends_in_quotes(self, text: str) -> bool:
        """Whether a quoted cell goes on in the next line."""
        if '"' not in text or self.separator == BLANKS:
            return False
        probe = csv.reader([text + "\n"], delimiter=self.separator, skipinitialspace=True)
        return next(probe)[-1].endswith("\n")

    def records(self, lines: Sequence[bytes]) -> Iterator[tuple[int, list[str] | None]]:
        """Each row's first line, from 0, and its cells: None if a quotation never ends."""
        last = -1
        for number, line in enumerate(lines):
            if number <= last or not self.is_row(line):
                continue
            text, last = to_text(line), number
            while self.ends_in_quotes(text):
                last += 1
                if last == len(lines) or last - number > _MOST_LINES_IN_A_ROW:
                    last = number
                    yield number, None
                    break
                text += " " + to_text(lines[last])
            else:
                yield number, self.split(text)

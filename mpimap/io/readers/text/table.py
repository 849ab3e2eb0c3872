"""A text file as a table.

A row's position is its piece's byte offset plus its number in the piece. Each row takes at least
one byte, so positions never collide, and no rank needs to count the lines before its piece.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from mpimap.errors import InputError
from mpimap.io.readers.table import Block, Column, Share, Table, listing
from mpimap.io.readers.text.cells import BadLine, count_rows, parse
from mpimap.io.readers.text.dialect import EMPTY_LABELS, Dialect, is_comment, to_text
from mpimap.io.readers.text.file import Piece, TextFile
from mpimap.io.readers.text.layout import find_layout

_TOTAL = re.compile(rb'(?i)(?:^|[,;|\t])[ "]*(totals?|sum|mean|average)[:" ]*(?:$|[,;|\t]| [-\d])')


class TextTable(Table):
    is_text = True
    empty_labels = EMPTY_LABELS
    skipped = 0  # rows at the top that are no samples, and that a burn-in does not count

    def __init__(
        self, file: TextFile, bare: bool = False, respell: Callable[[bytes], bytes] = bytes
    ) -> None:
        """A `bare` file is known to hold only comments, and rows of cells between blanks.

        `respell` turns a program's text into that of a plain table, line for line.
        """
        lines = list(map(respell, file.lines))
        layout = find_layout(file.path, lines, bare)
        super().__init__(file.path, file.path, layout.columns, layout.named)
        self.version = file.version
        self.notes += layout.notes
        self.rows = layout.rows if file.is_all_head else None
        self._file, self._respell = file, respell
        self._dialect = layout.dialect
        self._first_line, self._start = layout.first_line, file.offset_of(layout.first_line)
        body = filter(self._dialect.is_row, lines[layout.first_line :])
        self._quoted_ends = any(self._dialect.ends_in_quotes(to_text(line)) for line in body)
        self.sequential = self._quoted_ends or not file.seekable
        self._ends_every_line = False
        self._burn_in_ends: dict[float, tuple[int, int]] = {}

    def rename(self, names: Sequence[str], origin: str) -> None:
        """Take a program's names, and forget what was inferred without them."""
        if len(names) != len(self.columns):
            raise InputError(
                f"{self.label}: has {len(self.columns)} columns, "
                f"but {origin} calls for {len(names)}"
            )
        if len(set(names)) < len(names):
            raise InputError(f"{self.label}: {origin} gives {max(names, key=names.count)!r} twice")
        self.named = True
        pairs = zip(names, self.columns, strict=True)
        self.columns = [Column(name, varies=column.varies) for name, column in pairs]

    def drop_unfinished_line(self) -> None:
        """For programs that end each line: a last line without an end was cut short."""
        self._ends_every_line = True
        if not self._file.seekable:
            self.notes.append("a last line without a line end would be dropped")
        elif not self._file.ends_with_a_line_end():
            self.notes.append(f"dropped the unfinished last line of {self.label}")

    def has_only_grown(self) -> bool:
        if self.sequential or not self.version.was_appended_to():
            return False
        return self._ends_every_line or self._file.ends_with_a_line_end()

    def check(self, piece: bytes) -> None:
        """Raises `BadLine` for what the program's conventions forbid."""

    def blocks(self, indices: Sequence[int], burn_in: float, share: Share) -> Iterator[Block]:
        first_offset, first_row = self._end_of(burn_in)
        names = self.names
        verbatim = {index for index in indices if self.columns[index].verbatim}
        for offset, piece, is_last in self.pieces(share):
            if offset < first_offset:
                continue
            skip = first_row if offset == first_offset else 0
            try:
                self.check(piece)
                if is_last:
                    _refuse_totals(piece)
                columns = parse(piece, self._dialect, names, indices, skip, verbatim)
                if is_last and len(names) - 1 in indices:
                    _refuse_cut_cell(piece, self._dialect, len(names))
            except BadLine as bad:
                line = self._piece_at(offset)[0] + bad.line
                raise InputError(f"{self.label}, line {line}{bad.complaint}") from None
            yield offset + skip, columns

    def locate(self, position: int) -> str:
        line, offset, piece = self._piece_at(position)
        records = self._dialect.records(piece.splitlines())
        return f"line {line + next(itertools.islice(records, position - offset, None))[0]}"

    def pieces(self, share: Share) -> Iterator[Piece]:
        for offset, piece, is_last in self._file.pieces(self._start, share, self._quoted_ends):
            if is_last and self._ends_every_line:
                piece = piece[: max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1]
            yield offset, self._respell(piece), is_last

    def count_rows(self, piece: bytes) -> int:
        return count_rows(piece, self._dialect)

    def _piece_at(self, position: int) -> tuple[int, int, bytes]:
        """The first line (from 1), offset and text of the piece that holds a position."""
        line, found = self._first_line + 1, (0, 0, b"")
        for offset, piece, _ in self.pieces(Share()):
            if offset > position:
                break
            found = line, offset, piece
            line += len(piece.splitlines())
        return found

    def _end_of(self, burn_in: float) -> tuple[int, int]:
        """The offset of the piece with the first row to keep, and that row's number in it."""
        if not (burn_in or self.skipped):
            return 0, 0
        if burn_in not in self._burn_in_ends:
            counts, total = [], -self.skipped
            for offset, piece, _ in self.pieces(Share()):
                counts.append((offset, total))
                total += self.count_rows(piece)
                if burn_in < total and not 0 < burn_in < 1:
                    break
            if total <= 0:
                raise InputError(f"{self.label}: has no rows after the first {self.skipped}")
            burnt = self.burnt(burn_in, total)
            offset, before = max(entry for entry in counts if entry[1] <= burnt)
            self._burn_in_ends[burn_in] = offset, burnt - before
        return self._burn_in_ends[burn_in]


def _refuse_totals(piece: bytes) -> None:
    """A spreadsheet's row of totals would pass for a sample if its label is in a text column."""
    above, _, last = piece.rstrip(b" \t\r\n,;|").rpartition(b"\n")
    match = _TOTAL.search(last)
    if match and above and match[1] not in above and not is_comment(last):
        complaint = f": looks like a summary row ({to_text(match[1])!r}); remove it"
        raise BadLine(above.count(b"\n") + 1, complaint)


def _refuse_cut_cell(piece: bytes, dialect: Dialect, width: int) -> None:
    """What is left of a last cell may look like an empty one."""
    last = piece[max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1 :]
    if not dialect.is_row(last) or last.endswith(b'"'):
        return
    if dialect.split(to_text(last))[width - 1 :] in ([""], ["-"], ["."], ["-."]):
        complaint = ": may be cut short; remove it, or end the line if its last cell is empty"
        raise BadLine(len(piece.splitlines()) - 1, complaint)


def refuse_other_names(piece: bytes, header: re.Pattern[bytes], names: list[str], of: str) -> None:
    """A program repeats its header after a restart, which may have changed the columns."""
    for match in header.finditer(piece) if b"#" in piece else ():
        if (found := to_text(match[1]).split()) != names:
            complaint = f": the {of} change to {listing(found)}; split the file there"
            raise BadLine(piece.count(b"\n", 0, match.start()), complaint)

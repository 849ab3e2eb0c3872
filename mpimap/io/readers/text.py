"""Text files, cut at line ends into pieces of a fixed size.

A row's position is its piece's byte offset plus its number in the piece. Each row takes at least
one byte, so positions never collide, and no rank needs to count the lines before its piece.
"""

import codecs
import gzip
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from io import BufferedIOBase

from mpimap.errors import InputError
from mpimap.io.readers.cells import BadLine, count_rows, parse
from mpimap.io.readers.dialect import is_comment, is_empty, to_text
from mpimap.io.readers.layout import find_layout
from mpimap.io.readers.table import PIECE_BYTES, Block, Share, Table, listing

_HEAD_BYTES = 1 << 16
_HEAD_ROWS = 150
_LONGEST_LINE = 1 << 24
_TOTAL = re.compile(rb'(?i)(?:^|[,;|\t])[ "]*(totals?|sum|mean|average)[:" ]*(?:$|[,;|\t]| [-\d])')


class TextTable(Table):
    def __init__(self, path: str, compressed: bool) -> None:
        self.path = self.label = path
        self._compressed = compressed
        mark, lines, complete = self._head()
        layout = find_layout(path, [line.rstrip(b"\r\n") for line in lines])
        super().__init__(path, path, layout.columns, layout.named)
        self.notes += layout.notes
        self.comments = layout.comments
        self.rows = layout.rows if complete else None
        self._dialect = layout.dialect
        self._first_line = layout.first_line
        self._start = len(mark) + sum(map(len, lines[: layout.first_line]))
        # Only a reader from the start knows whether a line end is inside quotation marks.
        self._spans_lines = any(
            self._dialect.ends_in_quotes(to_text(line.rstrip(b"\r\n")))
            for line in lines[layout.first_line :]
            if self._dialect.is_row(line)
        )
        self.sequential = compressed or self._spans_lines
        self._ends_every_line = False
        self._burn_in_ends: dict[float, tuple[int, int]] = {}

    def drop_unfinished_line(self) -> None:
        """For programs that end each line: a last line without an end was cut short."""
        self._ends_every_line = True
        if self._compressed:
            self.notes.append("a last line without a line end would be dropped")
            return
        with self._open() as stream:
            stream.seek(-1, os.SEEK_END)
            if stream.read(1) not in b"\r\n":
                self.notes.append(f"dropped the unfinished last line of {self.label}")

    def blocks(self, indices: Sequence[int], burn_in: float, share: Share) -> Iterator[Block]:
        first_offset, first_row = self._end_of(burn_in)
        names = self.names
        for offset, piece, is_last in self._pieces(share):
            if offset < first_offset:
                continue
            skip = first_row if offset == first_offset else 0
            try:
                if self.kind == "PLUMED":
                    _refuse_other_fields(piece, names)
                if is_last:
                    _refuse_totals(piece)
                columns = parse(piece, self._dialect, names, indices, skip)
            except BadLine as bad:
                line = self._piece_at(offset)[0] + bad.line
                raise InputError(f"{self.label}, line {line}{bad.complaint}") from None
            yield offset + skip, columns

    def locate(self, position: int) -> str:
        line, offset, piece = self._piece_at(position)
        records = self._dialect.records(piece.splitlines())
        return f"line {line + next(itertools.islice(records, position - offset, None))[0]}"

    def _open(self) -> BufferedIOBase:
        return gzip.open(self.path) if self._compressed else open(self.path, "rb")

    def _head(self) -> tuple[bytes, list[bytes], bool]:
        """The byte order mark, the first lines, and whether they are the whole file."""
        with self._open() as stream:
            data = stream.read(_HEAD_BYTES)
            if b"\0" in data[:1024]:
                raise InputError(
                    f"{self.label}: has NUL bytes, so it is not UTF-8 text (UTF-16 has them); "
                    "nor is it gzip of text, .npy, .npz, HDF5 or Parquet"
                )
            mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
            while True:
                data += self._rest_of_line(stream)
                lines = data[len(mark) :].splitlines(keepends=True)
                rows = (
                    n for n, line in enumerate(lines) if not (is_empty(line) or is_comment(line))
                )
                found = list(itertools.islice(rows, _HEAD_ROWS + 1))
                if len(found) > _HEAD_ROWS:
                    return mark, lines[: found[-1]], False
                more = stream.read(len(data))
                if not data.strip():
                    raise InputError(f"{self.label}: is empty")
                # Wide rows are slow to examine, and a few tell enough.
                if not more or len(found) > 10 or len(data) > _LONGEST_LINE:
                    return mark, lines, not more
                data += more

    def _rest_of_line(self, stream: BufferedIOBase) -> bytes:
        rest = stream.readline(_LONGEST_LINE)
        if len(rest) == _LONGEST_LINE:
            raise InputError(f"{self.label}: has no line feed in {_LONGEST_LINE >> 20} MB")
        return rest

    def _pieces(self, share: Share) -> Iterator[tuple[int, bytes, bool]]:
        """The offset and text of each piece in the share, and whether it ends the file."""
        with self._open() as stream:
            cut = self._cut_in_turn if self.sequential else self._cut_by_offset
            for offset, piece, is_last in cut(stream, share):
                if is_last and self._ends_every_line:
                    piece = piece[: max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1]
                yield offset, piece, is_last

    def _cut_by_offset(
        self, stream: BufferedIOBase, share: Share
    ) -> Iterator[tuple[int, bytes, bool]]:
        size = stream.seek(0, os.SEEK_END)

        def line_start(offset: int) -> int:
            stream.seek(offset - 1)
            return min(size, offset - 1 + len(self._rest_of_line(stream)))

        for nominal in range(self._start, size, PIECE_BYTES)[share.start :: share.step]:
            start = nominal if nominal == self._start else line_start(nominal)
            end = line_start(nominal + PIECE_BYTES)
            if start < end:
                stream.seek(start)
                yield start, stream.read(end - start), end == size

    def _cut_in_turn(
        self, stream: BufferedIOBase, share: Share
    ) -> Iterator[tuple[int, bytes, bool]]:
        offset = stream.seek(self._start)
        for number in itertools.count():
            parts = [stream.read(PIECE_BYTES), self._rest_of_line(stream)]
            quotes = sum(part.count(b'"') for part in parts) if self._spans_lines else 0
            while quotes % 2 and parts[-1] and stream.tell() - offset < PIECE_BYTES + _HEAD_BYTES:
                parts.append(self._rest_of_line(stream))
                quotes += parts[-1].count(b'"')
            if not parts[0]:
                return
            if share.holds(number):
                yield offset, b"".join(parts), not stream.peek(1)  # type: ignore[attr-defined]
            offset = stream.tell()

    def _piece_at(self, position: int) -> tuple[int, int, bytes]:
        """The first line (from 1), offset and text of the piece that holds a position."""
        line = self._first_line + 1
        for offset, piece, _ in self._pieces(Share()):
            if position < offset + len(piece):
                return line, offset, piece
            line += len(piece.splitlines())
        raise InputError(f"{self.label}: changed while it was being read")

    def _end_of(self, burn_in: float) -> tuple[int, int]:
        """The offset of the piece with the first row to keep, and that row's number in it."""
        if not burn_in:
            return self._start, 0
        if burn_in not in self._burn_in_ends:
            counts, total = [], 0
            for offset, piece, _ in self._pieces(Share()):
                counts.append((offset, total))
                total += count_rows(piece, self._dialect)
                if 1 <= burn_in < total:
                    break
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


def _refuse_other_fields(piece: bytes, names: Sequence[str]) -> None:
    """PLUMED repeats its header after a restart, which may have changed the columns."""
    for match in re.finditer(rb"#! FIELDS(.*)", piece) if b"#" in piece else ():
        fields = to_text(match[1]).split()
        if fields != list(names):
            complaint = f": the FIELDS change to {listing(fields)}; split the file there"
            raise BadLine(piece.count(b"\n", 0, match.start()), complaint)

"""A text file's lines in UTF-8: the first ones, and all of them in pieces of a fixed size."""

import codecs
import gzip
import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mpimap.errors import InputError
from mpimap.io.readers.table import PIECE_BYTES, Share
from mpimap.io.readers.text.dialect import is_comment, is_empty, to_text
from mpimap.io.readers.version import Version

# The offset of the text, the text, and whether it ends the file.
Piece = tuple[int, bytes, bool]

_HEAD_BYTES = 1 << 16
_HEAD_ROWS = 150
_LONGEST_LINE = 1 << 24
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def encoding_of(data: bytes) -> str:
    """The first of the encodings that fits. The library's own ranking garbles Greek in UTF-8."""
    if data.isascii():  # the import takes longer than reading a small file
        return _ENCODINGS[0]
    from charset_normalizer import from_bytes

    whole_units = data + b"\0" * (len(data) % 2)  # a line feed has two bytes in UTF-16
    matches = from_bytes(whole_units, cp_isolation=_ENCODINGS, threshold=100)
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _could_be_a_row(line: bytes) -> bool:
    return not (is_empty(line) or is_comment(line) or line.startswith(b"@ "))  # .xvg's legends


class _Recoded:
    """A stream of text in some encoding, read as UTF-8. Sizes count characters."""

    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()

    def readline(self, size: int) -> bytes:
        return self._text.readline(size).encode()


class TextFile:
    def __init__(self, version: Version, compressed: bool) -> None:
        self.version, self.path = version, version.path
        self._compressed, self._encoding = compressed, _ENCODINGS[0]
        with self._open() as stream:
            self._encoding = encoding_of(stream.read(_HEAD_BYTES) + stream.readline(_LONGEST_LINE))
        # Whether an offset in the text is one in the file.
        self.seekable = not compressed and self._encoding == _ENCODINGS[0]
        self._mark, self._head, self.is_all_head = self._read_head()

    @property
    def lines(self) -> list[bytes]:
        """The first ones, without their ends."""
        return [line.rstrip(b"\r\n") for line in self._head]

    @property
    def comments(self) -> list[str]:
        """Those above everything else."""
        filled = itertools.filterfalse(is_empty, self._head)
        return [to_text(line).strip() for line in itertools.takewhile(is_comment, filled)]

    @property
    def first_line(self) -> str:
        """The one below those comments."""
        found = (line for line in self._head if not (is_empty(line) or is_comment(line)))
        return to_text(next(found, b"")).rstrip()

    def offset_of(self, line: int) -> int:
        return self._mark + sum(map(len, self._head[:line]))

    def forget_head(self) -> None:
        """Once its tables are made. The heads of very many files would fill the memory."""
        self._head = []

    def ends_with_a_line_end(self) -> bool:
        with self._open() as stream:
            stream.seek(self.version.size - 1)
            return stream.read(1) in b"\r\n"

    def pieces(self, start: int, share: Share, quoted_ends: bool) -> Iterator[Piece]:
        """Cut at line ends. Only a reader from the start knows if one is in quotation marks."""
        with self._open() as stream:
            if self.seekable and not quoted_ends:
                yield from self._cut_by_offset(stream, start, share)
            else:
                pieces = self._cut_in_turn(stream, start, quoted_ends)
                yield from itertools.islice(pieces, share.start, None, share.step)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with gzip.open(self.path) if self._compressed else open(self.path, "rb") as stream:
            if self._encoding == _ENCODINGS[0]:
                yield stream
            else:
                yield _Recoded(io.TextIOWrapper(stream, self._encoding, "replace", newline=""))

    def _read_head(self) -> tuple[int, list[bytes], bool]:
        """The length of the byte order mark, the first lines, and whether they are all."""
        with self._open() as stream:
            data = stream.read(_HEAD_BYTES)
            if b"\0" in data[:1024]:
                raise InputError(
                    f"{self.path}: has NUL bytes, so it is not text; nor is it gzip of text, "
                    ".npy, .npz, HDF5 or Parquet"
                )
            mark = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
            while True:
                data += self._rest_of_line(stream)
                lines = data[mark:].splitlines(keepends=True)
                rows = (n for n, line in enumerate(lines) if _could_be_a_row(line))
                found = list(itertools.islice(rows, _HEAD_ROWS + 1))
                if len(found) > _HEAD_ROWS:
                    return mark, lines[: found[-1]], False
                more = stream.read(len(data))
                if not data[mark:].strip():
                    raise InputError(f"{self.path}: is empty")
                # Wide rows are slow to examine, and a few tell enough.
                if not more or len(found) > 10 or len(data) > _LONGEST_LINE:
                    return mark, lines, not more
                data += more

    def _rest_of_line(self, stream: Any) -> bytes:
        rest = stream.readline(_LONGEST_LINE)
        if len(rest) >= _LONGEST_LINE:
            raise InputError(f"{self.path}: has no line feed in {_LONGEST_LINE >> 20} MB")
        return rest

    def _cut_by_offset(self, stream: Any, first: int, share: Share) -> Iterator[Piece]:
        size = self.version.size  # what was appended since is not read

        def line_start(offset: int) -> int:
            stream.seek(offset - 1)
            return min(size, offset - 1 + len(self._rest_of_line(stream)))

        for nominal in range(first, size, PIECE_BYTES)[share.start :: share.step]:
            start = nominal if nominal == first else line_start(nominal)
            end = line_start(nominal + PIECE_BYTES)
            if start < end:
                stream.seek(start)
                yield start, stream.read(end - start), end == size

    def _cut_in_turn(self, stream: Any, offset: int, quoted_ends: bool) -> Iterator[Piece]:
        text = stream.read(offset + PIECE_BYTES)[offset:]
        while text:
            parts = [text, self._rest_of_line(stream)]
            quotes = sum(part.count(b'"') for part in parts) if quoted_ends else 0
            spare = _HEAD_BYTES
            while quotes % 2 and parts[-1] and spare > 0:
                parts.append(self._rest_of_line(stream))
                quotes, spare = quotes + parts[-1].count(b'"'), spare - len(parts[-1])
            piece, text = b"".join(parts), stream.read(PIECE_BYTES)
            yield offset, piece, not text
            offset += len(piece)

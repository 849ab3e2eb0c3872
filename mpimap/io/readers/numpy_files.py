"""`.npy` and `.npz` files, by plain reads: a memory map would count as resident memory."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.array_table import (
    choices_among,
    only_choice,
    table_of_array,
    table_of_group,
)
from mpimap.io.readers.table import Table, listing


class _StoredArray:
    """An array in NumPy's format that gives ranges of its rows."""

    def __init__(self, open_stream: Callable[[], IO[bytes]], compressed: bool) -> None:
        self.compressed = compressed
        self._open_stream = open_stream
        stream = open_stream()
        old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        self.shape, self._column_major, self.dtype = read_header(stream)
        self._start = stream.tell()
        self._streams = {0: stream}

    def __getitem__(self, rows: slice) -> Floats:
        count = rows.stop - rows.start
        width = self.shape[1] if len(self.shape) == 2 else 1
        if self._column_major and width > 1:
            # Seeking backwards would decompress from the start, so each column has its stream.
            columns = [
                self._read(k * self.shape[0] + rows.start, count, k if self.compressed else 0)
                for k in range(width)
            ]
            return np.stack(columns).T
        return self._read(rows.start * width, count * width, 0).reshape(count, *self.shape[1:])

    def _read(self, first: int, count: int, lane: int) -> Floats:
        if lane not in self._streams:
            self._streams[lane] = self._open_stream()
        stream = self._streams[lane]
        stream.seek(self._start + first * self.dtype.itemsize)
        data = stream.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise EOFError(f"the file is too short for its shape {self.shape}")
        return np.frombuffer(data, self.dtype)


@contextmanager
def _npy_store(path: str) -> Iterator[dict[str, _StoredArray]]:
    with open(path, "rb") as stream:
        yield {"": _StoredArray(lambda: stream, compressed=False)}


@contextmanager
def _npz_store(path: str) -> Iterator[dict[str, _StoredArray]]:
    with zipfile.ZipFile(path) as archive, ExitStack() as streams:

        def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
            return streams.enter_context(archive.open(member))

        yield {
            member.filename.removesuffix(".npy"): _StoredArray(
                partial(open_member, member), member.compress_type != zipfile.ZIP_STORED
            )
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }


def open_npy(path: str) -> Table:
    store = partial(_npy_store, path)
    with store() as members:
        return table_of_array(path, path, store, "", members)


def open_npz(path: str, inner: str) -> Table:
    store = partial(_npz_store, path)
    with store() as members:
        if not members:
            raise InputError(
                f"{path}: is a zip archive without NumPy arrays; unpack it, or if it is a "
                "spreadsheet, save it as CSV"
            )
        key = inner.lstrip("/") or only_choice(path, choices_among("", members), members)
        if not key:
            table = table_of_group(path, path, store, members)
        elif key in members:
            table = table_of_array(path, f"{path}:{key}", store, key, members)
        else:
            raise InputError(f"{path}: no array {key!r}; it holds {listing(list(members))}")
        table.sequential = any(array.compressed for array in members.values())
        return table

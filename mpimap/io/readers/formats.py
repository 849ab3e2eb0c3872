"""From a path to the reader of its format. The first bytes decide, as names often mislead."""

import os

from mpimap.errors import InputError
from mpimap.io.readers.chains import apply_conventions
from mpimap.io.readers.numpy_files import open_npy, open_npz
from mpimap.io.readers.table import Table, reading
from mpimap.io.readers.text import TextTable

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = (0, 512, 1024, 2048, 4096)  # a user block may come first, as in MATLAB's files


def open_table(argument: str) -> Table:
    path, inner = _split(argument)
    with reading(argument):
        with open(path, "rb") as stream:
            head = stream.read(_HDF5_OFFSETS[-1] + len(_HDF5))
        if any(head.startswith(_HDF5, offset) for offset in _HDF5_OFFSETS):
            from mpimap.io.readers.hdf5 import open_hdf5

            return open_hdf5(path, inner)
        if head.startswith(b"PK\x03\x04"):
            return open_npz(path, inner)
        if inner:
            raise InputError(f"{argument}: only HDF5 and .npz files have paths inside them")
        if head.startswith(b"\x93NUMPY"):
            return open_npy(path)
        if head.startswith(b"PAR1\x15"):
            from mpimap.io.readers.parquet import ParquetTable

            return ParquetTable(path)
        table = TextTable(path, compressed=head.startswith(b"\x1f\x8b"))
        apply_conventions(table)
        return table


def _split(argument: str) -> tuple[str, str]:
    """The file, and the path inside it. Either may hold colons."""
    colons = [index for index, letter in enumerate(argument) if letter == ":"]
    for end in [len(argument), *colons]:
        if os.path.isfile(argument[:end]):
            return argument[:end], argument[end + 1 :]
    if os.path.isdir(argument):
        raise InputError(f"{argument}: is a folder; name the files in it")
    if os.path.exists(argument):
        raise InputError(f"{argument}: is not a regular file; the rows are read more than once")
    raise InputError(f"{argument}: no such file")

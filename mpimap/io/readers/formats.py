"""From a path to the reader of its format. The first bytes decide, as names often mislead."""

import gzip
import os
import re
from collections.abc import Sequence

from mpimap.errors import InputError
from mpimap.io.readers.numpy_files import open_npy, open_npz
from mpimap.io.readers.programs import (
    cobaya,
    colvars,
    cosmosis,
    getdist,
    gromacs,
    nested,
    plumed,
    stan,
)
from mpimap.io.readers.programs.runs import files_of_run
from mpimap.io.readers.table import Table, reading
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable
from mpimap.io.readers.unread import refuse_known_format
from mpimap.io.readers.version import Version

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = (0, 512, 1024, 2048, 4096)  # a user block may come first, as in MATLAB's files
_START_BYTES = 1 << 16
# Each gives no table for another's file. Those that need other files to tell come last.
_TEXT_PROGRAMS = (plumed, colvars, gromacs, cosmosis, stan, cobaya, nested, getdist)


def open_tables(argument: str) -> list[Table]:
    """Several for a run's root name, for a file with several chains, and for dead points."""
    return [table for name in files_of_run(argument) or [argument] for table in _open(name)]


def _open(argument: str) -> Sequence[Table]:
    path, inner = _split(argument)
    if (root := re.sub(r"\.(paramnames|ranges|(updated|input)\.yaml)$", "", path)) != path:
        raise InputError(f"{path}: only describes a run; give its chains, or its root name {root}")
    with reading(argument):
        version = Version(path)
        with open(path, "rb") as stream:
            start = stream.read(_START_BYTES)
        if tables := _open_binary(path, inner, start):
            for table in tables:
                table.version = version
            return tables
        if compressed := start.startswith(b"\x1f\x8b"):
            with gzip.open(path) as unpacked:
                start = unpacked.read(_START_BYTES)
        refuse_known_format(path, start)
        file = TextFile(version, compressed)
        for program in _TEXT_PROGRAMS:
            if tables := program.read(file):
                break
        else:
            tables = [TextTable(file)]
        file.forget_head()
        return tables


def _open_binary(path: str, inner: str, start: bytes) -> Sequence[Table]:
    if any(start.startswith(_HDF5, offset) for offset in _HDF5_OFFSETS):
        from mpimap.io.readers.hdf5 import open_hdf5

        return open_hdf5(path, inner)
    if start.startswith(b"PK\x03\x04"):
        return [open_npz(path, inner)]
    if inner:
        raise InputError(f"{path}:{inner}: only HDF5 and .npz files have paths inside them")
    if start.startswith(b"\x93NUMPY"):
        return [open_npy(path)]
    if start.startswith(b"PAR1\x15"):
        from mpimap.io.readers.parquet import ParquetTable

        return [ParquetTable(path)]
    return []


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

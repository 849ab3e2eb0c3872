"""The model file, and the checks that make its contents safe for compiled kernels."""

from mpimap.io.atomic import PathLike
from mpimap.io.records import read_record, write_record
from mpimap.io.stored import Stored

VERSION = 1


def write_model(path: PathLike, stored: Stored) -> None:
    write_record(path, "model", VERSION, stored)


def read_model(path: PathLike) -> Stored:
    return read_record(path, "model", VERSION, Stored)

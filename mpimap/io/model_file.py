"""The model file. Its layout follows the fields of `Stored`, so a change is a new version."""

from dataclasses import dataclass
from typing import Any

from mpimap.io.atomic import PathLike
from mpimap.io.records import read_record, write_record
from mpimap.model.model import Model

VERSION = 1


@dataclass(frozen=True)
class Stored:
    joint: Model
    report: dict[str, Any]


def write_model(path: PathLike, stored: Stored) -> None:
    write_record(path, "model", VERSION, stored)


def read_model(path: PathLike) -> Stored:
    return read_record(path, "model", VERSION, Stored)

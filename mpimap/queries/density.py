"""A fitted density, and the questions that it answers."""

from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.io.atomic import PathLike
from mpimap.model.model import Model


class Density:
    def __init__(self, model: Model, report: dict[str, Any]) -> None:
        self.model, self.report = model, report

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.model.base.columns)

    def logpdf(self, rows: Any) -> Floats:
        return self.model.logpdf(np.asarray(rows))

    def pdf(self, rows: Any) -> Floats:
        return np.exp(self.logpdf(rows))

    def save(self, path: PathLike) -> None:
        from mpimap.io.model_file import Stored, write_model  # h5py is slow to import

        write_model(path, Stored(self.model, self.report))


def load(path: PathLike) -> Density:
    from mpimap.io.model_file import read_model

    stored = read_model(path)
    return Density(stored.joint, stored.report)

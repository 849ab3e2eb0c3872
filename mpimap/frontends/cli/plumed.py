"""PLUMED's grid file, as its sum_hills writes it and its EXTERNAL bias reads it."""

import math
import re
from typing import TextIO

import numpy as np

from mpimap.arrays import Floats
from mpimap.frontends.outputs import distinct
from mpimap.frontends.surface import Surface
from mpimap.queries.density import Density

# PLUMED compares the ends of a periodic grid with those of its variable as text.
_NAMED_ENDS = {math.pi: "pi", -math.pi: "-pi", 2 * math.pi: "2pi"}


def _field(name: str) -> str:
    """Blanks would split a field, braces join several, and # begin a comment."""
    return re.sub(r"[^\w.@-]", "_", name) or "_"


def _end(value: float) -> str:
    return _NAMED_ENDS.get(value) or repr(value).removesuffix(".0")


def _slopes(surface: Surface, density: Density, kt: float | None) -> Floats:
    """(axes, nodes): of the density or, given a kT, of the free energy."""
    return density.gradient(surface.points).T * (surface.values.ravel() if kt is None else -kt)


def write_plumed(
    stream: TextIO, surface: Surface, name: str, density: Density, kt: float | None
) -> None:
    count, d = len(surface.values), len(surface.axes)
    variables = distinct(_field(axis.name) for axis in surface.axes)
    fields = [*variables, _field(name), *(f"der_{variable}" for variable in variables)]
    columns = [*surface.points.T, surface.values, *_slopes(surface, density, kt)]
    if surface.band:
        fields += ["lower", "upper"]
        columns += surface.band
    print("#! FIELDS", *distinct(fields), file=stream)
    for variable, axis in zip(variables, surface.axes, strict=True):
        # nbins counts the nodes, whether or not the axis is periodic.
        facts = {"min": _end(axis.low), "max": _end(axis.high), "nbins": count}
        for key, value in (facts | {"periodic": str(axis.periodic).lower()}).items():
            print(f"#! SET {key}_{variable} {value}", file=stream)
    # The first variable runs fastest, and an empty line ends each of its runs.
    table = np.stack([column.reshape(surface.values.shape).T for column in columns], axis=-1)
    for run in table.reshape(-1, count, len(columns)):
        stream.writelines(" ".join(map(repr, row)) + "\n" for row in run.tolist())
        stream.write("\n" * (d > 1))

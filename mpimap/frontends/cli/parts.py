"""From `--given` and `--columns` to a conditional or a marginal."""

import math
from argparse import Namespace
from collections.abc import Sequence

from mpimap.errors import InputError
from mpimap.frontends.cli.inputs import axis_of, columns_of, intervals, number
from mpimap.io.source import Bounds
from mpimap.queries.density import Density


def conditioned(density: Density, options: Namespace) -> Density:
    given: dict[int | str, float] = {}
    for text in options.given:
        name, _, digits = text.rpartition("=")
        try:
            value = number(digits)
        except ValueError:
            value = math.nan
        if not name or not math.isfinite(value):
            raise InputError(f"--given {text}: write it as a=1.5, once for each column")
        if (axis := axis_of(density.columns, name, "--given")) in given:
            raise InputError(f"--given names {density.columns[axis]!r} twice")
        given[axis] = value
    return density.conditional(given) if given else density


def part_of(density: Density, options: Namespace) -> Density:
    """Numbers count the model's columns, whichever of them are given."""
    rest = conditioned(density, options)
    if (keys := columns_of(options)) is None:
        return rest
    names = [density.columns[axis_of(density.columns, key, "--columns")] for key in keys]
    for name in names:
        if names.count(name) > 1 or name not in rest.columns:
            raise InputError(f"--columns names {name!r}, which is named twice or is given")
    return rest.marginal(names)


def named_intervals(
    texts: Sequence[str], model: Density, part: Density, option: str
) -> dict[str, Bounds]:
    """Intervals for the columns of a part of the model."""
    for axis in intervals([text for text in texts if "=" in text], model.columns, option):
        if model.columns[axis] not in part.columns:
            raise InputError(f"{option}: column {model.columns[axis]!r} is given or left out")
    found = intervals(texts, model.columns, option)
    return {model.columns[axis]: sides for axis, sides in found.items()}

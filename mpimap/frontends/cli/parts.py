"""From `--given` and `--columns` to a conditional or a marginal, and from `--box` to a box."""

import math
import re
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mpimap.errors import InputError
from mpimap.frontends.cli.inputs import axis_of, columns_of, intervals, number
from mpimap.io.readers import find_column
from mpimap.io.readers.labels import Coder
from mpimap.io.readers.table import listing
from mpimap.io.source import Bounds, Category
from mpimap.queries.density import Density


def _category_in(text: str, model: Density) -> tuple[str, str] | None:
    """The category that a text such as a=b names, and the rest. Both may hold an equals sign."""
    for sign in re.finditer("=", text):
        with suppress(InputError):
            name = model.columns[find_column(model.columns, text[: sign.start()])]
            if name in model.categories:
                return name, text[sign.end() :]
    return None


def _labels(text: str, name: str, model: Density, option: str, several: bool) -> list[Category]:
    """One label, or else `several` between commas, or those in a range of numbers."""
    levels = model.categories[name]
    place, parts = Coder(levels).place, text.split(",") if several else [text]
    if place(text) < len(levels):
        parts = [text]
    elif several and ":" in text and not any(isinstance(level, str) for level in levels):
        low, high = intervals([text], [name], option)[0]
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        parts = [str(level) for level in levels if low <= float(level) <= high] or [text]
    for part in parts:
        if not place(part) < len(levels):
            known = listing(list(map(str, levels)))
            raise InputError(f"{option}: column {name!r} has no label {part!r}; it has {known}")
    return [levels[int(place(part))] for part in parts]


def _given(text: str, density: Density) -> tuple[str, Category]:
    if found := _category_in(text, density):
        return found[0], _labels(found[1], found[0], density, "--given", several=False)[0]
    key, _, digits = text.rpartition("=")
    name = key and density.columns[axis_of(density.columns, key, "--given")]
    with suppress(ValueError):
        if name and math.isfinite(value := number(digits)):
            return name, value
    raise InputError(f"--given {text}: write it as a=1.5, once for each column")


def conditioned(density: Density, options: Namespace) -> Density:
    given: dict[str, Any] = {}
    for name, value in (_given(text, density) for text in options.given):
        if name in given:
            raise InputError(f"--given names {name!r} twice")
        given[name] = value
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
    for name, _ in filter(None, (_category_in(text, model) for text in texts)):
        raise InputError(f"{option}: column {name!r} is a category, which has no range")
    for axis in intervals([text for text in texts if "=" in text], model.columns, option):
        if model.columns[axis] not in part.columns:
            raise InputError(f"{option}: column {model.columns[axis]!r} is given or left out")
    found = intervals(texts, model.columns, option, model.categories)
    return {model.columns[axis]: sides for axis, sides in found.items()}


def _closed(text: str, model: Density, option: str) -> str:
    """A value that has a mass of its own, as the interval that holds only it."""
    key, _, digits = text.rpartition("=")
    name = key and model.columns[axis_of(model.columns, key, option)]
    with suppress(ValueError):
        value = number(digits)
        if model.kinds.get(name) == "integer" or value in model.atoms.get(name, ()):
            return f"{text}:{digits}"
    return text


def box_of(
    texts: Sequence[str], model: Density, part: Density, option: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its lower and upper side. The labels that are given for one column add up."""
    labels: dict[str, list[Category]] = {}
    for name, rest in filter(None, (_category_in(text, model) for text in texts)):
        if name not in part.columns:
            raise InputError(f"{option}: column {name!r} is given or left out")
        found = _labels(rest, name, model, option, several=True)
        labels[name] = list(dict.fromkeys([*labels.get(name, []), *found]))
    others = [_closed(text, model, option) for text in texts if not _category_in(text, model)]
    sides = named_intervals(others, model, part, option)
    kept = [name for name in part.columns if name in sides]
    lower, upper = ({name: sides[name][end] for name in kept} for end in (0, 1))
    return lower | labels, upper | labels

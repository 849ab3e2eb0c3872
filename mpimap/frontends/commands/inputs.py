"""From the command line's options to a source, a domain and settings."""

import math
from argparse import Namespace
from dataclasses import fields

from mpimap.errors import InputError
from mpimap.fitting.domain import Domain
from mpimap.io.readers import FileSource, find_column, open_files
from mpimap.io.source import Bounds
from mpimap.settings import Settings

_NAMED_NUMBERS = {"pi": math.pi, "-pi": -math.pi, "2pi": 2 * math.pi}


def settings_of(options: Namespace) -> Settings:
    return Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})


def source_of(options: Namespace) -> FileSource:
    return open_files(
        options.data,
        columns=options.columns and options.columns.split(","),
        weights=options.weights,
        log_weights=options.log_weights,
        kt=options.kt,
        burn_in=options.burn_in,
    )


def _interval(text: str, option: str) -> Bounds:
    try:
        sides = [side.strip().lower() for side in text.split(":")]
        low, high = (_NAMED_NUMBERS.get(side) or float(side) if side else None for side in sides)
    except ValueError:
        raise InputError(f"--bounds {option}: write it as a=0:1, a=0: or 0:1") from None
    return low, high


def domain_of(options: Namespace, source: FileSource) -> Domain:
    bounds: dict[int, Bounds] = {}
    # A column's own bounds win over those for every column, in whichever order they come.
    for option in sorted(options.bounds, key=lambda option: "=" in option):
        name, _, text = option.rpartition("=")
        axes = [find_column(source.names, name)] if name else range(len(source.names))
        bounds |= dict.fromkeys(axes, _interval(text, option))
    names = [name for option in options.periodic for name in option.split(",")]
    return Domain.of(source, bounds, [find_column(source.names, name) for name in names])

"""From the command line's options to a source, a domain and settings."""

import math
import re
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import fields
from itertools import compress
from typing import Any

from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.errors import InputError
from mpimap.io.readers import FileSource, find_column, open_files
from mpimap.io.source import Bounds
from mpimap.settings import Settings

_NAMED_NUMBERS = {"pi": math.pi, "-pi": -math.pi, "2pi": 2 * math.pi}


def settings_of(options: Namespace) -> Settings:
    return Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})


def kt_of(options: Namespace) -> float:
    """Refuses a kT that nothing uses, since the option that goes with it was surely meant."""
    uses = [name for name in ("log_weights", "free_energy") if name in options]
    if options.kt and not any(getattr(options, name) for name in uses):
        needed = " or ".join("--" + name.replace("_", "-") for name in uses)
        raise InputError(f"--kt has no effect without {needed}")
    return options.kt or 1.0


def names_in(text: str) -> list[str]:
    """A comma in square brackets belongs to a name, such as beta[0,1]."""
    return re.split(r",(?![^\[\]]*\])", text)


def columns_of(options: Namespace) -> list[str] | None:
    return None if options.columns is None else names_in(options.columns)


def source_of(options: Namespace, pool: Pool) -> FileSource:
    """The rows to fit. Collective."""
    return open_data(options, columns_of(options), pool, kinds=options.kind)


def open_data(
    options: Namespace, columns: Sequence[str] | None, pool: Pool | None = None, **more: Any
) -> FileSource:
    """Without a pool, constants and counters stay: points to score may lie along a line."""
    return open_files(
        options.data,
        columns=columns,
        weights=options.weights,
        log_weights=options.log_weights,
        kt=kt_of(options),
        burn_in=options.burn_in,
        keep_idle=pool is None,
        pool=pool,
        **more,
    )


def number(text: str) -> float:
    return _NAMED_NUMBERS.get(text.strip().lower()) or float(text)


def axis_of(names: Sequence[str], key: str, option: str) -> int:
    try:
        return find_column(names, key)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def intervals(
    texts: Sequence[str], names: Sequence[str], option: str, labelled: Collection[str] = ()
) -> dict[int, Bounds]:
    """The intervals by axis that texts such as a=0:1, a=0: and 0:1 give.

    The last is for every column that is not `labelled`.
    """
    numeric = [axis for axis, name in enumerate(names) if name not in labelled]
    result: dict[int, Bounds] = {}
    # A column's own interval wins over that for every column, in whichever order they come.
    for text in sorted(texts, key=lambda text: "=" in text):
        name, _, sides = text.rpartition("=")
        try:
            low, high = (number(side) if side.strip() else None for side in sides.split(":"))
        except ValueError:
            raise InputError(f"{option} {text}: write it as a=0:1, a=0: or 0:1") from None
        axes = [axis_of(names, name, option)] if name else numeric
        result |= dict.fromkeys(axes, (low, high))
    return result


def domain_of(options: Namespace, source: FileSource) -> Domain:
    keys = [key for option in options.periodic for key in names_in(option)]
    periodic = [axis_of(source.names, key, "--periodic") for key in keys]
    labelled = list(compress(source.names, source.categories))
    bounds = intervals(options.bounds, source.names, "--bounds", labelled)
    return Domain.of(source, bounds, periodic, source.kinds)

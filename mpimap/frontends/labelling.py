"""Sources and axes hold a category as its place among the levels. A density speaks in labels."""

from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.io.readers.labels import Coder, Levels
from mpimap.queries.density import Density

_UNSEEN = "(a label that the fit never saw)"


def levels_of(density: Density, names: Sequence[str] | None = None) -> dict[int, Levels]:
    """By place among some of a density's columns, or all."""
    levels = map(density.categories.get, names or density.columns)
    return {place: tuple(own) for place, own in enumerate(levels) if own}


def labelled(rows: Floats, categories: Sequence[Levels | None]) -> Floats:
    """From places to labels."""
    if not any(categories):
        return rows
    table = rows.astype(object)
    for k, levels in enumerate(categories):
        if levels:
            places = np.nan_to_num(rows[:, k], nan=-1).astype(int)
            table[:, k] = np.array([*levels, _UNSEEN, None], object)[places]
    return table


def draws_of(density: Density, count: int, rng: np.random.Generator) -> Floats:
    """With places for labels."""
    rows = density.sample(count, rng)
    for k, levels in levels_of(density).items():
        rows[:, k] = Coder(levels)(rows[:, k])
    return rows.astype(float, copy=False)


def whole_columns(density: Density) -> list[int]:
    return [k for k, name in enumerate(density.columns) if density.kinds[name] == "integer"]

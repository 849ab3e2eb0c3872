"""Between a category's labels, as users see them, and the numbers that stand for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.labels import Coder
from mpimap.measures.codings import Levels
from mpimap.measures.columns import Column

_SHOWN = 12


def _numbers(column: Column) -> Floats:
    assert isinstance(column.coding, Levels)
    return column.coding.numbers()


def to_numbers(column: Column, labels: Any) -> Floats:
    """An unseen label gets a number that no level has."""
    numbers = _numbers(column)
    try:
        places = Coder(column.categories or ())(np.asarray(labels, object))
    except TypeError as error:
        raise InputError(f"column {column.name!r} must hold labels: {error}") from error
    table = np.r_[numbers, 2 * np.abs(numbers).max() + 1, np.nan]
    return table[np.nan_to_num(places, nan=-1).astype(int)]


def seen_numbers(column: Column, labels: Sequence[Any]) -> Floats:
    """For a condition or a box, in which an unseen label is most likely a slip."""
    found = to_numbers(column, labels)
    for label in np.array(labels, object)[~np.isin(found, _numbers(column))]:
        names = [*map(repr, column.categories or ())]
        listed = ", ".join(names[:_SHOWN]) + ", ..." * (len(names) > _SHOWN)
        raise InputError(f"column {column.name!r} has no level {label!r}; its levels are {listed}")
    return found


def labelled(columns: Sequence[Column], rows: Floats) -> Floats:
    """Rows with the labels in place of their numbers. They are objects if any label is a text."""
    texts = any(isinstance(name, str) for column in columns for name in column.categories or ())
    result = rows.astype(object) if texts else rows
    for place, column in enumerate(columns):
        if column.categories:
            names = np.array(column.categories, result.dtype)
            result[:, place] = names[np.searchsorted(_numbers(column), rows[:, place])]
    return result

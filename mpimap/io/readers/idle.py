"""Columns of numbers that hold no samples: constants, and those that describe the rows."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.io.readers.table import Column

# What pandas and R call an index, also once it has been read back and saved again.
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|rownames|__index_level_\d+__")
_DATE = re.compile(r"date|datetime|timestamp", re.IGNORECASE)


def named_column(name: str) -> Column:
    """A column of numbers, with what its name tells."""
    role = "row index" if _INDEX.fullmatch(name) else "date" if _DATE.fullmatch(name) else None
    return Column(name, role, may_count=name.lower() == "id")


def find_idle(columns: Sequence[Column], rows: Iterable[Floats], pool: Pool) -> dict[str, str]:
    """The columns that are empty, constant or number the rows, and which. Collective.

    Reading stops as soon as this rank's `rows` clear every column, so only a column that is idle,
    or nearly so, costs a whole pass.
    """
    low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
    counts = np.array([column.may_count for column in columns])
    for values in rows:
        pool.pulse()
        for k in np.flatnonzero(low >= high) if len(values) else ():
            low[k] = np.fmin.reduce(values[:, k], initial=low[k])
            high[k] = np.fmax.reduce(values[:, k], initial=high[k])
        counts[counts] = [_are_distinct_and_whole(values[:, k]) for k in np.flatnonzero(counts)]
        if not np.any(counts | (low >= high)):
            break
    lows, highs, verdicts = zip(*pool.gather((low, high, counts)), strict=True)
    low, high, counts = np.min(lows, 0), np.max(highs, 0), np.all(verdicts, 0)
    return {
        column.name: "empty"
        if low[k] > high[k]
        else "row index"
        if low[k] < high[k]
        else "constant"
        for k, column in enumerate(columns)
        if low[k] >= high[k] or counts[k]
    }


def _are_distinct_and_whole(values: Floats) -> bool:
    ordered = np.sort(values[~np.isnan(values)])
    return bool(np.all(ordered == np.rint(ordered)) and np.all(ordered[1:] > ordered[:-1]))

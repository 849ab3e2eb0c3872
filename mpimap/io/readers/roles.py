"""Columns of numbers that describe the rows rather than hold samples."""

import re
from collections.abc import Sequence

# What pandas and R call an index, also once it has been read back and saved again.
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|rownames|__index_level_\d+__")
_ROLES = {"id": "identifier", "date": "date", "datetime": "date", "timestamp": "date"}
# Fewer rows could count up by chance.
_SURE_COUNT = 10


def role_of(name: str) -> str | None:
    """Why a column of this name is left out by default, if it is."""
    return "row index" if _INDEX_NAME.fullmatch(name) else _ROLES.get(name.casefold())


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    return any(all(cell == str(n) for n, cell in enumerate(cells, first)) for first in (0, 1))


def is_row_index(cells: Sequence[str]) -> bool:
    return len(cells) >= _SURE_COUNT and counts_rows(cells)

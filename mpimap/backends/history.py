"""The results of a computation's maps, by which a later run takes it up where it stopped.

No choice depends on the number of ranks, so every run makes the same maps in the same order.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from mpimap.backends.memo import Memo


@dataclass(frozen=True)
class MapRecord:
    purpose: str
    results: dict[int, Any]  # by the task's number


class History:
    """All ranks must start from the same records. It keeps copies, as callers may alter results."""

    def __init__(self, memo: Memo[list[MapRecord]]) -> None:
        self._memo, self._place = memo, -1

    def recall(self, purpose: str) -> dict[int, Any]:
        """Go on to the next map, and give the results that it has already."""
        self._place += 1
        records = self._memo.value
        if self._place >= len(records) or records[self._place].purpose != purpose:
            # Rounding may have tipped a close choice, and then the later records are of no use.
            records[self._place :] = [MapRecord(purpose, {})]
        return deepcopy(records[self._place].results)

    def add(self, number: int, result: Any) -> None:
        self._memo.value[self._place].results[number] = deepcopy(result)
        self._memo.keep(self._memo.value)

"""Work that outlives a run: what an earlier run had done, and where this one puts its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

Kept = TypeVar("Kept")


@dataclass
class Memo(Generic[Kept]):
    """One entry of a checkpoint. Only what rank 0 keeps is saved."""

    value: Kept
    changed: Callable[[Kept], None] = lambda _: None

    def keep(self, value: Kept) -> None:
        self.value = value
        self.changed(value)

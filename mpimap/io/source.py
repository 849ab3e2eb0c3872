"""What a fit needs from its rows, wherever they are kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from mpimap.arrays import Floats
from mpimap.measures.codings import Category

PLACE_BITS = 44  # a position is its file's number, then this many bits for the place in that file

Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. Row i has the position `first + i`.

    Positions are unique, increase in reading order, may have gaps, and do not depend on the
    number of ranks. So a choice made by position is the same on any number of ranks. A file is
    also cut into the same chunks on any number of them, which resuming a pass relies on.
    """

    values: Floats  # (rows, columns), float64, C order
    weights: Floats | None
    first: int


class Source(Protocol):
    """Rows that can be read any number of times, a share on each rank.

    Values pass through unchecked: bounds and signs of weights are the fit's to refuse. An empty
    cell is NaN.
    """

    names: tuple[str, ...]
    bounds: tuple[Bounds, ...]  # as the files declare them
    periodic: tuple[bool, ...]
    labels: tuple[str | None, ...]  # in LaTeX, without dollar signs, where the files give them
    categories: tuple[tuple[Category, ...] | None, ...]  # where there are any, values index them
    weight_name: str | None
    weights_are_logs: bool  # natural logarithms, already divided by kT
    label: str  # names the input in messages

    def chunks(self, rank: int = 0, size: int = 1) -> Iterator[Chunk]:
        """This rank's share. Over all ranks, each row comes once."""

    def locate(self, position: int) -> str:
        """Where a row is, such as "data.csv, line 12". Only errors ask, so it may be slow."""

    def fingerprint(self) -> str:
        """A quick digest that changes when the rows or their selection do."""

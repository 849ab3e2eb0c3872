"""Pickled items as MPI messages. MPI counts in 32 bits, so the unit is a block, not a byte."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpimap.arrays import Ints

BLOCK_BYTES = 128


@dataclass(frozen=True)
class Parcel:
    blocks: Any  # (count, BLOCK_BYTES) bytes; pickle ignores what follows an item's end
    block: Any  # the MPI type of one

    @classmethod
    def empty(cls, count: int, block: Any) -> "Parcel":
        return cls(np.zeros((count, BLOCK_BYTES), np.uint8), block)

    @classmethod
    def of(cls, item: Any, block: Any) -> "Parcel":
        packed = np.frombuffer(pickle.dumps(item, pickle.HIGHEST_PROTOCOL), np.uint8)
        parcel = cls.empty(-(-len(packed) // BLOCK_BYTES), block)
        parcel.blocks.ravel()[: len(packed)] = packed
        return parcel

    @property
    def count(self) -> int:
        return len(self.blocks)

    @property
    def message(self) -> tuple[Any, int, Any]:
        return self.blocks, self.count, self.block

    def item(self) -> Any:
        return pickle.loads(self.blocks.data)

    def items(self, counts: Ints) -> list[Any]:
        """Of a parcel that holds several, each in so many blocks."""
        return [pickle.loads(part.data) for part in np.split(self.blocks, np.cumsum(counts)[:-1])]

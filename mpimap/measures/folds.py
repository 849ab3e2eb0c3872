"""Weighted rows in folds, on which a base is fitted and validated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Flags, Floats, Ints

FOLDS = 5
FEWEST_ROWS = 5

# From points to the share of all weight that lies in places as unlikely as each.
Rarity = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Folded:
    """In a random order, so that any run of rows is a fair batch."""

    points: Floats  # (dimension, count)
    weights: Floats  # they sum to Kish's effective number of rows
    folds: Ints  # each row's, from 0 to FOLDS − 1
    redundancy: float  # how many neighbouring rows of a chain tell as much as one independent row

    @property
    def size(self) -> float:
        """The number of independent rows that these are worth."""
        return max(float(self.weights.sum()) / self.redundancy, FEWEST_ROWS)

    def where(self, kept: Flags) -> "Folded":
        points = self.points.compress(kept, 1)
        return Folded(points, self.weights[kept], self.folds[kept], self.redundancy)


@dataclass(frozen=True)
class Piece:
    """Some rows of a pass over all of them."""

    positions: Ints
    points: Floats  # (dimension, count)
    weights: Floats
    folds: Ints
    uniforms: Floats  # a random number in (0, 1) for each row, the same on any rank

    def _arrays(self) -> tuple[Floats, ...]:
        return self.positions, self.points, self.weights, self.folds, self.uniforms

    def where(self, kept: Flags) -> "Piece":
        return Piece(*(array.compress(kept, -1) for array in self._arrays()))

    @classmethod
    def joined(cls, pieces: "list[Piece]") -> "Piece":
        """In the order of the positions, which does not depend on the number of ranks."""
        parts = zip(*(piece._arrays() for piece in pieces), strict=True)
        arrays = [np.concatenate(part, -1) for part in parts]
        order = np.argsort(arrays[0])
        return cls(*(array.take(order, -1) for array in arrays))


def thinned(shares: Floats, rarities: Floats, rows: int, uniforms: Floats) -> tuple[Flags, Floats]:
    """Which rows to keep so that about `rows` of them tell of each degree of rarity, and their
    new shares of the weight."""
    least = rarities / rows
    kept = uniforms * least < shares
    return kept, np.maximum(shares[kept], least[kept])


def floored(logs: Floats) -> Floats:
    """Log densities for a score, which a wild row would otherwise decide by itself."""
    return np.maximum(logs, np.median(logs) - 50)

"""Moments of all rows by blocks of neighbours, which show what a chain of any length is worth."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import kernel

_MOST_BLOCKS = 4096


@kernel
def _moments(rows: Floats, weights: Floats, edges: Ints) -> tuple[Floats, Floats, Floats]:
    count, d = len(edges) - 1, rows.shape[1]
    totals, means, squares = np.zeros(count), np.zeros((count, d)), np.zeros((count, d))
    for block in range(count):
        own, w = rows[edges[block] : edges[block + 1]], weights[edges[block] : edges[block + 1]]
        total = totals[block] = max(w.sum(), 1e-300)
        for axis in range(d):
            origin, first, second = own[0, axis], 0.0, 0.0  # so that an offset cancels nothing
            for i in range(len(w)):
                step = own[i, axis] - origin
                first += w[i] * step
                second += w[i] * step * step
            means[block, axis] = origin + first / total
            squares[block, axis] = second - first / total * first
    return totals, means, squares


@dataclass(frozen=True)
class Blocks:
    """A block holds the rows whose positions agree but for their last `shift` bits.

    The shift is the least that leaves few enough blocks, so it is the same on any ranks.
    """

    shift: int
    starts: Ints  # a position in each block
    totals: Floats  # of the weights
    means: Floats  # (blocks, dimension)
    squares: Floats  # the weighted sums of squares about those means

    @classmethod
    def of(cls, points: Floats, weights: Floats, positions: Ints, shift: int) -> "Blocks":
        while True:
            starts = np.arange(positions[0] >> shift, (positions[-1] >> shift) + 2) << shift
            edges = np.unique(np.searchsorted(positions, starts))
            if len(edges) - 1 <= _MOST_BLOCKS:
                rows, weights = (
                    np.ascontiguousarray(points.T),
                    np.require(weights, None, ["C", "W"]),
                )
                return cls(shift, positions[edges[:-1]], *_moments(rows, weights, edges))
            shift += 1

    @classmethod
    def none(cls, dimension: int) -> "Blocks":
        return cls(0, np.empty(0, np.int64), np.empty(0), *np.empty((2, 0, dimension)))

    def scaled(self, factor: float) -> "Blocks":
        """With every weight multiplied by the factor."""
        with np.errstate(invalid="ignore"):
            squares = self.squares * factor
        return Blocks(self.shift, self.starts, self.totals * factor, self.means, squares)


@np.errstate(over="ignore", invalid="ignore")  # the squares of values near the limit
def joined(parts: list[Blocks]) -> Blocks:
    """The blocks of all the parts' rows together."""
    starts = np.concatenate([part.starts for part in parts])
    if not len(starts):
        return parts[0]
    order, shift = np.argsort(starts, kind="stable"), max(part.shift for part in parts)
    starts = starts[order]
    while (first := np.diff(starts >> shift, prepend=-1) > 0).sum() > _MOST_BLOCKS:
        shift += 1
    edges, block = np.flatnonzero(first), np.cumsum(first) - 1
    weights = np.concatenate([part.totals for part in parts])[order, None].clip(1e-300)
    means = np.concatenate([part.means for part in parts])[order]
    squares = np.concatenate([part.squares for part in parts])[order]
    totals = np.add.reduceat(weights, edges)
    centres = np.add.reduceat(weights / totals[block] * means, edges)
    squares = np.add.reduceat(squares + weights * (means - centres[block]) ** 2, edges)
    return Blocks(shift, starts[edges], totals[:, 0], centres, squares)

"""Coordinates for the sum of several grids' spaces, orthonormal under the prior.

In them a sum of solutions on different grids has one set of coefficients, whatever the grids
share, and its squared norm is the prior's strength times a sum of squares.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.grids.levels import Level, active_axes, below, maximal
from mpimap.grids.prior import Prior, axis_size
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import apply_axes, apply_axes_transposed

EVERY_NODE = slice(None)


class SparseBasis:
    """Coefficient 0 is a spare that stays zero. It stands for every function outside the sum,
    and for the constant, which no density depends on."""

    def __init__(self, levels: Sequence[Level], prior: Prior) -> None:
        self.levels = maximal(levels)
        self.prior = prior
        self.size = 1
        self._increments: dict[Level, Ints] = {}
        self._indices: dict[Level, Ints] = {}
        for level in self.levels:
            for part in below(level):
                if any(part) and part not in self._increments:
                    count = math.prod(s.stop - s.start for s in self._block(part, level))
                    self._increments[part] = np.arange(self.size, self.size + count)
                    self.size += count

    def _block(self, part: Level, level: Level) -> tuple[slice, ...]:
        ends = self.prior.ends
        return tuple(
            slice(axis_size(part[axis] - 1, ends[axis]), axis_size(part[axis], ends[axis]))
            for axis in active_axes(level)
        )

    def indices(self, level: Level) -> Ints:
        """The coefficient of each of a grid's own basis functions."""
        if level not in self._indices:
            shape = [axis_size(level[axis], self.prior.ends[axis]) for axis in active_axes(level)]
            table = np.zeros(shape, np.intp)
            for part in below(level):
                if part in self._increments:
                    view = table[self._block(part, level)]
                    view[...] = self._increments[part].reshape(view.shape)
            self._indices[level] = table.ravel()
        return self._indices[level]

    def from_values(self, level: Level, values: Floats) -> Floats:
        """The coefficients of a function given at one grid's nodes."""
        coefficients = np.zeros(self.size)
        duals = [basis.dual for basis in self.prior.bases(level)]
        coefficients[self.indices(level)] = apply_axes_transposed(duals, values)
        coefficients[0] = 0
        return coefficients

    def from_sum(self, grids: Grids, values: Floats) -> Floats:
        parts = zip(grids.levels, grids.split(values), strict=True)
        return sum((self.from_values(*part) for part in parts), np.zeros(self.size))


class Synthesis:
    """The linear map from coefficients to values on grids that together cover the sum.

    `rows` keeps only some nodes of the first axis: a rank's slab of a single grid.
    """

    def __init__(self, basis: SparseBasis, grids: Grids, rows: slice = EVERY_NODE) -> None:
        self.size = basis.size
        self._parts = []
        taken = np.zeros(basis.size, bool)
        end = 0
        for level in grids.levels:
            indices = basis.indices(level)
            owned = np.where(taken[indices], 0, indices)  # a shared function goes on one grid
            taken[indices] = True
            first, *rest = (axis.values for axis in basis.prior.bases(level))
            matrices = [first[rows], *rest]
            start, end = end, end + math.prod(len(matrix) for matrix in matrices)
            self._parts.append((owned, matrices, slice(start, end)))

    def values(self, coefficients: Floats) -> Floats:
        return np.concatenate(
            [apply_axes(matrices, coefficients[owned]) for owned, matrices, _ in self._parts]
        )

    def tested(self, loads: Floats) -> Floats:
        """The transpose: from integrals against hats to integrals against the basis."""
        result = np.zeros(self.size)
        for owned, matrices, nodes in self._parts:
            result[owned] = apply_axes_transposed(matrices, loads[nodes])
        result[0] = 0
        return result

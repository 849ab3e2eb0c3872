"""Coordinates for the sum of several grids' spaces, orthonormal under the prior.

In them a sum of solutions on different grids has one set of coefficients, whatever the grids
share, and its squared norm is the prior's strength times a sum of squares.
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.grids.basis import Basis
from mpimap.grids.levels import Level, active_axes, below, maximal
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import apply_axes, apply_axes_transposed, outer

EVERY_NODE = slice(None)


@lru_cache(maxsize=256)
def _increments(basis: Basis, axes: tuple[tuple[int, str], ...]) -> tuple[Ints, Ints, Ints]:
    """A grid's basis, split by the coarsest level that holds each function.

    Returns each increment's size, and for each function its increment and its place in that.
    Increments are in the order of `levels.below`.
    """
    sizes, increments, places = np.ones(1, np.intp), np.zeros(1, np.intp), np.zeros(1, np.intp)
    for level, end in axes:
        counts = np.diff([basis.dimension(entry, end) for entry in range(-1, level + 1)])
        entries = np.repeat(np.arange(level + 1), counts)
        offsets = np.arange(len(entries)) - (np.cumsum(counts) - counts)[entries]
        sizes = np.outer(sizes, counts).ravel()
        increments = np.add.outer(increments * (level + 1), entries).ravel()
        places = (np.outer(places, counts[entries]) + offsets).ravel()
    return sizes, increments, places


class SparseBasis:
    """Coefficient 0 is a spare that stays zero. It stands for every function outside the sum,
    and for the constant, which no density depends on."""

    def __init__(self, levels: Sequence[Level], prior: Prior) -> None:
        self.levels = maximal(levels)
        self.prior = prior
        self.size = 1
        self._starts: dict[Level, int] = {}
        self._indices: dict[Level, Ints] = {}
        for level in self.levels:
            for part, count in zip(below(level), self._layout(level)[0].tolist(), strict=True):
                if part not in self._starts and any(part):
                    self._starts[part] = self.size
                    self.size += count

    def _layout(self, level: Level) -> tuple[Ints, Ints, Ints]:
        return _increments(
            self.prior.basis,
            tuple((level[axis], self.prior.ends[axis]) for axis in active_axes(level)),
        )

    def indices(self, level: Level) -> Ints:
        """The coefficient of each of a grid's own basis functions."""
        if level not in self._indices:
            _, increments, places = self._layout(level)
            starts = np.array([self._starts.get(part, 0) for part in below(level)])[increments]
            self._indices[level] = np.where(starts, starts + places, 0)
        return self._indices[level]

    @cached_property
    def masses(self) -> Floats:
        """About ∫ f² over the cube, for each basis function f."""
        masses = np.zeros(self.size)
        for level in self.levels:
            masses[self.indices(level)] = outer(
                [axis.masses for axis in self.prior.orthonormal(level)]
            )
        return masses

    def from_values(self, level: Level, values: Floats) -> Floats:
        """The coefficients of a function on one grid."""
        coefficients = np.zeros(self.size)
        duals = [basis.dual for basis in self.prior.orthonormal(level)]
        coefficients[self.indices(level)] = apply_axes_transposed(duals, values)
        coefficients[0] = 0
        return coefficients

    def from_sum(self, grids: Grids, values: Floats) -> Floats:
        return sum((self.from_values(*part) for part in grids.parts(values)), np.zeros(self.size))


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
            first, *rest = (axis.values for axis in basis.prior.orthonormal(level))
            matrices = [first[rows], *rest]
            start, end = end, end + math.prod(len(matrix) for matrix in matrices)
            self._parts.append((owned, matrices, slice(start, end)))

    def values(self, coefficients: Floats) -> Floats:
        return np.concatenate(
            [apply_axes(matrices, coefficients[owned]) for owned, matrices, _ in self._parts]
        )

    def tested(self, loads: Floats) -> Floats:
        """The transpose: from the grids' loads to integrals against the basis."""
        result = np.zeros(self.size)
        for owned, matrices, nodes in self._parts:
            result[owned] = apply_axes_transposed(matrices, loads[nodes])
        result[0] = 0
        return result

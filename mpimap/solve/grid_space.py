"""The space of one grid, in nodal values."""

import math
from functools import lru_cache

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.backends.solvers import Pattern, make_solver
from mpimap.grids.levels import Level, active_axes, node_shape
from mpimap.grids.prior import Prior, axis_size, axis_unknowns
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import multiplier, neighbours
from mpimap.quadrature.rule import Rule
from mpimap.solve.objective import Iterate


@lru_cache(maxsize=64)
def _layout(axes: tuple[tuple[int, str], ...]) -> tuple[Ints, Pattern, Ints]:
    """Each node's unknown (a spare last one if it has none), and the matrix over the unknowns."""
    sizes = [axis_size(*axis) for axis in axes]
    size = math.prod(sizes)
    # The longest axis varies slowest, which makes the band narrowest.
    order = np.argsort(sizes, kind="stable")
    strides = np.empty(len(axes), np.int64)
    strides[order] = np.cumprod([1, *np.take(sizes, order[:-1])])
    unknowns = np.zeros(1, np.int64)
    for axis, stride in zip(axes, strides, strict=True):
        along = axis_unknowns(*axis)
        unknowns = np.add.outer(unknowns, np.where(along < 0, size, along * stride)).ravel()
    unknowns = np.minimum(unknowns, size).astype(np.int32)
    rows, columns, places = neighbours(node_shape(tuple(entry for entry, _ in axes)))
    rows, columns = unknowns[rows], unknowns[columns]
    kept = (rows < size) & (columns < size)
    return unknowns, Pattern(size, rows[kept], columns[kept], len(axes)), places[kept]


class GridSystem:
    """Solves Galerkin systems on one grid, under its boundary conditions."""

    def __init__(self, level: Level, prior: Prior, solver: str, team: Pool) -> None:
        axes = tuple((level[axis], prior.ends[axis]) for axis in active_axes(level))
        self._unknowns, pattern, self._places = _layout(axes)
        self._size = pattern.size
        mass_like = len(axes) > 1 and 4 * prior.beta >= 2 ** max(level)
        self._solver = make_solver(solver, pattern, team, mass_like)

    def factor(self, stencil: Floats) -> None:
        self._solver.factor(stencil[self._places])

    def solve(self, load: Floats) -> Floats:
        """From integrals against every node's hat, to values at every node."""
        right_side = np.bincount(self._unknowns, load, self._size + 1)
        right_side[:-1] = self._solver.solve(right_side[:-1])
        right_side[-1] = 0
        return right_side[self._unknowns]


class GridSpace:
    def __init__(
        self, level: Level, load: Floats, prior: Prior, rule: Rule, solver: str, pool: Pool
    ) -> None:
        self.level, self.load, self.pool = level, load, pool
        self.grids = Grids([level])
        self._shape = node_shape(level)
        self._stencil = prior.stencil(level)
        self._prior = multiplier(self._shape, self._stencil)
        self._system = GridSystem(level, prior, solver, pool)
        self._has_constant = all(prior.ends[axis] != "zero" for axis in active_axes(level))
        self._prior_of_one = self.prior(np.ones(len(load)))
        self.rule = rule.share(self.pool.rank, self.pool.size)

    def _slab(self, values: Floats) -> Floats:
        return values.reshape(self._shape[0], -1)[self.rule.rows].reshape(-1)

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        return grids.collect([(self.level, coefficients)])

    def exponent(self, coefficients: Floats) -> Floats:
        return self.rule.evaluate(self.grids, self._slab(coefficients))

    def prior(self, coefficients: Floats) -> Floats:
        return self._prior(coefficients)

    def moments(self, masses: Floats) -> Floats:
        moments = np.zeros(len(self.load))
        self._slab(moments)[:] = self.rule.moments(self.grids, masses)
        return self.pool.sum(moments)

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        """H = B − m mᵀ with B = R + S sparse, by the Sherman–Morrison formula."""
        stencil = self.pool.sum(self.rule.stencil(self.level, at.masses))
        self._system.factor(self._stencil + stencil)
        step = self._system.solve(-gradient)
        if not self._has_constant:
            towards = self._system.solve(moments)
            return step + towards * (moments @ step) / (1 - moments @ towards)
        # B·1 = R·1 + m, so the denominator 1 − mᵀB⁻¹m is mᵀB⁻¹R·1, which does not cancel.
        # In the numerator, 1ᵀg = 1ᵀR c is used likewise.
        rest = self._system.solve(self._prior_of_one)
        numerator = rest @ gradient - self._prior_of_one @ at.coefficients
        return step + (1 - rest) * numerator / (moments @ rest)

    def duality_gap(self, gradient: Floats) -> float:
        """½ gᵀR⁻¹g."""
        self._system.factor(self._stencil)
        return float(gradient @ self._system.solve(gradient)) / 2

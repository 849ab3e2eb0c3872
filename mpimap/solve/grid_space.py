"""The space of one grid."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.backends.solvers import Pattern, make_solver
from mpimap.grids.basis import HATS, Basis
from mpimap.grids.levels import Level, active_axes
from mpimap.grids.prior import Prior
from mpimap.grids.reproducing import squared_dual_norm
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import outer
from mpimap.quadrature.rule import Rule
from mpimap.solve.conjugate_gradients import conjugate_gradients
from mpimap.solve.objective import Iterate

_FORCING = 0.01  # the most of the squared residual that an inexact step may leave


@dataclass(frozen=True)
class _Layout:
    """From a grid's coefficients and its stencil to unknowns and their matrix."""

    unknowns: Ints
    signs: Floats
    pattern: Pattern
    places: Ints  # of the pattern's entries in the stencil
    entry_signs: Floats | None  # None if all are 1


@lru_cache(maxsize=8)
def _layout(basis: Basis, axes: tuple[tuple[int, str], ...]) -> _Layout:
    sizes = [basis.dimension(*axis) for axis in axes]
    # The longest axis varies slowest, which makes the band narrowest.
    order = np.argsort(sizes, kind="stable")
    strides = np.empty(len(axes), np.int32)
    strides[order] = np.cumprod([1, *np.take(sizes, order[:-1])])
    unknowns = rows = columns = places = np.zeros(1, np.int32)
    signs = entry_signs = np.ones(1)
    mirrored = any(end == "zero" for _, end in axes)
    for (level, end), stride in zip(axes, strides, strict=True):
        along, sign = basis.unknowns(level, end)
        along, (row, column, place) = along.astype(np.int32) * stride, basis.neighbours(level)
        live = sign[row] * sign[column] != 0
        row, column, place = row[live], column[live], place[live]
        unknowns, signs = np.add.outer(unknowns, along).ravel(), outer([signs, sign])
        rows, columns = np.add.outer(rows, along[row]), np.add.outer(columns, along[column])
        places = np.add.outer(places * basis.products.length(level), place)
        entry_signs = outer([entry_signs, sign[row] * sign[column]]) if mirrored else entry_signs
    pattern = Pattern(math.prod(sizes), rows.ravel(), columns.ravel(), len(axes), basis.degree)
    return _Layout(unknowns, signs, pattern, places.ravel(), entry_signs if mirrored else None)


class GridSystem:
    """Solves Galerkin systems on one grid, under its boundary conditions."""

    def __init__(self, level: Level, prior: Prior, solver: str, team: Pool) -> None:
        axes = tuple((level[axis], prior.ends[axis]) for axis in active_axes(level))
        self._layout = _layout(prior.basis, axes)
        mass_like = len(axes) > 1 and 4 * prior.beta >= 2 ** max(level) and prior.basis == HATS
        self._solver = make_solver(solver, self._layout.pattern, team, mass_like)

    def factor(self, stencil: Floats) -> None:
        entries, signs = stencil.take(self._layout.places), self._layout.entry_signs
        self._solver.factor(entries if signs is None else entries * signs)

    def solve(self, load: Floats) -> Floats:
        """From integrals against every function of the grid, to all their coefficients."""
        unknowns, signs = self._layout.unknowns, self._layout.signs
        return self._solver.solve(np.bincount(unknowns, load * signs))[unknowns] * signs


class GridSpace:
    def __init__(
        self, level: Level, load: Floats, prior: Prior, rule: Rule, solver: str, pool: Pool
    ) -> None:
        self.level, self.load, self.pool = level, load, pool
        self.grids = Grids([level], prior.basis)
        self._shape = prior.basis.shape(level)
        self._system = GridSystem(level, prior, solver, pool)
        self._has_constant = all(prior.ends[axis] != "zero" for axis in active_axes(level))
        self.rule = rule.share(self.pool.rank, self.pool.size)
        self.set_prior(prior)

    def set_prior(self, prior: Prior) -> None:
        """Another strength, β or order. The linear solver keeps its analysis of the matrix."""
        self._prior, self._stencil = prior, prior.stencil(self.level)
        # Only M sees a constant, and the product with K would round to more than that.
        self._prior_of_one = replace(prior, beta=math.inf).times(
            self.level, np.ones(len(self.load))
        )

    def _slab(self, values: Floats) -> Floats:
        return values.reshape(self._shape[0], -1)[self.rule.rows].reshape(-1)

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        return grids.collect([(self.level, coefficients)])

    def exponent(self, coefficients: Floats) -> Floats:
        return self.rule.evaluate(self.grids, self._slab(coefficients))

    def prior(self, coefficients: Floats) -> Floats:
        return self._prior.times(self.level, coefficients)

    def moments(self, masses: Floats) -> Floats:
        moments = np.zeros(len(self.load))
        self._slab(moments)[:] = self.rule.moments(self.grids, masses)
        return self.pool.sum(moments)

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        """H = B − m mᵀ with B = R + S sparse, by the Sherman–Morrison formula."""
        stencil = self.rule.stencil(self.grids.basis, self.level, at.masses, self.pool)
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
        return squared_dual_norm(self._prior, self.level, gradient) / 2


class ThriftyGridSpace(GridSpace):
    """For a run of similar problems. An old factor preconditions the steps while it serves."""

    _factored = False

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        # About half as many iterations as cost one new factor, whose time grows with the band.
        most = math.prod(sorted(self._shape)[:-1]) // 12
        if self._factored and most > 2:
            second_moments = self.rule.second_moments(self.grids, at.masses)

            def hessian(vector: Floats) -> Floats:
                image = self.pool.sum(second_moments(vector))
                return image + self.prior(vector) - moments * (moments @ vector)

            step = np.zeros(len(gradient))
            if conjugate_gradients(hessian, self._system.solve, step, -gradient, _FORCING, most, 0):
                return step
        self._factored = False  # until the factor has succeeded
        step = super().newton_step(at, moments, gradient)
        self._factored = True
        return step

"""The space of one grid."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.backends.solvers import Pattern, Solver, make_solver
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
_URGENCY = 0.25
_ALWAYS_FACTORED = 6000  # unknowns; on a larger grid a solver may iterate instead

Axes = tuple[tuple[int, str], ...]  # the level and the boundary condition of each active axis
Solvers = dict[tuple[Axes, bool], Solver]


@dataclass(frozen=True)
class _Layout:
    """From a grid's coefficients and its stencil to unknowns and their matrix."""

    unknowns: Ints
    signs: Floats
    pattern: Pattern
    places: Ints  # of the pattern's entries in the stencil
    entry_signs: Floats | None  # None if all are 1


@lru_cache(maxsize=16)
def _layout(basis: Basis, axes: Axes) -> _Layout:
    unknowns = rows = columns = places = np.zeros(1, np.int32)
    signs = entry_signs = np.ones(1)
    mirrored, size = any(end == "zero" for _, end in axes), 1
    for level, end in axes:
        along, sign = basis.unknowns(level, end)
        along, (row, column, place) = along.astype(np.int32), basis.neighbours(level)
        live, count = sign[row] * sign[column] != 0, basis.dimension(level, end)
        row, column, place, size = row[live], column[live], place[live], size * count
        unknowns, signs = np.add.outer(unknowns * count, along).ravel(), outer([signs, sign])
        rows = np.add.outer(rows * count, along[row]).ravel()
        columns = np.add.outer(columns * count, along[column]).ravel()
        places = np.add.outer(places * basis.products.length(level), place).ravel()
        entry_signs = outer([entry_signs, sign[row] * sign[column]]) if mirrored else entry_signs
    pattern = Pattern(size, rows, columns, len(axes), basis.degree)
    return _Layout(unknowns, signs, pattern, places, entry_signs if mirrored else None)


class GridSystem:
    """Solves Galerkin systems on one grid, under its boundary conditions.

    Systems that are used one after another may share `solvers`. Grids that differ only in the
    order of their axes then share one analysis of the matrix.
    """

    def __init__(
        self, level: Level, prior: Prior, solver: str, team: Pool, solvers: Solvers | None = None
    ) -> None:
        basis, axes = prior.basis, [(level[axis], prior.ends[axis]) for axis in active_axes(level)]
        # The longest axis varies slowest, which makes the band narrowest.
        self._order = sorted(range(len(axes)), key=lambda k: -basis.dimension(*axes[k]))
        ordered = tuple(axes[k] for k in self._order)
        self._layout = layout = _layout(basis, ordered)
        self._stencil_shape = [basis.products.length(entry) for entry, _ in axes]
        shape = basis.shape(level)
        back = np.argsort(np.arange(math.prod(shape)).reshape(shape).transpose(self._order), None)
        self._unknowns, self._signs = layout.unknowns[back], layout.signs[back]
        large = basis == HATS and len(axes) > 1 and layout.pattern.size > _ALWAYS_FACTORED
        mass_like = large and 4 * prior.beta >= 2 ** max(level)
        self.may_iterate = mass_like or (large and len(axes) > 2)
        solvers = {} if solvers is None else solvers
        if (key := (ordered, mass_like)) not in solvers:
            solvers.clear()  # grids of one shape are solved in a row, so one solver is enough
            solvers[key] = make_solver(solver, layout.pattern, team, mass_like)
        self._solver = solvers[key]

    def factor(self, stencil: Floats) -> None:
        ordered = stencil.reshape(self._stencil_shape).transpose(self._order)
        entries, signs = ordered.take(self._layout.places), self._layout.entry_signs
        self._solver.factor(entries if signs is None else entries * signs)

    def solve(self, load: Floats) -> Floats:
        """From integrals against every function of the grid, to all their coefficients."""
        unknowns, signs = self._unknowns, self._signs
        return self._solver.solve(np.bincount(unknowns, load * signs))[unknowns] * signs


class GridSpace:
    def __init__(
        self,
        level: Level,
        load: Floats,
        prior: Prior,
        rule: Rule,
        solver: str,
        pool: Pool,
        solvers: Solvers | None = None,
    ) -> None:
        self.level, self.load, self.pool = level, load, pool
        self.grids = Grids([level], prior.basis)
        self._shape = prior.basis.shape(level)
        self._system = GridSystem(level, prior, solver, pool, solvers)
        self._has_constant = all(prior.ends[axis] != "zero" for axis in active_axes(level))
        self.rule = rule.share(self.pool.rank, self.pool.size)
        self.set_prior(prior)

    def set_prior(self, prior: Prior) -> None:
        """Another strength, β or order. The linear solver keeps its analysis of the matrix."""
        self._prior, self._stencil = prior, prior.stencil(self.level)
        # R·1, without the stiffness matrix: K·1 is 0, but its rounding error could exceed M·1.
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
    """For a run of similar Newton steps. An old factor preconditions them while it serves."""

    _factored = False

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        step = self._by_old_factor(at, moments, gradient) if self._factored else None
        if step is None:
            self._factored = False  # until the factor has succeeded
            step = super().newton_step(at, moments, gradient)
            self._factored = not self._system.may_iterate
        return step

    def _by_old_factor(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats | None:
        # About half as many iterations as cost one new factor, whose time grows with the band.
        most = math.prod(sorted(self._shape)[:-1]) // 12
        if most <= 2:
            return None
        second_moments = self.rule.second_moments(self.grids, at.masses)
        # Adding a constant to u changes only the prior's term, and so little that an iteration
        # would miss it. So the constant is eliminated here, and solved for at the end.
        one = self._prior_of_one
        mean = one / one.sum() if self._has_constant else np.zeros(len(one))

        def hessian(vector: Floats) -> Floats:
            image = np.zeros(len(vector))
            self._slab(image)[:] = second_moments(self._slab(vector))
            image = self.pool.sum(image) + self.prior(vector)
            return image - moments * (moments @ vector) - one * (mean @ vector)

        step, residual = np.zeros(len(gradient)), one * (mean @ at.coefficients) - gradient
        if not conjugate_gradients(
            hessian, self._system.solve, step, residual, _FORCING, most, _URGENCY
        ):
            return None
        return step - mean @ (at.coefficients + step)

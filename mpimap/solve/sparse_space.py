"""The sum of the component grids' spaces."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool, share_by_cost
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import Level, node_count
from mpimap.grids.scattered import Grids
from mpimap.grids.sparse_basis import SparseBasis, Synthesis
from mpimap.grids.tensor import apply_axes, apply_axes_transposed
from mpimap.quadrature.rule import Rule
from mpimap.solve.grid_space import GridSystem
from mpimap.solve.objective import Iterate

Operator = Callable[[Floats], Floats]
_MAX_ITERATIONS = 2000
_PLAIN_ITERATIONS = 30


class SparseSpace:
    """Newton's step comes from conjugate gradients, preconditioned by the component solves.

    That is the opticom iteration with all earlier directions kept: each grid minimises the
    quadratic model over its own space, and the corrections are combined optimally.
    """

    def __init__(
        self, basis: SparseBasis, load: Floats, rule: Rule, solver: str, pool: Pool
    ) -> None:
        self.basis, self.load, self.pool = basis, load, pool
        self.strength = basis.prior.strength
        self.grids = Grids(basis.levels)
        self.forcing = 0.01  # the most of the squared residual that a step may leave
        self._solver = solver
        self._strong = self.strength > (0.02 if basis.size < 30_000 else 1e-3)
        self.rule = rule.share(self.pool.rank, self.pool.size)
        self.carriers = rule.carriers(self.grids)
        self.synthesis = Synthesis(self.basis, self.carriers, self.rule.rows)

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        return Synthesis(self.basis, grids).values(coefficients)

    def exponent(self, coefficients: Floats) -> Floats:
        return self.rule.evaluate(self.carriers, self.synthesis.values(coefficients))

    def prior(self, coefficients: Floats) -> Floats:
        return self.strength * coefficients

    def moments(self, masses: Floats) -> Floats:
        return self.pool.sum(self.synthesis.tested(self.rule.moments(self.carriers, masses)))

    def second_moments(self, masses: Floats) -> Operator:
        """Multiplication by this rank's part of S."""
        nodal = self.rule.second_moments(self.carriers, masses)
        return lambda vector: self.synthesis.tested(nodal(self.synthesis.values(vector)))

    def duality_gap(self, gradient: Floats) -> float:
        return float(gradient @ gradient) / (2 * self.strength)

    @cached_property
    def _systems(self) -> dict[Level, GridSystem]:
        """The grids that this rank solves."""
        levels = self.basis.levels
        own = share_by_cost([node_count(level) for level in levels], self.pool)
        return {
            levels[k]: GridSystem(levels[k], self.basis.prior, self._solver, Pool()) for k in own
        }

    def _component_solves(self, masses: Floats) -> Operator:
        prior = self.basis.prior
        parts = []
        for level in self.basis.levels:
            stencil = self.pool.sum(self.rule.stencil(level, masses))
            if level in self._systems:
                system = self._systems[level]
                system.factor(stencil + prior.stencil(level))
                duals = [axis.dual for axis in prior.bases(level)]
                parts.append((system, duals, self.basis.indices(level)))

        def apply(residual: Floats) -> Floats:
            correction = np.zeros(len(residual))
            for system, duals, indices in parts:
                solution = system.solve(apply_axes(duals, residual[indices]))
                correction[indices] += apply_axes_transposed(duals, solution)
            correction[0] = 0
            return self.pool.sum(correction)

        return apply

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        second_moments = self.second_moments(at.masses)

        def hessian(vector: Floats) -> Floats:
            self.pool.pulse()
            image = self.pool.sum(second_moments(vector))
            return image + self.strength * vector - moments * (moments @ vector)

        step, residual = np.zeros_like(gradient), -gradient
        # Under a strong prior H is nearly diagonal in this basis, and the solves can be spared.
        if self._strong:
            scale = 1 / (self.strength + self.basis.masses)
            if _conjugate_gradients(
                hessian, lambda v: scale * v, step, residual, self.forcing, _PLAIN_ITERATIONS
            ):
                return step
        solves = self._component_solves(at.masses)
        done = _conjugate_gradients(hessian, solves, step, residual, self.forcing, _MAX_ITERATIONS)
        # A step cut short promises too little, and could pass for convergence.
        if not done and -gradient @ step < 1e-4:
            raise ConvergenceError("conjugate gradients did not converge; try a larger alpha")
        return step


def _conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    step: Floats,
    residual: Floats,
    forcing: float,
    most: int,
) -> bool:
    """Improve `step` and its `residual` in place, and tell whether they are good enough."""
    direction = precondition(residual)
    size = residual @ direction
    # Far from the minimum an accurate step is wasted; near it, it keeps convergence fast.
    goal = max(size * min(forcing, size**0.5), 1e-18)
    for _ in range(most):
        if size <= goal:
            break
        image = multiply(direction)
        length = size / (direction @ image)
        step += length * direction
        residual -= length * image
        correction = precondition(residual)
        size, previous = residual @ correction, size
        direction = correction + size / previous * direction
    return bool(size <= goal)

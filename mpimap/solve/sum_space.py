"""The sum of the component grids' spaces, in whichever coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool, failing_together, share_by_cost
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import Level
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.quadrature.rule import Rule
from mpimap.solve.conjugate_gradients import Operator, conjugate_gradients
from mpimap.solve.grid_space import GridSystem
from mpimap.solve.objective import Iterate

_MAX_ITERATIONS = 2000
_PLAIN_ITERATIONS = 30


class SumSpace(ABC):
    """Newton's step comes from conjugate gradients, preconditioned by the component solves.

    That is the opticom iteration with all earlier directions kept: each grid minimises the
    quadratic model over its own space, and the corrections are combined optimally.
    """

    load: Floats
    urgency = 0.5  # of conjugate gradients

    def __init__(self, priors: Mapping[Level, Prior], rule: Rule, solver: str, pool: Pool) -> None:
        self.priors, self.pool, self._solver = priors, pool, solver
        self.grids = Grids(list(priors), next(iter(priors.values())).basis)
        self.forcing = 0.01  # the most of the squared residual that a step may leave
        self.rule = rule.share(pool.rank, pool.size)
        self.carriers = rule.carriers(self.grids)

    @abstractmethod
    def values(self, coefficients: Floats, grids: Grids) -> Floats: ...

    @abstractmethod
    def prior(self, coefficients: Floats) -> Floats: ...

    @abstractmethod
    def prior_products(self, members: sparse.csr_array) -> Floats:
        """The prior's inner product of each two rows, which `member` made from different grids."""

    @abstractmethod
    def duality_gap(self, gradient: Floats) -> float: ...

    @abstractmethod
    def member(self, level: Level, values: Floats) -> tuple[Ints, Floats]:
        """A function on one grid, as the places and values of its nonzero coefficients."""

    @abstractmethod
    def carried(self, coefficients: Floats) -> Floats:
        """The function on this rank's part of the carriers."""

    @abstractmethod
    def tested(self, loads: Floats) -> Floats:
        """The transpose of `carried`."""

    @abstractmethod
    def correct(self, level: Level, solve: Operator, residual: Floats, correction: Floats) -> None:
        """Add one grid's solution for the residual to the correction."""

    def diagonal(self) -> Floats | None:
        """About the Hessian's diagonal, if the Hessian is near it."""
        return None

    def exponent(self, coefficients: Floats) -> Floats:
        return self.rule.evaluate(self.carriers, self.carried(coefficients))

    def moments(self, masses: Any) -> Floats:
        return self.pool.sum(self.tested(self.rule.moments(self.carriers, masses)))

    @cached_property
    def _systems(self) -> dict[Level, GridSystem]:
        """The grids that this rank solves."""
        levels = self.grids.levels
        own = (levels[k] for k in share_by_cost(np.diff(self.grids.offsets).tolist(), self.pool))
        return {k: GridSystem(k, self.priors[k], self._solver, Pool()) for k in own}

    def _component_solves(self, masses: Any) -> Operator:
        stencils = {}
        for level in self.priors:  # all are summed first, so that the ranks then factor together
            stencil = self.rule.stencil(self.grids.basis, level, masses, self.pool)
            if level in self._systems:
                stencils[level] = stencil
        with failing_together(self.pool):
            for level, system in self._systems.items():
                system.factor(stencils.pop(level) + self.priors[level].stencil(level))

        def apply(residual: Floats) -> Floats:
            correction = np.zeros(len(residual))
            with failing_together(self.pool):
                for level, system in self._systems.items():
                    self.correct(level, system.solve, residual, correction)
            return self.pool.sum(correction)

        return apply

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        second_moments = self.rule.second_moments(self.carriers, at.masses)

        def hessian(vector: Floats) -> Floats:
            self.pool.pulse()
            image = self.pool.sum(self.tested(second_moments(self.carried(vector))))
            return image + self.prior(vector) - moments * (moments @ vector)

        step, residual, diagonal = np.zeros_like(gradient), -gradient, self.diagonal()
        if diagonal is not None and conjugate_gradients(
            hessian, lambda v: v / diagonal, step, residual, self.forcing, _PLAIN_ITERATIONS
        ):
            return step
        solves = self._component_solves(at.masses)
        done = conjugate_gradients(
            hessian, solves, step, residual, self.forcing, _MAX_ITERATIONS, self.urgency
        )
        # An unfinished step understates the decrement, which Newton could take for convergence.
        if not done and -gradient @ step < 1e-4:
            raise ConvergenceError("conjugate gradients did not converge; try a larger alpha")
        return step

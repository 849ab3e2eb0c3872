"""The sum of the grids' spaces, where each grid's part of u has a prior of its own.

The parts are independent Gaussian processes, so a rough part does not roughen the others.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level
from mpimap.grids.prior import Prior
from mpimap.grids.reproducing import squared_dual_norm
from mpimap.grids.scattered import Grids
from mpimap.quadrature.rule import Rule
from mpimap.solve.conjugate_gradients import Operator
from mpimap.solve.sum_space import SumSpace


class AdditiveSpace(SumSpace):
    """Its coordinates are the grids' own coefficients, end to end. The rule must carry them so."""

    # Two grids can trade a function that both hold, and the density stays the same. Exact steps
    # would spend most of their iterations on that.
    urgency = 0.0

    def __init__(
        self, priors: Mapping[Level, Prior], load: Floats, rule: Rule, solver: str, pool: Pool
    ) -> None:
        super().__init__(priors, rule, solver, pool)
        self.load, self.carriers = load, self.grids
        self._places = dict(self.grids.parts(np.arange(self.grids.size)))

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        return grids.collect(self.grids.parts(coefficients))

    def prior(self, coefficients: Floats) -> Floats:
        parts = self.grids.parts(coefficients)
        return np.concatenate([self.priors[level].times(level, part) for level, part in parts])

    def prior_products(self, members: sparse.csr_array) -> Floats:
        return np.diag(members @ self.prior(members.sum(0)))  # each member has a grid to itself

    def duality_gap(self, gradient: Floats) -> float:
        parts = self.grids.parts(gradient)
        return sum(squared_dual_norm(self.priors[level], level, part) for level, part in parts) / 2

    def member(self, level: Level, values: Floats) -> tuple[Ints, Floats]:
        return self._places[level], values

    def carried(self, coefficients: Floats) -> Floats:
        return coefficients

    def tested(self, loads: Floats) -> Floats:
        return loads

    def correct(self, level: Level, solve: Operator, residual: Floats, correction: Floats) -> None:
        correction[self._places[level]] = solve(residual[self._places[level]])

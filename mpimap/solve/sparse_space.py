"""The sparse grid space of the papers: the sum of the grids' spaces, under one prior."""

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level
from mpimap.grids.scattered import Grids
from mpimap.grids.sparse_basis import SparseBasis, Synthesis
from mpimap.grids.tensor import apply_axes, apply_axes_transposed
from mpimap.quadrature.rule import Rule
from mpimap.solve.conjugate_gradients import Operator
from mpimap.solve.sum_space import SumSpace


class SparseSpace(SumSpace):
    """Its coordinates are orthonormal under the prior."""

    def __init__(
        self, basis: SparseBasis, load: Floats, rule: Rule, solver: str, pool: Pool
    ) -> None:
        super().__init__(dict.fromkeys(basis.levels, basis.prior), rule, solver, pool)
        self.basis, self.load, self.strength = basis, load, basis.prior.strength
        self._synthesis = Synthesis(basis, self.carriers, self.rule.rows)
        self._onto_grids = Synthesis(basis, self.grids)

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        onto = self._onto_grids if grids is self.grids else Synthesis(self.basis, grids)
        return onto.values(coefficients)

    def prior(self, coefficients: Floats) -> Floats:
        return self.strength * coefficients

    def prior_products(self, members: sparse.csr_array) -> Floats:
        return self.strength * (members @ members.T).toarray()

    def duality_gap(self, gradient: Floats) -> float:
        return float(gradient @ gradient) / (2 * self.strength)

    def member(self, level: Level, values: Floats) -> tuple[Ints, Floats]:
        places = np.unique(self.basis.indices(level))
        return places, self.basis.from_values(level, values)[places]

    def carried(self, coefficients: Floats) -> Floats:
        return self._synthesis.values(coefficients)

    def tested(self, loads: Floats) -> Floats:
        return self._synthesis.tested(loads)

    def correct(self, level: Level, solve: Operator, residual: Floats, correction: Floats) -> None:
        duals = [axis.dual for axis in self.basis.prior.orthonormal(level)]
        places = self.basis.indices(level)
        solution = solve(apply_axes(duals, residual[places]))
        correction[places] += apply_axes_transposed(duals, solution)
        correction[0] = 0

    def diagonal(self) -> Floats | None:
        """Under a strong prior the component solves can be spared."""
        strong = self.strength > (0.02 if self.basis.size < 30_000 else 1e-3)
        return self.strength + self.basis.masses if strong else None

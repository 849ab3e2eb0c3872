"""One instance of j, and what a method makes of it."""

from dataclasses import dataclass

from mpimap.arrays import Floats
from mpimap.grids.levels import Level
from mpimap.grids.scattered import Grids
from mpimap.quadrature.choice import Quadrature
from mpimap.solve.schemes import Scheme


@dataclass(frozen=True)
class Problem:
    """j, with all that is needed to minimise it on a scheme."""

    scheme: Scheme
    grids: Grids  # they cover the scheme's
    loads: Floats
    quadrature: Quadrature
    solver: str
    tolerance: float


@dataclass(frozen=True)
class Component:
    """The minimiser of j on one grid."""

    level: Level
    values: Floats
    objective: float
    steps: int
    converged: bool
    rank: int
    seconds: float


@dataclass(frozen=True)
class Solution:
    grids: Grids
    values: Floats
    objective: float
    log_normaliser: float
    normaliser_error: float | None  # None if the rule was sampled, and fresh points are needed
    duality_gap: float | None  # None if the method does not minimise j
    steps: int
    converged: bool  # whether every Newton solve that it rests on reached its tolerance
    components: list[Component]
    coefficients: list[float]

    def objective_with(self, log_normaliser: float) -> float:
        """j, with a better value of log ∫ e^u than the solve's own."""
        return self.objective + log_normaliser - self.log_normaliser

"""One instance of j, and what a method makes of it."""

from dataclasses import dataclass

from mpimap.arrays import Floats
from mpimap.grids.levels import Level, active_axes, node_count
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.quadrature.cell_rule import CellRule, cell_rule_fits, cell_work
from mpimap.quadrature.rule import Rule, SampledRule


@dataclass(frozen=True)
class Problem:
    """j, with all that is needed to minimise it on any grid that `grids` cover."""

    grids: Grids
    loads: Floats
    prior: Prior
    sampled: SampledRule | None  # None where a cell rule on the bounding grid serves
    uniform: bool  # whether μ is uniform on the cube, as cell rules need
    solver: str
    memory: float
    tolerance: float

    def rule(self, level: Level) -> Rule:
        """For one grid. A cell rule is exact, so it is preferred while it is no dearer."""
        cells = CellRule.under(self.prior.strength, level)
        if self.sampled is None:
            return cells
        cheap = cell_work(level) <= 30 * len(self.sampled.log_weights)
        if self.uniform and cheap and cell_rule_fits(level, self.memory):
            return cells
        return self.sampled

    def cost(self, level: Level) -> float:
        rule = self.rule(level)
        points = len(rule.log_weights) if rule is self.sampled else cell_work(level)
        return points * 2 ** len(active_axes(level)) + 100 * node_count(level) ** 1.3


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

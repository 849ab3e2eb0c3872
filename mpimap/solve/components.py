"""Newton–Galerkin on single grids, which the master hands out to the ranks."""

import time
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.memo import Memo, Step, Trail
from mpimap.backends.pool import Pool
from mpimap.fit.budget import cell_rule_fits, cell_work
from mpimap.grids.levels import Level, active_axes, node_count
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.model.normaliser import checked
from mpimap.quadrature.cell_rule import CellRule
from mpimap.quadrature.rule import Rule, SampledRule
from mpimap.solve.grid_space import GridSpace
from mpimap.solve.objective import Iterate, evaluate, gradient, newton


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
    level: Level
    values: Floats
    objective: float
    log_normaliser: float
    normaliser_error: float | None  # None if it was not checked
    duality_gap: float | None
    steps: int
    rank: int
    seconds: float


def _start(space: GridSpace, problem: Problem) -> Iterate:
    """Zero, or the logarithm of the loads' histogram if that is better."""
    flat = evaluate(space, np.zeros(len(space.load)))
    if not problem.uniform or any(end != "free" for end in problem.prior.ends):
        return flat
    guess = np.log(space.load / (space.moments(flat.masses) + 1e-300) + problem.prior.strength)
    return min(flat, evaluate(space, guess), key=lambda at: at.objective)


def solve_grid(
    problem: Problem,
    level: Level,
    team: Pool,
    rank: int,
    final: bool,
    taken: Memo[list[Step]] | None = None,
) -> Component:
    """Collective over the team. A `final` solution is checked, since it is a model by itself."""
    began = time.perf_counter()
    rule = problem.rule(level)
    load = problem.grids.load_on(problem.loads, level)
    space = GridSpace(level, load, problem.prior, rule, problem.solver, team)
    at = newton(Trail(taken).retracing(space), _start(space, problem), problem.tolerance)
    error, gap = None, None
    if final:
        gap = space.duality_gap(gradient(space, at, space.moments(at.masses)))
        at, error = checked(space, at)
    results = (at.coefficients, at.objective, at.log_normaliser, error, gap, at.steps)
    return Component(level, *results, rank, time.perf_counter() - began)


def solve_components(
    problem: Problem,
    levels: list[Level],
    group_size: int,
    pool: Pool,
    solved: Memo[list[Component]] | None = None,
) -> list[Component]:
    """Collective. The dearest grids go first, and those already `solved` not at all."""
    memo = solved or Memo[list[Component]]([])
    known = {component.level: component for component in memo.value}
    rest = [level for level in levels if level not in known]

    def work(level: Level, team: Pool) -> Component:
        return solve_grid(problem, level, team, pool.rank, final=False)

    def done(_: Level, component: Component) -> None:
        memo.keep([*memo.value, component])

    costs = [problem.cost(level) for level in rest]
    known |= zip(rest, pool.map(work, rest, costs, group_size, done), strict=True)
    return [known[level] for level in levels]

"""Newton–Galerkin on single grids, which the master hands out to the ranks."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from mpimap.backends.memo import Memo
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import Level, active_axes, cell_count
from mpimap.grids.scattered import Grids
from mpimap.quadrature.choice import OnCells
from mpimap.solve.grid_space import GridSpace, Solvers, ThriftyGridSpace
from mpimap.solve.newton import Minimum, Progress, newton
from mpimap.solve.objective import Iterate, evaluate
from mpimap.solve.problem import Component, Problem

_FAR = 1e-3  # a decrement that a coarser grid's solution is expected to exceed


def _start(space: GridSpace, problem: Problem, coarser: Sequence[Component]) -> Iterate:
    if coarser:  # j is convex, so their mean is at least as good as they are on average
        finer = [space.grids.basis.prolong(c.values, c.level, space.level) for c in coarser]
        return evaluate(space, np.mean(finer, 0), rule=space.rule.loosened(_FAR))
    flat, prior = evaluate(space, np.zeros(len(space.load))), problem.scheme.prior_of(space.level)
    guess = problem.scheme.guess(space.level)
    if guess is None and isinstance(problem.quadrature, OnCells) and set(prior.ends) == {"free"}:
        histogram = space.load / (space.moments(flat.masses) + 1e-300)
        guess = np.log(histogram + prior.strength)
    return flat if guess is None else min(flat, evaluate(space, guess), key=lambda at: at.objective)


def _cost(level: Level) -> float:
    """For the order in which grids are handed out: quadrature, and a factor of the matrix."""
    return cell_count(level) * 12 ** len(active_axes(level)) + 100 * cell_count(level) ** 1.3


def solve_grid(
    problem: Problem,
    level: Level,
    team: Pool,
    rank: int,
    memo: Memo[Progress | None] | None = None,
    coarser: Sequence[Component] = (),
    solvers: Solvers | None = None,
) -> tuple[Component, GridSpace, Minimum]:
    """It starts from any solutions on `coarser` grids. Collective over the team."""
    began, memo = time.perf_counter(), memo or Memo(None)
    load, prior = problem.grids.load_on(problem.loads, level), problem.scheme.prior_of(level)
    rule = problem.quadrature.on_grid(Grids([level], problem.grids.basis))
    space = ThriftyGridSpace(level, load, prior, rule, problem.solver, team, solvers)
    start = memo.value or _start(space, problem, coarser)
    found = newton(space, start, problem.tolerance, memo.keep)
    results = found.at.coefficients, found.at.objective, found.steps, found.converged
    return Component(level, *results, rank, time.perf_counter() - began), space, found


def _waves(starts: Mapping[Level, list[Level]]) -> list[list[Level]]:
    """The grids in groups, each of which needs only the solutions of earlier groups."""
    depths: dict[Level, int] = {}
    for level in sorted(starts, key=sum):
        depths[level] = 1 + max((depths[coarser] for coarser in starts[level]), default=0)
    alike = sorted(depths, key=sorted)
    return [[k for k in alike if depths[k] == depth] for depth in sorted(set(depths.values()))]


def solve_components(
    problem: Problem,
    levels: list[Level],
    group_size: int,
    pool: Pool,
    solved: Memo[list[Component]] | None = None,
) -> list[Component]:
    """Collective. Those already `solved` are skipped."""
    memo = solved or Memo[list[Component]]([])
    known = {component.level: component for component in memo.value}
    starts, solvers = problem.scheme.starts(levels), Solvers()

    def work(level: Level, team: Pool) -> Component | ConvergenceError:
        coarser = [known[other] for other in starts[level]]
        shared = solvers if team.size == 1 else None  # a team may not outlast its task
        try:
            return solve_grid(problem, level, team, pool.rank, None, coarser, shared)[0]
        except ConvergenceError as error:  # callers try again, so all ranks must learn of it
            return error

    def done(_: Level, result: Component | ConvergenceError) -> None:
        if isinstance(result, Component):
            memo.keep([*memo.value, result])

    for wave in _waves(starts):
        rest = [level for level in wave if level not in known]
        for result in pool.map(work, rest, [_cost(level) for level in rest], group_size, done):
            if isinstance(result, ConvergenceError):
                raise result
            known[result.level] = result
    return [known[level] for level in levels]

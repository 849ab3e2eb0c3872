"""Newton–Galerkin on single grids, which the master hands out to the ranks."""

import time

import numpy as np

from mpimap.backends.memo import Memo
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import Level, active_axes, cell_count
from mpimap.grids.scattered import Grids
from mpimap.quadrature.choice import OnCells
from mpimap.solve.grid_space import GridSpace
from mpimap.solve.newton import Minimum, Progress, newton
from mpimap.solve.objective import Iterate, evaluate
from mpimap.solve.problem import Component, Problem


def _start(space: GridSpace, problem: Problem) -> Iterate:
    """The better of zero and a guess: the scheme's, or the logarithm of the loads' histogram."""
    flat, prior = evaluate(space, np.zeros(len(space.load))), problem.scheme.prior_of(space.level)
    guess = problem.scheme.guess(space.level)
    if guess is None and isinstance(problem.quadrature, OnCells) and set(prior.ends) == {"free"}:
        guess = np.log(space.load / (space.moments(flat.masses) + 1e-300) + prior.strength)
    return flat if guess is None else min(flat, evaluate(space, guess), key=lambda at: at.objective)


def _cost(level: Level) -> float:
    """For the order in which grids are handed out: quadrature, and a factor of the matrix."""
    return cell_count(level) * 12 ** len(active_axes(level)) + 100 * cell_count(level) ** 1.3


def solve_grid(
    problem: Problem, level: Level, team: Pool, rank: int, memo: Memo[Progress | None] | None = None
) -> tuple[Component, GridSpace, Minimum]:
    """Collective over the team."""
    began, memo = time.perf_counter(), memo or Memo(None)
    load = problem.grids.load_on(problem.loads, level)
    rule = problem.quadrature.on_grid(Grids([level], problem.grids.basis))
    space = GridSpace(level, load, problem.scheme.prior_of(level), rule, problem.solver, team)
    found = newton(space, memo.value or _start(space, problem), problem.tolerance, memo.keep)
    results = found.at.coefficients, found.at.objective, found.steps, found.converged
    return Component(level, *results, rank, time.perf_counter() - began), space, found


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

    def work(level: Level, team: Pool) -> Component | ConvergenceError:
        try:
            return solve_grid(problem, level, team, pool.rank)[0]
        except ConvergenceError as error:  # callers try again, so all ranks must learn of it
            return error

    def done(_: Level, result: Component | ConvergenceError) -> None:
        if isinstance(result, Component):
            memo.keep([*memo.value, result])

    for result in pool.map(work, rest, [_cost(level) for level in rest], group_size, done):
        if isinstance(result, ConvergenceError):
            raise result
        known[result.level] = result
    return [known[level] for level in levels]

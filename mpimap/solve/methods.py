"""The five solutions of one problem: full, combination, opticom, sparse and linear."""

from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.memo import Memo
from mpimap.backends.pool import Pool
from mpimap.grids.levels import combination_coefficients
from mpimap.quadrature.choice import OnCells
from mpimap.solve.combination import Members
from mpimap.solve.components import solve_components, solve_grid
from mpimap.solve.newton import Minimum, Progress
from mpimap.solve.objective import Space, checked, evaluate, gradient
from mpimap.solve.opticom import opticom, opticom_iteration
from mpimap.solve.problem import Component, Problem, Solution
from mpimap.solve.sum_space import SumSpace

_ROUGH_TOLERANCE = 1e-5


def solve(
    problem: Problem,
    method: str,
    group_size: int,
    journal: Journal,
    pool: Pool,
    solved: Memo[list[Component]] | None = None,
    progress: Memo[Progress | None] | None = None,
) -> Solution:
    """Collective. `solved` and `progress` are a checkpoint's components and last Newton solve."""
    if method == "full":
        with journal.phase("components", "solving the full grid"):
            only, space, found = solve_grid(problem, problem.scheme.levels[0], pool, 0, progress)
            return _solution(space, found, [only], np.ones(1))
    components = []
    if method != "linear":
        wanted = list(combination_coefficients(problem.scheme.levels))
        # Rough components serve `sparse`, for which they are only a start. They also serve opticom
        # on sampled points, whose quadrature error is larger than theirs.
        sampled = isinstance(problem.quadrature, OnCells) and problem.quadrature.sampled
        roughly = method == "sparse" or (method == "opticom" and sampled)
        tolerance = max(problem.tolerance, _ROUGH_TOLERANCE if roughly else 0)
        with journal.phase("components", f"solving the component grids ({len(wanted)})"):
            components = solve_components(
                replace(problem, tolerance=tolerance), wanted, group_size, pool, solved
            )
    with journal.phase("combine", f"combining them by the method {method}"):
        return combine(problem, components, method, pool, progress)


def combine(
    problem: Problem,
    components: list[Component],
    method: str,
    pool: Pool,
    progress: Memo[Progress | None] | None = None,
) -> Solution:
    """Any method but `full`, from the solved components. Collective."""
    scheme, progress = problem.scheme, progress or Memo(None)
    whole = scheme.space(problem.grids, problem.loads, problem.quadrature, problem.solver, pool)
    if method == "linear":
        linear = Minimum(evaluate(whole, _linearised(whole)), 0, converged=True)
        return _solution(whole, linear, [], np.empty(0), minimises=False)
    members = Members.of(whole, components)
    if method == "sparse":
        found, coefficients = opticom_iteration(whole, members, problem.tolerance, progress)
        return _solution(whole, found, components, coefficients)
    converged = all(component.converged for component in components)
    if method == "combination":
        added = Minimum(evaluate(whole, members.combination), 0, converged)
        return _solution(whole, added, components, members.classical, minimises=False)
    span, found, coefficients = opticom(whole, members, problem.tolerance, progress)
    found = replace(found, converged=converged and found.converged)
    return _solution(span, found, components, coefficients)


def _solution(
    space: Space,
    found: Minimum,
    components: list[Component],
    coefficients: Floats,
    minimises: bool = True,
) -> Solution:
    gap = None
    if minimises:
        gap = space.duality_gap(gradient(space, found.at, space.moments(found.at.masses)))
    at, error = checked(space, found.at)
    values = space.values(at.coefficients, space.grids)
    results = at.objective, at.log_normaliser, error, gap, found.steps, found.converged
    return Solution(space.grids, values, *results, components, coefficients.tolist())


def _linearised(space: SumSpace) -> Floats:
    """With A(u) replaced by its expansion to second order, one exact Newton step from 0 ends."""
    at = evaluate(space, np.zeros(len(space.load)))
    moments = space.moments(at.masses)
    space.forcing = 1e-20
    return space.newton_step(at, moments, gradient(space, at, moments))

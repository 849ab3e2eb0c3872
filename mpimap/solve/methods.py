"""The five solutions of one problem: full, combination, opticom, sparse and linear."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.memo import Memo, Step, Trail
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level, bounding, combination_coefficients
from mpimap.grids.scattered import Grids
from mpimap.grids.sparse_basis import SparseBasis, Synthesis
from mpimap.model.normaliser import checked
from mpimap.quadrature.cell_rule import CellRule
from mpimap.quadrature.rule import Rule
from mpimap.solve.components import Component, Problem, solve_components, solve_grid
from mpimap.solve.objective import Iterate, Space, evaluate, gradient, newton
from mpimap.solve.span_space import SpanSpace
from mpimap.solve.sparse_space import SparseSpace

_START_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Solution:
    grids: Grids
    values: Floats
    objective: float
    log_normaliser: float
    normaliser_error: float | None  # None if the rule was sampled, and fresh points are needed
    duality_gap: float | None
    steps: int
    components: list[Component]
    coefficients: list[float]


def solve(
    problem: Problem,
    levels: list[Level],
    method: str,
    group_size: int,
    journal: Journal,
    pool: Pool,
    solved: Memo[list[Component]] | None = None,
    taken: Memo[list[Step]] | None = None,
) -> Solution:
    """Collective. `solved` and `taken` are a checkpoint's components and Newton steps."""
    if method == "full":
        with journal.phase("components", "solving the full grid"):
            only = solve_grid(problem, levels[0], pool, 0, final=True, taken=taken)
        results = (only.objective, only.log_normaliser, only.normaliser_error)
        return Solution(
            Grids(levels), only.values, *results, only.duality_gap, only.steps, [only], [1]
        )
    components = []
    if method != "linear":
        wanted = list(combination_coefficients(levels))
        # The last half of their steps only lower u where it has no mass, and `sparse` redoes that.
        tolerance = max(problem.tolerance, _START_TOLERANCE if method == "sparse" else 0)
        with journal.phase("components", f"solving the component grids ({len(wanted)})"):
            components = solve_components(
                replace(problem, tolerance=tolerance), wanted, group_size, pool, solved
            )
    with journal.phase("combine", f"combining them by the method {method}"):
        return combine(problem, levels, components, method, pool, taken)


def combine(
    problem: Problem,
    levels: list[Level],
    components: list[Component],
    method: str,
    pool: Pool,
    taken: Memo[list[Step]] | None = None,
) -> Solution:
    """Any method but `full`, from the solved components. Collective."""
    basis = SparseBasis(levels, problem.prior)
    rule: Rule = problem.sampled or CellRule.under(problem.prior.strength, bounding(levels))
    load = Synthesis(basis, problem.grids).tested(problem.loads)
    whole = SparseSpace(basis, load, rule, problem.solver, pool)
    members = _members(basis, components)
    classical = combination_coefficients(levels)
    weights = np.array([classical[component.level] for component in components], float)
    trail = Trail(taken)

    def opticom(recipes: Floats, goal: float) -> tuple[SpanSpace, Iterate, Floats]:
        """The best blend of the recipes, each a blend of the components."""
        span = SpanSpace(whole, recipes @ members)
        count = len(components)
        best = np.arange(count) == np.argmin([component.objective for component in components])
        blends = np.array([weights, np.full(count, 1 / count), best])
        starts = (evaluate(span, start) for start in blends @ members @ span.frame.T)
        start = min(starts, key=lambda start: start.objective)
        at = newton(trail.retracing(span), start, goal)
        return span, at, at.coefficients @ span.mixing @ recipes

    space: Space = whole
    if method in ("combination", "linear"):
        coefficients = _linearised(whole) if method == "linear" else weights @ members
        at = evaluate(whole, coefficients)
    elif method == "opticom":
        space, at, weights = opticom(np.eye(len(components)), problem.tolerance)
    else:
        span, at, weights = opticom(np.array([weights, np.ones(len(weights))]), 1e-2)
        start = replace(at, coefficients=at.coefficients @ span.frame)
        at = newton(trail.retracing(whole), start, problem.tolerance)
    gap = None
    if method in ("opticom", "sparse"):
        gap = space.duality_gap(gradient(space, at, space.moments(at.masses)))
    at, error = checked(space, at)
    values = space.values(at.coefficients, whole.grids)
    results = (at.objective, at.log_normaliser, error, gap, at.steps)
    return Solution(whole.grids, values, *results, components, weights.tolist())


def _members(basis: SparseBasis, components: list[Component]) -> sparse.csr_array:
    """A row of coefficients for each component. Dense, it would grow as the grids squared."""
    columns = [np.unique(basis.indices(c.level)) for c in components]
    pairs = zip(components, columns, strict=True)
    entries = [basis.from_values(c.level, c.values)[own] for c, own in pairs]
    starts = np.cumsum([0, *map(len, columns)])
    parts = np.concatenate([[], *entries]), np.concatenate([starts[:0], *columns]), starts
    return sparse.csr_array(parts, (len(components), basis.size))


def _linearised(space: SparseSpace) -> Floats:
    """With A(u) replaced by its expansion to second order, one exact Newton step from 0 ends."""
    at = evaluate(space, np.zeros(space.basis.size))
    moments = space.moments(at.masses)
    space.forcing = 1e-20
    return space.newton_step(at, moments, gradient(space, at, moments))

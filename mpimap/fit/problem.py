"""From a plan and the loads to the problem that is solved, and from its solution to a model."""

from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.data.loads import bin_rows
from mpimap.data.passes import Tally
from mpimap.fit.plan import Plan, ends_of
from mpimap.grids.levels import bounding, maximal
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.io.source import Source
from mpimap.measures.columns import to_unit
from mpimap.measures.measure import UniformOnCube
from mpimap.model.model import Model
from mpimap.model.normaliser import normalised
from mpimap.quadrature.cell_rule import cell_rule_fits, cell_work
from mpimap.selection.trial import Weighted, power_of_two
from mpimap.settings import Settings
from mpimap.solve.newton import TIGHT
from mpimap.solve.problem import Problem, Solution

_STATISTICAL = 1e-4  # a Newton decrement after which j is far nearer its minimum than data can tell


def pose(
    plan: Plan,
    loads: Floats,
    prior_rows: float,
    settings: Settings,
    solver: str,
    journal: Journal,
    pool: Pool,
    caution: float = 1,
) -> Problem:
    """Choose the rule and the final prior. Collective.

    `caution` multiplies the quadrature points, and the prior's strength if that is ours to choose.
    """
    bases, sample = plan.bases, plan.sample
    whole, sampled = bounding(plan.levels), None
    small = settings.level or cell_work(whole) <= 2e6
    uniform = isinstance(bases.final, UniformOnCube)
    points = np.inf
    if sample and not (uniform and small and cell_rule_fits(whole, settings.memory)):
        with journal.phase("rule", "drawing quadrature points"):
            most = min(2**20 * settings.effort, settings.memory * 1e9 / (40 * len(whole) + 100))
            least = 2**17 if uniform or settings.alpha else 2**12
            wanted = max(5 * sample.fitting_rows * bases.thinning, least)
            points = power_of_two(caution * wanted, least, most)
            sampled = bases.rule(None, points, (settings.seed, 4), pool)

    ends = ends_of(plan.domain, settings)
    beta = plan.tuned.beta if plan.tuned else settings.beta
    assert beta is not None
    if settings.alpha:
        prior = Prior.of(settings.alpha, beta, prior_rows, ends)
    else:
        prior = Prior(caution * _final_strength(plan, points), beta, ends)
    tolerance = _STATISTICAL if settings.method == "auto" and not settings.alpha else TIGHT
    return Problem(plan.grids, loads, prior, sampled, uniform, solver, settings.memory, tolerance)


def whole_loads(source: Source, plan: Plan, settings: Settings, pool: Pool) -> tuple[Floats, Tally]:
    """The loads of all rows on the plan's grids. Collective."""
    base, found, sample, grids = plan.bases.final, plan.found, plan.sample, plan.grids
    # A given α is a given problem, so then the rows stand as they were recorded.
    steps = sample.steps if sample and not settings.alpha else []
    if not (found and sample and found.complete):
        return bin_rows(source, plan.domain, base, grids, steps, settings.seed, pool)
    rows = sample if any(steps) else replace(found, points=plan.domain.wrapped(found.points))
    unit = to_unit(base.columns, rows.points)[0]
    return Weighted(unit, rows.weights / rows.weights.sum()).load(grids, pool), found.tally


def _final_strength(plan: Plan, points: float) -> float:
    """The trials' prior, weighed against all rows. Sampled quadrature is noise like theirs."""
    assert plan.tuned and plan.sample
    sample, rows = plan.sample, plan.sample.fitting_rows
    strength = plan.tuned.strength * float((sample.folds > 0).mean())
    if rows > 2 * sample.size:  # the base's own sampling error is now there to be corrected
        strength = min(strength, 1.0)
    return strength * sample.size * (1 / rows + 0.25 * plan.bases.thinning / points)


def exploited(solution: Solution, model: Model) -> bool:
    """Whether a solve made much of its gain in the gaps between its sampled points."""
    gap = model.log_normaliser - solution.log_normaliser
    return solution.duality_gap is not None and gap > 0.01 + min(abs(solution.objective) / 2, 0.3)


def _normaliser_goal(dimension: int, rows: float) -> float:
    """A standard error. Beside a long fit, a smaller one costs little."""
    if dimension <= 3:
        return 3e-5
    return float(np.clip(0.1 / rows**0.5, 3e-4, 8e-4)) * (2 if dimension > 10 else 1)


def finish(
    plan: Plan, solution: Solution, settings: Settings, journal: Journal, pool: Pool
) -> Model:
    """The model, with a normaliser from points that the solve never saw. Collective."""
    grids, values = solution.grids, solution.values
    if tilt := plan.bases.tilt:
        both = grids.parts(values) + tilt.grids.parts(tilt.values)
        grids = Grids(maximal(level for level, _ in both))
        values = grids.collect(both)
    parts = np.array(grids.levels), values, solution.log_normaliser
    model = Model(plan.bases.final, plan.bases.guide, *parts, solution.normaliser_error or 0.0)
    if solution.normaliser_error is not None:
        return model
    with journal.phase("normalise", "normalising on fresh points"):
        goal = _normaliser_goal(len(plan.domain.names), plan.sample.size if plan.sample else 1)
        return normalised(model, goal, int(2**24 * settings.effort), (settings.seed, 5), pool)

"""From a plan and the loads to the problem that is solved."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.data.loads import AllRows, bin_rows
from mpimap.data.passes import Tally
from mpimap.fit.plan import Plan, ends_of
from mpimap.grids.basis import HATS
from mpimap.grids.levels import bounding
from mpimap.grids.prior import Prior
from mpimap.io.source import Source
from mpimap.measures.measure import UniformOnCube
from mpimap.quadrature.cell_rule import cell_rule_fits, cell_work
from mpimap.quadrature.choice import (
    CAUTIONS,
    OnBinnedPoints,
    OnCells,
    OnPoints,
    Quadrature,
    cautious_meshes,
    cheap_on_cells,
    mesh_fits,
)
from mpimap.quadrature.rule import SampledRule
from mpimap.selection.folds import statistical_tolerance
from mpimap.selection.search import TRAINING_SHARE
from mpimap.selection.trial import power_of_two
from mpimap.settings import Settings
from mpimap.solve.newton import TIGHT
from mpimap.solve.problem import Problem
from mpimap.solve.schemes import Additive, OnePrior, Scheme

_FEWEST_POINTS, _FEWEST_FOR_A_GIVEN_PRIOR = 2**12, 2**17
_MOST_UNASKED_CELL_WORK = 2e6  # on a level that the fit chose itself


def problems(
    plan: Plan,
    loads: Floats,
    prior_rows: float,
    settings: Settings,
    solver: str,
    journal: Journal,
    pool: Pool,
) -> Iterator[Problem]:
    """The problem, and then more cautious forms of it in case its quadrature fails. Collective.

    Those have more points and, if the prior is ours to choose, a stronger one.
    """
    tolerance = TIGHT
    statistical = settings.method == "auto" or not settings.one_prior
    if statistical and not settings.alpha and plan.sample:
        tolerance = statistical_tolerance(plan.sample.fitting_rows)
    for quadrature, points, caution in _quadratures(plan, prior_rows, settings, journal, pool):
        scheme = _scheme(plan, prior_rows, settings, points, caution)
        yield Problem(scheme, plan.grids, loads, quadrature, solver, tolerance)


def _quadratures(
    plan: Plan, prior_rows: float, settings: Settings, journal: Journal, pool: Pool
) -> Iterator[tuple[Quadrature, float, float]]:
    """Each with its number of sampled points, and a factor for the prior's strength."""
    uniform = isinstance(plan.bases.final, UniformOnCube)
    additive = isinstance(plan.tuned, Additive)
    on_cells, whole = uniform and plan.basis == HATS and not additive, bounding(plan.levels)

    def by_cells(points: float, caution: float, sampled: SampledRule | None = None) -> OnCells:
        strength = _scheme(plan, prior_rows, settings, points, caution).prior.strength
        return OnCells(strength, settings.memory, sampled)

    small = settings.level or cell_work(whole) <= _MOST_UNASKED_CELL_WORK
    if on_cells and small and cell_rule_fits(whole, settings.memory):
        yield by_cells(np.inf, 1), np.inf, 1
        return
    if uniform and (additive or not on_cells and mesh_fits(plan.levels, settings.memory)):
        for mesh, factor in cautious_meshes(plan.levels, settings.memory):
            if factor == 1 or not settings.alpha:
                yield mesh, np.inf, factor
        return
    assert plan.sample
    most = min(2**20 * settings.effort, settings.memory * 1e9 / (40 * len(whole) + 100))
    least = _FEWEST_FOR_A_GIVEN_PRIOR if uniform or settings.alpha else _FEWEST_POINTS
    idle = additive and plan.loads is None  # no grid pays, so u is nearly 0
    wanted = (least if idle else max(5 * plan.sample.fitting_rows, least)) * plan.bases.thinning
    exact_components = on_cells and all(cheap_on_cells(k, settings.memory) for k in plan.levels)
    if exact_components and settings.method == "combination":
        # No solve rests on these points. They only give the fresh normaliser a first value.
        sampled = plan.bases.rule(None, _FEWEST_POINTS, (settings.seed, 4), pool)
        yield by_cells(np.inf, 1, sampled), np.inf, 1
        return
    for caution in (1, 4, 16) if settings.alpha else CAUTIONS:
        with journal.phase("rule", "drawing quadrature points"):
            points = power_of_two(caution * wanted, least, most)
            sampled = plan.bases.rule(None, points, (settings.seed, 4), pool)
        if on_cells:
            yield by_cells(points, caution, sampled), points, caution
        else:
            yield (OnBinnedPoints if additive else OnPoints)(sampled), points, caution


def _scheme(
    plan: Plan, prior_rows: float, settings: Settings, points: float, caution: float
) -> Scheme:
    if isinstance(plan.tuned, Additive):
        return plan.tuned.scaled(caution * TRAINING_SHARE)
    if settings.alpha:
        beta = plan.tuned.beta if plan.tuned else settings.beta
        assert beta is not None
        ends = ends_of(plan.domain, settings)
        return OnePrior(plan.levels, Prior.of(settings.alpha, beta, prior_rows, ends, plan.basis))
    assert plan.tuned
    strength = caution * _final_strength(plan, plan.tuned, points)
    return OnePrior(plan.levels, replace(plan.tuned, strength=strength))


def whole_loads(source: Source, plan: Plan, settings: Settings, pool: Pool) -> tuple[Floats, Tally]:
    """The loads of all rows on the plan's grids. Collective."""
    columns, found, sample = plan.bases.final.columns, plan.found, plan.sample
    # With a given α the user has fixed the problem, so rounded rows are not spread out.
    if not (found and sample) or (settings.alpha and not sample.completion):
        loads, tally = bin_rows(source, plan.domain, columns, plan.grids, pool)
        return loads[0], tally
    rows = AllRows(source, found, sample, settings.seed)
    return (plan.loads or rows.loads(columns, plan.grids, 0, pool)).whole, found.tally


def _final_strength(plan: Plan, tuned: Prior, points: float) -> float:
    """The strength that was tuned on the sample, scaled to the noise of the final problem.

    That noise falls with the number of rows, and with the number of sampled points.
    """
    assert plan.sample
    sample, rows = plan.sample, plan.sample.fitting_rows
    strength = tuned.strength * TRAINING_SHARE
    if rows > 2 * sample.size:  # the base saw only the sample, so the other rows can correct it
        strength = min(strength, 1.0)
    return strength * sample.size * (1 / rows + 0.25 * plan.bases.thinning / points)

"""From a solution to a normalised model."""

from dataclasses import replace

import numpy as np

from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.errors import SteepnessError
from mpimap.fit.plan import Plan
from mpimap.fit.tails import with_tails_held
from mpimap.grids.levels import maximal
from mpimap.grids.scattered import Grids
from mpimap.measures.measure import UniformOnCube
from mpimap.model.model import Model
from mpimap.model.normaliser import normalised
from mpimap.quadrature.sampled_cells import cells_can_be_sampled, log_integral_by_cells
from mpimap.settings import Settings
from mpimap.solve.problem import Solution
from mpimap.solve.schemes import Additive


def refuse_exploited(solution: Solution, model: Model) -> None:
    """A solve can make much of its gain in the gaps between its sampled points."""
    gap = model.log_normaliser - solution.log_normaliser
    if solution.duality_gap is not None and gap > 0.01 + min(abs(solution.objective) / 2, 0.3):
        raise SteepnessError(
            "the sampled quadrature is too coarse for so weak a prior: fresh points disagree "
            "with it on the normaliser; raise alpha or effort, or lower the level"
        )


def _normaliser_goal(dimension: int, rows: float) -> float:
    """A standard error. Beside a long fit, a smaller one costs little."""
    if dimension <= 3:
        return 3e-5
    return float(np.clip(0.1 / rows**0.5, 3e-4, 8e-4)) * (2 if dimension > 10 else 1)


def _most_points(dimension: int, rows: float) -> float:
    """Few rows, or many columns, leave a density far less sure than these leave its mass."""
    return float(np.clip(500 * rows, 2**17, 2**26 / max(dimension, 4)))


def finish(
    plan: Plan, solution: Solution, settings: Settings, journal: Journal, pool: Pool
) -> Model:
    """The model, with a normaliser from points that the solve never saw. Collective."""
    grids, values = solution.grids, solution.values
    parts, tilt = grids.parts(values), plan.bases.tilt
    parts += tilt.grids.parts(tilt.values) if tilt else []
    grids = Grids(maximal(level for level, _ in parts), grids.basis)
    # Elimination integrates a thin model better than any guide would.
    guide = None if isinstance(plan.tuned, Additive) else plan.bases.guide
    normaliser = solution.log_normaliser, solution.normaliser_error or 0.0
    model = Model(plan.bases.final, guide, grids, grids.collect(parts), *normaliser)
    if solution.normaliser_error is not None:
        return model
    with journal.phase("normalise", "normalising on fresh points"):
        if plan.sample and plan.loads and not tilt:
            model = with_tails_held(model, plan.sample, pool)
        goal = _normaliser_goal(len(plan.domain.names), plan.sample.size if plan.sample else 1)
        if plan.sample:  # a tilt wastes draws, and the few rows that bear it need no such precision
            goal = max(goal, min(goal * plan.bases.thinning**0.5, 0.05 / plan.sample.size**0.5))
        if isinstance(model.base, UniformOnCube) and cells_can_be_sampled(grids):
            found = log_integral_by_cells(grids, model.values, goal, (settings.seed, 5), pool)
            return replace(model, log_normaliser=found[0], normaliser_error=found[1])
        rows = plan.sample.fitting_rows if plan.sample else np.inf
        most = _most_points(len(plan.domain.names), rows * plan.bases.thinning)
        return normalised(model, goal, int(most * settings.effort), (settings.seed, 5), pool)

"""The maximum likelihood projection of a known density: the minimiser of A(u) − ∫ p u dμ."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import numpy as np

from mpimap import __version__
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.backends.solvers import resolve_solver
from mpimap.backends.threads import one_thread
from mpimap.errors import ConvergenceError, InputError
from mpimap.fit.finish import finish
from mpimap.fit.plan import ends_of
from mpimap.grids.prior import Prior
from mpimap.model.report import Report
from mpimap.quadrature.choice import OnCells, OnPoints
from mpimap.quadrature.rule import SampledRule
from mpimap.queries.density import Density
from mpimap.settings import Settings
from mpimap.solve.methods import solve
from mpimap.solve.newton import TIGHT
from mpimap.solve.problem import Problem
from mpimap.solve.schemes import OnePrior
from mpimap.studies.box import moments, plan_on_box
from mpimap.studies.cubature import Pdf, SobolRule

# With no prior at all, the constant is undetermined, and u has no minimiser where p vanishes.
_VANISHING_STRENGTH = 1e-12
_WORST_LOAD_ERROR = 0.05


def project(
    pdf: Pdf,
    bounds: Any,
    level: int,
    *,
    method: str = "sparse",
    boundary: str = "free",
    periodic: Collection[int] = (),
    solver: str = "auto",
    memory: float = Settings.memory,
) -> Density:
    """The density on the grids that is nearest to `pdf` in Kullback–Leibler divergence.

    `pdf` is a Density, or a function of (count, dimension) rows. It is cut to the bounds, and need
    not be normalised.
    """
    settings = Settings(
        method=method, level=level, base="uniform", boundary=boundary, solver=solver, memory=memory
    )
    if method in ("auto", "linear"):
        raise InputError(f"method must be full, sparse, opticom or combination, not {method!r}")
    plan = plan_on_box(pdf, bounds, periodic, settings)
    solver, journal, pool = resolve_solver(solver), Journal(), Pool()
    with journal.phase("bin", "integrating the density"):
        known, load_error = moments(pdf, plan, memory)
    if not load_error < _WORST_LOAD_ERROR:
        raise ConvergenceError(
            f"two quadrature rules disagree on {load_error:.0%} of the density's mass: it is too "
            "narrow or too rough for these bounds"
        )
    sampled = None
    if isinstance(known.rule, SobolRule):  # the same points for A(u), so that the errors cancel
        points, weights = map(np.hstack, zip(*known.rule.blocks(), strict=True))
        sampled = SampledRule(np.ascontiguousarray(points), np.log(weights))
    prior = Prior(_VANISHING_STRENGTH, 2.0**level, ends_of(plan.domain, settings))
    quadrature = OnPoints(sampled) if sampled else OnCells(prior.strength, memory)
    problem = Problem(
        OnePrior(plan.levels, prior), plan.grids, known.loads, quadrature, solver, TIGHT
    )
    with one_thread(solver):
        solution = solve(problem, method, 1, journal, pool)
        model = finish(plan, solution, settings, journal, pool)
    objective = solution.objective_with(model.log_normaliser)
    report: Report = {
        "version": __version__,
        "columns": list(plan.domain.names),
        "method": method,
        "objective": objective,
        "converged": solution.converged,
        "divergence": objective + known.divergence,
        "load_error": load_error,
        "normaliser_error": model.normaliser_error,
        "settings": asdict(settings),
        "seconds": journal.seconds(),
    }
    return Density(model, report)

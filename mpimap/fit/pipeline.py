"""A whole fit: plan, bin, solve, normalise and report."""

from dataclasses import asdict, replace

from mpimap import __version__
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.backends.solvers import resolve_solver
from mpimap.backends.threads import one_thread
from mpimap.data.domain import Domain
from mpimap.data.order import Order
from mpimap.data.passes import Tally
from mpimap.errors import ConvergenceError, InputError, SteepnessError
from mpimap.fit.checkpoints import Loads, checkpointing
from mpimap.fit.coding import with_codings
from mpimap.fit.evidence import summarise
from mpimap.fit.finish import finish, refuse_exploited
from mpimap.fit.plan import Plan, make_plan
from mpimap.fit.problem import problems, whole_loads
from mpimap.grids.prior import Prior
from mpimap.io.atomic import PathLike
from mpimap.io.source import Source
from mpimap.model.model import Model
from mpimap.model.report import ComponentReport, Report, Smoothing
from mpimap.queries.density import Density
from mpimap.selection.light_rows import weight_warnings
from mpimap.settings import Settings
from mpimap.solve.methods import solve
from mpimap.solve.problem import Solution
from mpimap.solve.schemes import Scheme


def fit(
    source: Source,
    domain: Domain,
    settings: Settings,
    journal: Journal,
    pool: Pool,
    checkpoint: PathLike | None = None,
) -> Density:
    """Collective, within the pool's guard. Every rank gets the same density."""
    if settings.group_size > pool.size:
        raise InputError(f"group_size is {settings.group_size}, but there are {pool.size} ranks")
    solver, domain = resolve_solver(settings.solver), replace(domain, missing=settings.missing)
    saving = checkpointing(checkpoint, source, domain, settings, journal, pool)
    with one_thread(solver), saving as saved:
        plan = saved.stage(
            "plan", source, lambda rows: make_plan(rows, domain, settings, solver, journal, pool)
        )
        with journal.phase("bin", "binning the rows"):
            binned = saved.stage(
                "loads", source, lambda rows: Loads(*whole_loads(rows, plan, settings, pool))
            )
        loads, tally = binned.values, binned.tally
        rows = tally.prior_rows(source)
        method = settings.chosen_method
        memos = saved.memo("components"), saved.memo("progress")
        curable = SteepnessError if settings.one_prior else ConvergenceError
        for problem in problems(plan, loads, rows, settings, solver, journal, pool):
            try:
                solution = solve(problem, method, settings.group_size, journal, pool, *memos)
                model = finish(plan, solution, settings, journal, pool)
                refuse_exploited(solution, model)
                break
            except curable as error:
                failure, memos = error, (None, None)  # the saved work is the first problem's
        else:
            raise failure
    report = _report(plan, solution, model, problem.scheme, tally, rows)
    report |= {"method": method, "solver": solver, "ranks": pool.size, "settings": asdict(settings)}
    report["seconds"] = journal.seconds()
    with one_thread(solver):
        if plan.sample and plan.sample.completion:
            model = with_codings(model, plan.sample.completion, pool)
        evidence = summarise(plan, model, problem.scheme, report["effective_rows"], pool)
    return Density(model, report, evidence)


def _smoothing(prior: Prior) -> Smoothing:
    return {"strength": prior.strength, "beta": prior.beta, "order": prior.order}


def _report(
    plan: Plan, solution: Solution, model: Model, scheme: Scheme, tally: Tally, prior_rows: float
) -> Report:
    worth, tilt = plan.sample.worth if plan.sample else tally.effective_rows, plan.bases.tilt
    order = plan.sample.order if plan.sample else Order()
    prior, empty = scheme.prior, plan.found.empty.tolist() if plan.found else [0]
    components = [
        ComponentReport(
            levels=list(c.level),
            coefficient=coefficient,
            objective=c.objective,
            steps=c.steps,
            rank=c.rank,
            seconds=c.seconds,
            prior=_smoothing(scheme.prior_of(c.level)),
        )
        for c, coefficient in zip(solution.components, solution.coefficients, strict=True)
    ]
    return {
        "version": __version__,
        "columns": list(plan.domain.names),
        "rows": tally.rows,
        "empty_cells": {
            name: count for name, count in zip(plan.domain.names, empty, strict=False) if count
        },
        "incomplete_rows": empty[-1],
        "effective_rows": worth,
        "order": "chain" if order.chain else "independent",
        "grouped": order.grouped,
        "warnings": order.warnings
        + (weight_warnings(plan.sample, bool(tilt)) if plan.sample else []),
        "base": plan.bases.kind,
        "degree": prior.basis.degree,
        "alpha": prior.alpha(prior_rows),
        "beta": prior.beta,
        "strength": prior.strength,
        "tilt": _smoothing(tilt.prior) if tilt else None,
        "objective": solution.objective_with(model.log_normaliser),
        "duality_gap": solution.duality_gap,
        "converged": solution.converged,
        "steps": solution.steps,
        "quadrature": "sampled" if solution.normaliser_error is None else "tensor",
        "normaliser_error": model.normaliser_error,
        "quadrature_gap": model.log_normaliser - solution.log_normaliser,
        "held_out": plan.held_out,
        "components": components,
    }

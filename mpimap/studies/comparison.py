"""Every method at several levels, on one set of loads and under one prior."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.backends.solvers import resolve_solver
from mpimap.backends.threads import one_thread
from mpimap.data.domain import Domain
from mpimap.errors import InputError, SteepnessError
from mpimap.fit.budget import scheme
from mpimap.fit.finish import finish
from mpimap.fit.plan import Plan, make_plan
from mpimap.fit.problem import problems, whole_loads
from mpimap.grids.basis import BASES
from mpimap.grids.levels import Level, combination_coefficients, maximal
from mpimap.grids.scattered import Grids
from mpimap.io.source import Source
from mpimap.model.model import Model
from mpimap.quadrature.choice import exactly_integrable
from mpimap.settings import Settings
from mpimap.solve.components import solve_components
from mpimap.solve.methods import combine, solve
from mpimap.solve.problem import Problem, Solution
from mpimap.solve.schemes import OnePrior

METHODS = ("full", "best_component", "combination", "opticom", "sparse")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Entry:
    level: int
    method: str
    objective: float
    quadrature_error: float  # of j: a bound on a cell rule, a standard error on a sampled one
    seconds: float  # on the clock; all but `full` include the component solves
    model: Model


@dataclass(frozen=True)
class Comparison:
    base: str
    alpha: float | None
    beta: float
    entries: list[Entry]
    refusals: dict[int, str]  # why a level has no full grid

    def relative_error(self, entry: Entry) -> float | None:
        """(j − j(full)) / |j(full)|, the published measure."""
        for full in self.entries:
            if (full.level, full.method) == (entry.level, "full") and full.objective:
                return (entry.objective - full.objective) / abs(full.objective)
        return None


def compare(
    source: Source,
    domain: Domain,
    settings: Settings,
    levels: range,
    with_full: bool,
    journal: Journal,
    pool: Pool,
    so_far: Callable[[Comparison], None] = lambda _: None,
) -> Comparison:
    """Collective, within the pool's guard. Smoothing left out is chosen at the last level.

    `so_far` gets the finished entries whenever there are more. A level's full grid comes last.
    """
    if settings.group_size > pool.size:
        raise InputError(f"group_size is {settings.group_size}, but there are {pool.size} ranks")
    d, base, solver = len(domain.names), settings.base, resolve_solver(settings.solver)
    if base == "auto":  # a mixture can leave the grids, which are being compared, nothing to do
        base = "uniform" if d <= 3 else "marginals"
    settings = replace(settings, method="sparse", level=levels[-1], base=base)
    with one_thread(solver):
        plan = make_plan(source, domain, settings, solver, journal, pool)
        refusals = _oversize(d, levels, settings) if with_full else {}
        fulls = {n: (n,) * d for n in levels if with_full and n not in refusals}
        binned = replace(plan, levels=maximal([*plan.levels, *fulls.values()]))
        with journal.phase("bin", "binning the rows"):
            loads, tally = whole_loads(source, binned, settings, pool)
        rows, grids = tally.prior_rows(source), binned.grids
        posed = partial(
            problems,
            prior_rows=rows,
            settings=settings,
            solver=solver,
            journal=Journal(),
            pool=pool,
        )
        prior = next(posed(plan, loads)).scheme.prior

        def contest(finest: list[Level], run: Callable[[_Contest], Result]) -> Result:
            """With the first quadrature that is fine enough."""
            own = replace(plan, levels=finest)
            own_loads = np.hstack([grids.load_on(loads, level) for level in finest])
            same = partial(replace, scheme=OnePrior(finest, prior), grids=Grids(finest, plan.basis))
            for problem in posed(own, own_loads):
                try:
                    return run(_Contest(own, same(problem), settings, pool))
                except SteepnessError as error:
                    failure = error
            raise failure

        contest(scheme(d, 1, settings, base)[:1], _Contest.warm_up)
        entries: list[Entry] = []
        full_seconds: dict[int, float] = {}

        def full(level: int) -> Entry:
            began = time.perf_counter()
            entry = contest([(level,) * d], partial(_Contest.full, level=level))
            full_seconds[level] = time.perf_counter() - began
            return entry

        def result() -> Comparison:
            ordered = sorted(entries, key=lambda entry: (entry.level, METHODS.index(entry.method)))
            reasons = dict(sorted(refusals.items()))
            return Comparison(base, prior.alpha(rows), prior.beta, ordered, reasons)

        for level in levels:
            journal.say(f"level {level}: solving and combining the component grids")
            entries += contest(
                scheme(d, level, settings, base), partial(_Contest.combined, level=level)
            )
            so_far(result())
            if level not in fulls:
                continue
            try:
                if level > 1 and not full_seconds:
                    full(level - 1)  # for its time, which is a small part of the next one's
                journal.say(f"level {level}: solving the full grid{_outlook(full_seconds, d)}")
                entries.append(full(level))
            except InputError as error:  # its rule outgrew the memory, on every rank alike
                refusals[level] = str(error)
            so_far(result())
    return result()


def _outlook(seconds: dict[int, float], dimension: int) -> str:
    """From the time of the last full grid. The next has 2^d times its cells."""
    expected = seconds[max(seconds)] * 2**dimension if seconds else 0
    return f", in roughly {expected:,.0f} s; --no-full leaves it out" if expected >= 1 else ""


def _oversize(dimension: int, levels: range, settings: Settings) -> dict[int, str]:
    refusals = {}
    for level in levels:
        try:
            [grid] = scheme(dimension, level, replace(settings, method="full"), settings.base)
        except InputError as error:
            refusals[level] = str(error)
            continue
        # Such a grid would fit the noise of a sampled rule, and be no yardstick.
        if not exactly_integrable(Grids([grid], BASES[settings.basis_degree]), settings.memory):
            refusals[level] = "it has too many cells to be integrated accurately"
    return refusals


@dataclass(frozen=True)
class _Contest:
    """The methods on one set of grids. Each of its own methods is collective."""

    plan: Plan
    problem: Problem
    settings: Settings
    pool: Pool

    def warm_up(self) -> None:
        """So that loading the kernels is not charged to whichever method comes first."""
        solve(self.problem, "sparse", 1, Journal(), self.pool)

    def full(self, level: int) -> Entry:
        began = time.perf_counter()
        solution = self._alone(self.plan.levels[0])
        return self._entry(level, "full", solution, time.perf_counter() - began)

    def combined(self, level: int) -> list[Entry]:
        began = time.perf_counter()
        wanted = list(combination_coefficients(self.plan.levels))
        components = solve_components(self.problem, wanted, self.settings.group_size, self.pool)
        shared = time.perf_counter() - began
        best = min(components, key=lambda component: component.objective)
        entries = [self._entry(level, "best_component", self._alone(best.level), shared)]
        for method in METHODS[2:]:
            began = time.perf_counter()
            solution = combine(self.problem, components, method, self.pool)
            entries.append(
                self._entry(level, method, solution, shared + time.perf_counter() - began)
            )
        return entries

    def _alone(self, grid: Level) -> Solution:
        """One grid's solution, with its normaliser checked."""
        problem = replace(self.problem, scheme=OnePrior([grid], self.problem.scheme.prior))
        return solve(problem, "full", 1, Journal(), self.pool)

    def _entry(self, level: int, method: str, solution: Solution, seconds: float) -> Entry:
        # There are many solutions to normalise, and each one's error is reported.
        thrifty = replace(self.settings, effort=self.settings.effort / 8)
        model = finish(self.plan, solution, thrifty, Journal(), self.pool)
        objective = solution.objective_with(model.log_normaliser)
        return Entry(level, method, objective, model.normaliser_error, seconds, model)

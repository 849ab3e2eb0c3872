"""The terms of a default fit: which sets of columns get a grid, and how fine and smooth each is.

Over a product base the terms are the cliques of a thin graph, and hold all of the density's shape.
Over any other base they correct what it has got wrong.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.backends.pool import Pool
from mpimap.data.loads import FoldLoads
from mpimap.errors import ConvergenceError
from mpimap.grids.basis import BASES
from mpimap.grids.levels import active_axes, covers, maximal, on_axes
from mpimap.grids.prior import Ends, Prior
from mpimap.grids.scattered import Grids
from mpimap.measures.folds import FOLDS
from mpimap.quadrature.choice import OnBinnedPoints, OnMesh, OnPoints, Quadrature, cautious_meshes
from mpimap.selection.budget import Budget
from mpimap.selection.folds import Trials
from mpimap.selection.scout import scout
from mpimap.selection.structure import Axes
from mpimap.selection.terms import IDLE_STRENGTH, tune_term
from mpimap.selection.trial import Trial
from mpimap.settings import Settings
from mpimap.solve.problem import Solution
from mpimap.solve.schemes import Additive, Term

TRAINING_SHARE = 1 - 1 / FOLDS
_FEWEST_FOR_MOMENTS = 1000  # rows; with fewer, their own moments are too noisy to follow
_NEARLY_STRAIGHT = 0.02, 2.0  # a strength and β that leave a slope free, and most of one bend
_FIRST_LEVELS = {1: 4, 2: 3, 3: 2}  # by the number of a term's axes

Binner = Callable[[Grids, int], FoldLoads]  # from grids and a number of folds


@dataclass(frozen=True)
class Found:
    scheme: Additive  # its priors suit a trial's training rows
    loads: FoldLoads | None  # None if no grid pays
    solutions: list[Solution]  # of each trial, with the normaliser that its judge gives
    gain: float  # in the mean held-out log density, over the base


@dataclass(frozen=True)
class Search:
    """Its methods are collective."""

    ends: Ends
    budget: Budget
    settings: Settings
    solver: str
    pool: Pool

    def _prior(self, strength: float, beta: float) -> Prior:
        usual = Prior.of(1, 1, 1, self.ends, BASES[self.settings.basis_degree])
        return replace(usual, strength=strength, beta=beta)

    def _term(self, axes: Axes, level: int, strength: float, beta: float) -> Term:
        finest = self.budget.finest_on(axes)
        entries = [min(level, finest[axis]) for axis in axes]
        return Term(on_axes(len(finest), axes, entries), self._prior(strength, beta))

    def _trials(
        self, firsts: Sequence[Term], binner: Binner, rules: Sequence[tuple[Quadrature, Quadrature]]
    ) -> tuple[FoldLoads, Trials]:
        finest = maximal(self.budget.finest_on(term.axes) for term in firsts)
        loads = binner(Grids(finest, firsts[0].prior.basis), len(rules))
        return loads, Trials.of(loads, rules, TRAINING_SHARE * self.budget.rows, self.solver)

    def _tuned(
        self, firsts: Sequence[Term], trials: Trials, goals: Mapping[Axes, float]
    ) -> list[Term]:
        """The master hands out the terms."""

        def tune(first: Term, team: Pool) -> Term:
            limits = self.budget.finest_on(first.axes), self.budget.most_cells(len(first.axes))
            return tune_term(first, *limits, trials, team, goals.get(first.axes, -np.inf))

        return self.pool.map(tune, firsts, [len(term.axes) for term in firsts])

    def _judged(self, scheme: Additive, loads: FoldLoads, trials: Trials) -> Found:
        # Under one prior, only the grids are taken from here.
        method = "opticom" if self.settings.one_prior else self.settings.chosen_method
        solutions, gains = [], []
        for number in range(len(trials.folds)):
            solution = trials.solution(number, scheme, method, self.pool)
            gain, log_normaliser = trials.judged(number, solution, self.pool)
            solutions.append(replace(solution, log_normaliser=log_normaliser))
            gains.append(gain)
        return Found(scheme, loads, solutions, float(np.mean(gains)))

    def _with_moments(self, terms: list[Term]) -> list[Term]:
        """A column whose terms are all idle gets the coarsest grid, which gives it its moments.

        A slope can be too slight for the held-out rows to show, and still move the mean.
        """
        if self.budget.rows < _FEWEST_FOR_MOMENTS:
            return terms
        active = [term for term in terms if term.prior.strength != IDLE_STRENGTH]
        bare = (k for k in range(len(self.ends)) if not any(k in term.axes for term in active))
        return active + [self._term((axis,), 1, *_NEARLY_STRAIGHT) for axis in bare]

    def cliques(
        self,
        cliques: Sequence[Axes],
        binner: Binner,
        folds: int,
        goals: Mapping[Axes, float],
        earlier: Sequence[Term] = (),
    ) -> Found:
        """Over a base that is uniform on the cube. `earlier` terms stay, if they fit the mesh."""
        own, rows = replace(self, budget=self.budget.on_one_mesh(cliques)), self.budget.rows
        firsts = [own._term(axes, _FIRST_LEVELS[len(axes)], 1 / rows, 4.0) for axes in cliques]
        loads, trials = own._trials(firsts, binner, [(OnMesh(), OnMesh().finer)] * folds)
        kept = {term.axes: term for term in earlier if covers(own.budget.finest, term.level)}
        fresh = own._tuned([first for first in firsts if first.axes not in kept], trials, goals)
        if any(term.gain < goals.get(term.axes, -np.inf) for term in fresh):
            raise ConvergenceError("the grids are too coarse for this density")
        scheme = Additive(own._with_moments([*kept.values(), *fresh]))
        for mesh, caution in cautious_meshes(scheme.levels, self.settings.memory):
            try:
                return self._judged(scheme.scaled(caution), loads, trials.under(mesh))
            except ConvergenceError as error:
                failure = error
        raise failure

    def corrections(self, sampled: Sequence[Trial], binner: Binner) -> Found:
        """Over any base, of which each trial has sampled points."""
        d, budget, cubic = len(self.ends), self.budget, self.settings.basis_degree > 1
        firsts = [
            self._term(
                tuple(active_axes(c.level)),
                max(max(c.level) - cubic, 2),
                c.strength / 4,
                2.0 ** max(c.level),
            )
            for c in scout(sampled, budget, self.pool)
        ]
        if d <= 3 and budget.rows > 2 * budget.sample_rows and all(len(t.axes) < d for t in firsts):
            # The other rows can show errors that the sample cannot.
            firsts.append(self._term(tuple(range(d)), _FIRST_LEVELS[d] + 1, 0.1, 16.0))
        nothing = Found(
            Additive([self._term((k,), 2, IDLE_STRENGTH, 4.0) for k in range(d)]), None, [], 0.0
        )
        if not firsts:
            return nothing
        rules = [(OnBinnedPoints(trial.rule), OnPoints(trial.fresh)) for trial in sampled]
        loads, trials = self._trials(firsts, binner, rules)
        terms = [term for term in self._tuned(firsts, trials, {}) if term.gain > 0]
        if not terms:
            return nothing
        try:
            found = self._judged(Additive(terms), loads, trials)
        except ConvergenceError:
            return nothing
        return found if found.gain > 0 else nothing

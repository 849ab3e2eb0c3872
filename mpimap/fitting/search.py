"""The set of component grids, grown from single columns to pairs and triples where that pays.

A *term* is a set of columns. It has one grid, with the same level on each of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError
from mpimap.fitting.smoothing import Attempt, Tuner
from mpimap.fitting.trial import Trial
from mpimap.grids.levels import Level, active_axes, covers, node_count, node_shape, on_axes
from mpimap.grids.prior import Ends, Prior
from mpimap.grids.rule import SampledRule
from mpimap.grids.scattered import Grids
from mpimap.grids.sparse_basis import SparseBasis
from mpimap.grids.tensor import apply_axes, apply_stencil
from mpimap.model.grid_space import GridSystem
from mpimap.model.objective import normalise

Term = tuple[int, ...]

START_LEVEL = 4
_LEVELS = {1: (4, 6, 8, 10), 2: (3, 4, 5, 6, 7, 8), 3: (2, 3, 4, 5)}  # by the size of a term
_STRENGTHS = (0.03, 0.3, 3.0)
SIGNIFICANCE = 1.0


@dataclass(frozen=True)
class Candidate:
    level: Level
    prior: Prior
    gain: float  # held out
    error: float

    @property
    def safe_gain(self) -> float:
        return self.gain - SIGNIFICANCE * self.error


@dataclass(frozen=True)
class _Residual:
    """What a trial's current solution leaves unexplained."""

    trial: Trial
    coefficients: Floats
    masses: Floats
    fresh_masses: Floats


def _masses(rule: SampledRule, grids: Grids, values: Floats, pool: Pool) -> Floats:
    own = rule.share(pool.rank, pool.size)
    return np.hstack(pool.gather(normalise(own.evaluate(grids, values) + own.log_weights, pool)[0]))


class _Scout:
    """Scores a grid by one Newton step on it alone, against the held-out rows."""

    def __init__(self, tuner: Tuner, current: Attempt) -> None:
        self._tuner, self._current = tuner, current
        self._basis = SparseBasis(current.grids.levels, current.prior)
        grids, pool = current.grids, tuner.pool
        self._residuals = [
            _Residual(
                trial,
                self._basis.from_sum(grids, values),
                _masses(trial.rule, grids, values, pool),
                _masses(trial.fresh, grids, values, pool),
            )
            for trial, values in zip(tuner.trials, current.values, strict=True)
        ]

    def score(self, level: Level) -> Candidate:
        old, grids, shape = self._current.prior, Grids([level]), node_shape(level)
        priors = [Prior(strength, 2.0 ** max(level), old.ends) for strength in _STRENGTHS]
        system = GridSystem(level, old, self._tuner.solver, Pool())
        duals = [axis.dual for axis in old.bases(level)]
        gains, variances = np.zeros(len(priors)), np.zeros(len(priors))
        for residual in self._residuals:
            trial = residual.trial
            stencil = trial.rule.stencil(level, residual.masses)
            moments = apply_stencil(shape, stencil, np.ones(grids.size))
            pull = old.strength * apply_axes(
                duals, residual.coefficients[self._basis.indices(level)]
            )
            descent = trial.training.load(grids, Pool()) - moments - pull
            held_out = trial.validation.load(grids, Pool())
            held_out -= trial.fresh.moments(grids, residual.fresh_masses)
            for k, prior in enumerate(priors):
                system.factor(stencil + prior.stencil(level))
                step = system.solve(descent)
                variance = step @ apply_stencil(shape, stencil, step) - (moments @ step) ** 2
                gains[k] += (held_out @ step - variance / 2) / len(self._residuals)
                variances[k] += variance / len(self._residuals)
        errors = np.sqrt(np.abs(variances) * self._tuner.noise)
        options = map(Candidate, [level] * len(priors), priors, gains, errors)
        return max(options, key=lambda candidate: candidate.safe_gain)

    def best_of(self, most_nodes: float, term: Term, _: Pool) -> Candidate | None:
        """Finer grids are tried while they do better. On one column all are: they cost little."""
        found: list[Candidate] = []
        for entry in _LEVELS[len(term)]:
            level = on_axes(len(self._current.prior.ends), term, [entry] * len(term))
            if any(covers(held, level) for held in self._current.grids.levels):
                continue
            if node_count(level) > most_nodes:
                break
            self._tuner.pool.pulse()
            found.append(self.score(level))
            if (
                len(term) > 1
                and len(found) > 1
                and found[-1].safe_gain < max(found[-2].safe_gain, 0)
            ):
                break
        return max(found, key=lambda candidate: candidate.safe_gain, default=None)


def _terms(dimension: int, levels: Sequence[Level]) -> list[Term]:
    """Every column and pair, and each triple of which two pairs have paid."""
    pairs = {pair for level in levels for pair in combinations(active_axes(level), 2)}
    triples = [
        triple
        for triple in combinations(range(dimension), 3)
        if sum(pair in pairs for pair in combinations(triple, 2)) >= 2
    ]
    return [*combinations(range(dimension), 1), *combinations(range(dimension), 2), *triples]


def grow(tuner: Tuner, ends: Ends, size: float, rounds: int, say: Callable[[str], None]) -> Attempt:
    """Collective. `size` is the number of independent rows."""
    d, effort, pool = len(ends), tuner.settings.effort, tuner.pool
    singles = [on_axes(d, [axis], [START_LEVEL]) for axis in range(d)]
    weak = tuner.allowed(Prior(10.0, 2.0**START_LEVEL, ends))
    best = tuner.attempt(singles, weak, None)
    most_nodes = min(max(8 * size, 300), 17_000 * effort, tuner.settings.memory * 2e4)
    terms = _terms(d, [])
    for _ in range(rounds):
        if not best.values:
            raise ConvergenceError("no grid can be solved with this alpha; try a larger one")
        scout = _Scout(tuner, best)
        costs = [3.0 ** len(term) for term in terms]
        scored = pool.map(partial(scout.best_of, most_nodes), terms, costs)
        paying = [c for c in scored if c and c.safe_gain > max(0.5 * tuner.noise, 2e-5)]
        paying.sort(key=lambda candidate: -candidate.safe_gain)
        paying = [c for c in paying if c.safe_gain > 0.03 * paying[0].safe_gain]
        paying = paying[: math.ceil(2 * d * effort)]
        if not paying:
            break
        levels = best.grids.levels + [candidate.level for candidate in paying]
        prior = tuner.allowed(paying[0].prior) if paying[0].gain > best.gain else best.prior
        grown = tuner.tune(tuner.attempt(levels, prior, best))
        say(f"{len(grown.grids.levels)} grids add {grown.gain:.4f} to the held-out score")
        if grown.gain <= best.gain:
            break
        best = grown
        # A term that showed no promise is not asked again.
        idle = {term for term, c in zip(terms, scored, strict=True) if not c or c.safe_gain <= 0}
        asked = set(_terms(d, [])) - set(terms)
        terms = [term for term in _terms(d, best.grids.levels) if term not in idle | asked]
    return best


def climb_levels(tuner: Tuner, ends: Ends, schemes: Sequence[list[Level]]) -> Attempt:
    """The best of a nested sequence of schemes, tried until one does no better. Collective."""
    best = None
    for levels in schemes:
        prior = best.prior if best else tuner.allowed(Prior(0.1, 10.0, ends))
        attempt = tuner.tune(tuner.attempt(levels, prior, best))
        if best and attempt.gain <= best.gain + tuner.noise:
            break
        best = attempt
        if not best.values:
            raise ConvergenceError("no grid can be solved with this alpha; try a larger one")
    assert best is not None
    return best

"""One term's resolution and prior, chosen by held-out likelihood on that term's grid alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import Level, active_axes, cell_count, covers
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.selection.folds import Trials
from mpimap.solve.grid_space import ThriftyGridSpace
from mpimap.solve.newton import newton
from mpimap.solve.objective import evaluate
from mpimap.solve.schemes import Term

IDLE_STRENGTH = 30.0  # under it a grid changes nearly nothing
_SIGNIFICANCE = 2.0  # standard errors, for a term that was the best of many tries
_MOST_STEPS = 40  # of Newton's method; a fit that needs more is too steep for its grid
_MOST_DISAGREEMENT = 0.05  # between two rules, on a log normaliser
_FEWEST_FOR_THIRD_ORDER = 2**14  # rows
_STEP = 4.0  # between strengths
_STRENGTHS = (1e-18, 100.0)
_WIDEST_SPECTRUM = 1e11  # of the prior's matrix; Cholesky's method fails not far beyond
_ROUGH_SHARE = 0.03  # of a level's gain: what may be left untuned if a finer level follows
_DECAY = 8.0  # a level's gain over the next one's, at least, once the density is resolved


Move = Callable[[Prior], Prior]


def _shorter(prior: Prior) -> Prior:
    """With half the correlation length."""
    return replace(prior, beta=2 * prior.beta)


def _longer(prior: Prior) -> Prior:
    return replace(prior, beta=prior.beta / 2)


def _other_order(prior: Prior) -> Prior:
    return replace(prior, order=3 if prior.order == 2 else 2)


class _OnGrid:
    """Fits on one grid. The linear solvers are set up once, for all the priors that are tried."""

    def __init__(self, level: Level, prior: Prior, trials: Trials, team: Pool) -> None:
        self.level, self._team, self._basis = level, team, prior.basis
        self._chance = trials.chance
        grid, self._parts = Grids([level], prior.basis), []
        for fold in trials.folds:
            training, held_out = (
                trials.grids.load_on(loads, level) for loads in (fold.training, fold.held_out)
            )
            rule, judge = fold.quadrature.on_grid(grid), fold.judge.on_grid(grid)
            space = ThriftyGridSpace(level, training, prior, rule, trials.solver, team)
            log_mass = judge.weigh(judge.evaluate(grid, 0 * training), Pool())[1]
            self._parts.append((space, held_out, judge, log_mass))
        # An estimate's own error is half its degrees of freedom over the rows, and perhaps a tenth
        # of the cells are free. A small share of that is not worth any work.
        self.negligible = (1 + cell_count(level) / 200) / trials.rows

    def allowed(self, prior: Prior) -> Prior:
        """With a β that is neither too small to solve with, nor larger than the grid can show."""
        cells = 2.0 ** np.array([entry for entry in self.level if entry])
        spread = _WIDEST_SPECTRUM ** (1 / (2 * prior.order * len(cells)))
        least = max(math.exp(np.log(cells).mean()) / spread, 2.0)
        beta = float(np.clip(prior.beta, least, max(2 * cells.max(), least)))
        return replace(prior, strength=float(np.clip(prior.strength, *_STRENGTHS)), beta=beta)

    def attempt(self, prior: Prior, near: Term) -> Term:
        solutions, gains = [], []
        for number, (space, held_out, judge, log_mass) in enumerate(self._parts):
            space.set_prior(prior)
            start = np.zeros(len(held_out))
            if near.values:
                start = self._basis.prolong(near.values[number], near.level, self.level)
            try:
                found = newton(
                    space, evaluate(space, start), 4 * self.negligible, most_steps=_MOST_STEPS
                )
            except ConvergenceError:  # a prior too weak to solve with is no candidate
                return replace(near, gain=-np.inf)
            solutions.append(values := found.at.coefficients)
            log_normaliser = judge.weigh(judge.evaluate(space.grids, values), Pool())[1]
            if abs(log_normaliser - found.at.log_normaliser) > _MOST_DISAGREEMENT:
                return replace(near, gain=-np.inf)  # it peaks between the points of both rules
            gains.append(held_out @ values - log_normaliser + log_mass)
        return Term(self.level, prior, solutions, float(np.mean(gains)))

    def lead(self, term: Term, other: Term, errors: float = 1.0) -> float:
        """What `term` gains on `other`, whose grid is no finer, less so many standard errors."""
        if not (term.values and np.isfinite(term.gain)):
            return -np.inf
        space, change = self._parts[0][0], term.values[0]
        if other.values:
            change = change - self._basis.prolong(other.values[0], other.level, self.level)
        masses = space.rule.weigh(term.values[0], self._team)[0]
        change = change - space.moments(masses) @ change
        variance = self._team.sum(space.rule.second_moments(space.grids, masses)(change)) @ change
        return term.gain - other.gain - errors * math.sqrt(abs(variance) * self._chance)

    def reshaped(self, near: Term, shape: Prior) -> Prior:
        """With this β and order, and as large a penalty on the known solution as it has now."""
        prior = self.allowed(shape)
        if not near.values:
            return prior
        old, new = (
            p.times(near.level, near.values[0]) @ near.values[0] for p in (near.prior, prior)
        )
        return (
            self.allowed(replace(prior, strength=prior.strength * old / new)) if new > 0 else prior
        )

    def best_strength(self, prior: Prior, near: Term, least_gain: float) -> Term:
        """Step from this prior while it pays, and end at the top of a parabola."""
        known = near.values and (near.level, near.prior) == (self.level, prior)
        tried = {0: near if known else self.attempt(prior, near)}  # by the power of _STEP
        here, direction = 0, -1 if np.isfinite(tried[0].gain) else 1
        while here + direction not in tried:
            moved = replace(prior, strength=prior.strength * _STEP ** (here + direction))
            if self.allowed(moved) != moved:
                return tried[here]
            ahead = tried[here + direction] = self.attempt(moved, tried[here])
            if ahead.gain > tried[here].gain + least_gain or np.isinf(tried[here].gain):
                here += direction
            elif ahead.gain > tried[here].gain:
                return ahead
            else:
                direction = -direction
        return _interpolated(tried[here - 1], tried[here], tried[here + 1])

    def polished(self, best: Term, moves: Sequence[Move], least_gain: float) -> Term:
        """Try each move, and repeat one that pays."""
        tried = {(best.prior.beta, best.prior.order)}
        for move in moves if np.isfinite(best.gain) else ():
            while True:
                prior = self.reshaped(best, move(best.prior))
                if (prior.beta, prior.order) in tried:
                    break
                tried.add((prior.beta, prior.order))
                other = self.best_strength(prior, best, least_gain)
                lead = self.lead(other, best)
                best = other if lead > 0 else best
                if lead < least_gain:
                    break
        return best


def _interpolated(before: Term, best: Term, after: Term) -> Term:
    """The best term, with the strength and the gain that a parabola through the three promises."""
    slope, bend = (after.gain - before.gain) / 2, before.gain + after.gain - 2 * best.gain
    if not -np.inf < bend < 0:
        return best
    strength = best.prior.strength * (after.prior.strength / best.prior.strength) ** (-slope / bend)
    prior = replace(best.prior, strength=strength)
    return replace(best, prior=prior, gain=best.gain - slope**2 / (2 * bend))


def _refinements(level: Level, finest: Level, most_cells: float) -> Iterator[Level]:
    """Every axis at once if that is allowed, or else each axis alone."""
    every = tuple(entry and min(entry + 1, top) for entry, top in zip(level, finest, strict=True))
    if every != level and cell_count(every) <= most_cells:
        yield every
        return
    for axis in active_axes(level):
        finer = (*level[:axis], level[axis] + 1, *level[axis + 1 :])
        if covers(finest, finer) and cell_count(finer) <= most_cells:
            yield finer


def _promise(term: Term, trials: Trials, level: Level) -> float:
    """How far training and held-out rows agree on what a term's fit misses on a finer grid."""
    fold, grid = trials.folds[0], Grids([level], term.prior.basis)
    values = grid.collect([(term.level, term.values[0])]) if term.values else np.zeros(grid.size)
    rule = fold.quadrature.on_grid(grid)
    fitted = rule.moments(grid, rule.weigh(values, Pool())[0])
    training, held_out = (
        trials.grids.load_on(own, level) for own in (fold.training, fold.held_out)
    )
    return float((training - fitted) / (fitted + 1 / trials.rows) @ (held_out - fitted))


def tune_term(
    first: Term, finest: Level, most_cells: float, trials: Trials, team: Pool, goal: float
) -> Term:
    """Refine the grid while that pays, from a first level and prior. Collective over the team.

    It stops early if one more such step would still leave the gain short of the `goal`.
    """
    grid = _OnGrid(first.level, first.prior, trials, team)
    best = grid.attempt(grid.allowed(first.prior), first)
    step = max(best.gain, 0)
    best = grid.best_strength(best.prior, best, max(_ROUGH_SHARE * step, grid.negligible))
    reached = best.level
    while levels := list(_refinements(reached, finest, most_cells)):
        level = levels[0] if len(levels) == 1 else max(levels, key=partial(_promise, best, trials))
        finer = _OnGrid(level, best.prior, trials, team)
        found = finer.attempt(finer.reshaped(best, best.prior), best)
        least_gain = max(_ROUGH_SHARE * (found.gain - best.gain), finer.negligible)
        found = finer.best_strength(found.prior, found, least_gain)
        found = finer.polished(found, [_shorter], least_gain)
        step, reached = found.gain - best.gain, finer.level
        # One axis goes through many levels, and one of those would gain by chance.
        if step > finer.negligible and (len(best.axes) > 1 or finer.lead(found, best) > 0):
            grid, best = finer, found
        if best.gain + max(step, 0) < goal:
            return best
        # One axis is cheap at any level, and may have detail that no coarser level hints at.
        if step < _DECAY * finer.negligible and len(best.axes) > 1:
            break
    # The third order falls fastest past the rows, and few rows cannot tell if that is too fast.
    either_order = best.prior.basis.degree > 1 and trials.rows >= _FEWEST_FOR_THIRD_ORDER
    moves = [_other_order, _longer, _shorter] if either_order else [_longer, _shorter]
    best = grid.polished(best, moves, grid.negligible)
    idle = Term(first.level, replace(first.prior, strength=IDLE_STRENGTH))
    return best if grid.lead(best, idle, _SIGNIFICANCE) > 0 else idle

"""The set of component grids, grown from single columns to pairs and triples where that pays.

A *term* is a set of columns. It has one grid, with the same level on each of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from mpimap.backends.pool import Pool
from mpimap.data.sample import Sample
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import Level, active_axes, covers, maximal, node_count, on_axes
from mpimap.grids.prior import MAX_BASIS_LEVEL, Ends, Prior
from mpimap.selection.scout import Candidate, Scout
from mpimap.selection.smoothing import Attempt, Tuner

Term = tuple[int, ...]

_START_LEVEL = 4
_LEVELS = {1: range(10, 2, -1), 2: range(8, 2, -1), 3: range(5, 1, -1)}  # by the size of a term
_SIGNIFICANCE = 3.2  # standard errors; many grids are scouted
_LEAST_SHARE = 0.05  # of the gain so far, or of the best candidate's
_MOST_NODES = 17_000


def _terms(dimension: int, levels: Sequence[Level]) -> list[Term]:
    """Every column and pair, and each triple of which two pairs have paid."""
    pairs = {pair for level in levels for pair in combinations(active_axes(level), 2)}
    triples = [
        triple
        for triple in combinations(range(dimension), 3)
        if sum(pair in pairs for pair in combinations(triple, 2)) >= 2
    ]
    return [*combinations(range(dimension), 1), *combinations(range(dimension), 2), *triples]


def _least_gain(size: float, tuner: Tuner) -> float:
    """Less is lost in the noise of any score, and not worth a grid's cost."""
    return 3 / size**0.75 / tuner.settings.effort**0.5


def _paying(tuner: Tuner, best: Attempt, sample: Sample) -> list[Candidate]:
    """The best grid of each term that is likely to pay, the best first. Collective."""
    d, effort = len(best.prior.ends), tuner.settings.effort
    size, terms = sample.size, _terms(d, best.grids.levels)
    # No cell should be finer than a recording step; about half of the values are in the tails.
    finest = [
        max(step.count.bit_length() - 2, 2) if step else MAX_BASIS_LEVEL for step in sample.steps
    ]
    most_nodes = min(max(8 * size, 300), _MOST_NODES * effort, tuner.settings.memory * 2e4)
    scout = Scout(tuner, best)

    def best_grid(term: Term, team: Pool) -> Candidate | None:
        levels = [
            on_axes(d, term, [min(entry, finest[axis]) for axis in term])
            for entry in _LEVELS[len(term)]
        ]
        levels = [level for level in dict.fromkeys(levels) if node_count(level) <= most_nodes]
        levels = [new for new in levels if not any(covers(old, new) for old in best.grids.levels)]
        found = scout.candidates(levels) if levels else []
        found = [candidate for candidate in found if candidate.significance > _SIGNIFICANCE]
        # A finer grid must earn its cost.
        return max(found, key=lambda c: c.gain * node_count(c.level) ** -0.1, default=None)

    found = filter(None, tuner.pool.map(best_grid, terms, [2.0 ** len(term) for term in terms]))
    ranked = sorted(found, key=lambda candidate: -candidate.gain)
    # Grids that share columns may all be seeing the same thing, so the simplest goes first.
    ranked = [
        candidate
        for candidate in ranked
        if candidate.gain > 1.5 * sum(part.gain for part in ranked if _within(part, candidate))
    ]
    if not ranked:
        return []
    least = max(
        _least_gain(size, tuner), min(_LEAST_SHARE * max(ranked[0].gain, best.gain), 0.015) / effort
    )
    return [candidate for candidate in ranked if candidate.gain > least][
        : math.ceil(2 * d * effort)
    ]


def _within(part: Candidate, whole: Candidate) -> bool:
    return set(active_axes(part.level)) < set(active_axes(whole.level))


def grow(
    tuner: Tuner, ends: Ends, sample: Sample, rounds: int, say: Callable[[str], None]
) -> Attempt:
    """Collective."""
    d, size = len(ends), sample.size
    singles = [on_axes(d, [axis], [_START_LEVEL]) for axis in range(d)]
    best = tuner.attempt(singles, tuner.allowed(Prior(30.0, 2.0**_START_LEVEL, ends)), None)
    if not best.values:
        raise ConvergenceError("no grid can be solved with this alpha; try a larger one")
    start = best
    for _ in range(rounds):
        if not (paying := _paying(tuner, best, sample)):
            break
        levels = best.grids.levels + [candidate.level for candidate in paying]
        nodes = sum(map(node_count, maximal(levels)))
        if afresh := best is start or paying[0].gain > best.gain:
            # Below nodes / rows, a single row would raise a spike.
            strength = max(paying[0].strength, nodes / size)
            prior = Prior(strength, 2.0 ** (max(paying[0].level) + 1), ends)
        else:
            prior = replace(
                best.prior, strength=best.prior.strength * (nodes / best.grids.size) ** 0.7
            )
        prior = tuner.allowed(prior)
        grown = tuner.tune(tuner.attempt(levels, prior, best), afresh)
        say(f"{len(grown.grids.levels)} grids add {grown.gain:.4f} to the held-out score")
        if grown.gain <= best.gain + _least_gain(size, tuner) / 2:
            break
        earlier, best = best, grown
        if best.gain < earlier.gain + 4 * tuner.negligible(best.gain):
            break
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

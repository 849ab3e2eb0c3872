"""Which sets of columns a base has got wrong: a quick test of many more than could be solved.

It takes one Newton step on a grid of hats with the Hessian lumped, and tries it on held-out rows.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy import sparse

from mpimap.backends.pool import Pool
from mpimap.grids.basis import HATS
from mpimap.grids.levels import Level, active_axes, cell_count, on_axes
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import Matrix, apply_axes, dense_if_small
from mpimap.selection.budget import Budget
from mpimap.selection.folds import chance_gain
from mpimap.selection.trial import Trial, Weighted

_STRENGTHS = (0.3, 3.0)
_SIGNIFICANCE = 3.2  # standard errors; many grids are tested
_LEAST_SHARE = 0.05  # of the best candidate's gain


@dataclass(frozen=True)
class Candidate:
    level: Level
    strength: float
    gain: float  # held out
    significance: float  # of the gain, in standard errors


@cache
def _local_mean(level: int) -> Matrix:
    """The mass matrix of one axis, with its rows scaled to sum to about 1."""
    size = 2**level + 1
    matrix = sparse.diags_array([1 / 6, 2 / 3, 1 / 6], offsets=[-1, 0, 1], shape=(size, size))
    return dense_if_small(matrix.tocsr())


def _tested(
    levels: list[Level], sets: Sequence[Sequence[Weighted]], noise: float
) -> list[Candidate]:
    """For nested levels, the finest first."""
    finest, sums = Grids(levels[:1], HATS), np.zeros((3, len(levels), len(_STRENGTHS)))
    for own in sets:
        loads = [points.load(finest, Pool()) for points in own]
        for k, level in enumerate(levels):
            loads = [HATS.restrict(load, levels[max(k - 1, 0)], level) for load in loads]
            fitted, fresh, training, validation = loads
            means = [_local_mean(entry) for entry in level if entry]
            for column, strength in enumerate(_STRENGTHS):
                step = (training - fitted) / (fitted + strength / len(fitted))
                step -= step @ fitted
                squares = step * apply_axes(means, step)
                sums[:, k, column] += (
                    step @ (validation - fresh),
                    squares @ fresh,
                    squares @ validation,
                )
    slopes, variances, seen = sums / len(sets)
    variances = np.abs(variances) + 1e-300
    # One held-out row that falls on a training row makes a large slope, but a large spread too.
    significance = slopes / np.sqrt(np.maximum(variances, seen) * noise)
    length = (slopes / variances).clip(0.1, 2)
    gains = length * slopes - length**2 * variances / 2
    # A step that is best shortened shows that the prior should be stronger.
    strengths = np.maximum((1 + np.array(_STRENGTHS)) / length - 1, 0.1)
    return [
        Candidate(level, strengths[k, best], gains[k, best], significance[k, best])
        for k, (level, best) in enumerate(zip(levels, gains.argmax(1), strict=True))
    ]


def _within(part: Candidate, whole: Candidate) -> bool:
    return set(active_axes(part.level)) < set(active_axes(whole.level))


def scout(
    trials: Sequence[Trial], budget: Budget, pool: Pool, known: Collection[tuple[int, ...]] = ()
) -> list[Candidate]:
    """The best grid of each set of up to three columns that is likely to pay. Collective.

    The `known` sets have their grids already.
    """
    d, noise = len(budget.finest), chance_gain([trial.validation_rows for trial in trials])
    sets = [(t.rule_masses, t.fresh_masses, t.training, t.validation) for t in trials]

    def best_grid(axes: tuple[int, ...], _: Pool) -> Candidate | None:
        if axes in known:
            return None
        top = budget.finest_on(axes)
        levels = [
            on_axes(d, axes, [min(entry, top[k]) for k in axes]) for entry in range(max(top), 1, -1)
        ]
        most = min(8 * budget.sample_rows + 300, 2**14 * budget.effort)
        levels = [level for level in dict.fromkeys(levels) if cell_count(level) <= most]
        found = (
            [c for c in _tested(levels, sets, noise) if c.significance > _SIGNIFICANCE]
            if levels
            else []
        )
        # A finer grid must earn its cost.
        return max(found, key=lambda c: c.gain * cell_count(c.level) ** -0.1, default=None)

    found = list(
        filter(None, pool.map(best_grid, [*combinations(range(d), 1), *combinations(range(d), 2)]))
    )
    gains: dict[tuple[int, ...], float] = {
        pair: 0.0 for axes in known for pair in combinations(axes, 2)
    }
    gains |= {tuple(active_axes(candidate.level)): candidate.gain for candidate in found}
    links = {
        t: [gains[p] for p in combinations(t, 2) if p in gains] for t in combinations(range(d), 3)
    }
    # Those come first whose pairs show the most misfit.
    triples = sorted(
        (t for t in links if len(links[t]) >= 2), key=lambda t: -round(sum(links[t]), 9)
    )
    found += filter(None, pool.map(best_grid, triples[: 8 * d]))
    # Grids that share columns may all be seeing the same thing, so the simplest goes first.
    found = [
        c for c in found if c.gain > 1.5 * sum(part.gain for part in found if _within(part, c))
    ]
    found.sort(key=lambda candidate: -candidate.gain)
    # Less than this is lost in the noise of any score, and not worth a grid's cost.
    least = 3 / budget.sample_rows**0.75 / budget.effort**0.5
    least = max(least, min(_LEAST_SHARE * found[0].gain, 0.015) / budget.effort) if found else least
    return [candidate for candidate in found if candidate.gain > least][
        : math.ceil(d * budget.effort)
    ]

"""A quick estimate of what a grid would add, for many more grids than could be solved."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level, node_count
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import Matrix, apply_axes, dense_if_small, restrict
from mpimap.quadrature.rule import SampledRule
from mpimap.selection.smoothing import Attempt, Tuner

_STRENGTHS = (0.3, 3.0)


@dataclass(frozen=True)
class Candidate:
    level: Level
    strength: float
    gain: float  # held out
    significance: float  # of the gain, in standard errors


def _masses(rule: SampledRule, grids: Grids, values: Floats, pool: Pool) -> Floats:
    own = rule.share(pool.rank, pool.size)
    return np.hstack(pool.gather(own.weigh(own.evaluate(grids, values), pool)[0]))


@cache
def _local_mean(level: int) -> Matrix:
    """The mass matrix of one axis, with its rows scaled to sum to about 1."""
    size = 2**level + 1
    matrix = sparse.diags_array([1 / 6, 2 / 3, 1 / 6], offsets=[-1, 0, 1], shape=(size, size))
    return dense_if_small(matrix.tocsr())


class Scout:
    """Takes one Newton step on a grid with the Hessian lumped, and tests it on held-out rows."""

    def __init__(self, tuner: Tuner, current: Attempt) -> None:
        """Collective."""
        self._tuner = tuner
        self._masses = [
            [_masses(rule, current.grids, values, tuner.pool) for rule in (trial.rule, trial.fresh)]
            for trial, values in zip(tuner.trials, current.values, strict=True)
        ]

    def candidates(self, levels: list[Level]) -> list[Candidate]:
        """For nested levels, the finest first."""
        alone, finest = Pool(), Grids(levels[:1])
        sums = np.zeros((3, len(levels), len(_STRENGTHS)))
        for trial, (masses, fresh_masses) in zip(self._tuner.trials, self._masses, strict=True):
            loads = [trial.rule.moments(finest, masses), trial.fresh.moments(finest, fresh_masses)]
            loads += [trial.training.load(finest, alone), trial.validation.load(finest, alone)]
            for k, level in enumerate(levels):
                loads = [restrict(load, levels[max(k - 1, 0)], level) for load in loads]
                fitted, fresh, training, validation = loads
                means = [_local_mean(entry) for entry in level if entry]
                for column, strength in enumerate(_STRENGTHS):
                    step = (training - fitted) / (fitted + strength / node_count(level))
                    step -= step @ fitted
                    squares = step * apply_axes(means, step)
                    sums[:, k, column] += (
                        step @ (validation - fresh),
                        squares @ fresh,
                        squares @ validation,
                    )
        slopes, variances, seen = sums / len(self._masses)
        variances = np.abs(variances) + 1e-300
        # One held-out row that falls on a training row makes a large slope, but a large spread too.
        significance = slopes / np.sqrt(np.maximum(variances, seen) * self._tuner.noise)
        length = (slopes / variances).clip(0.1, 2)
        gains = length * slopes - length**2 * variances / 2
        # A step that is best shortened shows that the prior should be stronger.
        strengths = np.maximum((1 + np.array(_STRENGTHS)) / length - 1, 0.1)
        return [
            Candidate(level, strengths[k, best], gains[k, best], significance[k, best])
            for k, (level, best) in enumerate(zip(levels, gains.argmax(1), strict=True))
        ]

"""One fold's version of the problem, on sampled points and the sample's rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats, kish
from mpimap.backends.pool import Pool
from mpimap.data.sample import Sample
from mpimap.grids.scattered import Grids
from mpimap.measures.columns import to_unit
from mpimap.measures.measure import Measure
from mpimap.quadrature.rule import SampledRule
from mpimap.selection.bases import MOST_TRIALS, Bases, Tilt
from mpimap.settings import Settings


def power_of_two(wanted: float, least: int, most: float) -> int:
    return 2 ** round(math.log2(min(max(wanted, least), max(most, least))))


@dataclass(frozen=True)
class Weighted:
    """Points of the unit cube, with weights that sum to 1."""

    points: Floats
    weights: Floats

    def load(self, grids: Grids, pool: Pool) -> Floats:
        """Collective."""
        own = pool.share(len(self.weights))
        return pool.sum(grids.bin(self.points[:, own], self.weights[own]))


@dataclass(frozen=True)
class Trial:
    rule: SampledRule
    fresh: SampledRule  # a fit exploits its own rule's points, so others judge its normaliser
    training: Weighted
    validation: Weighted
    validation_rows: float  # independent ones
    base_score: float  # the base's mean held-out log density, before it is normalised

    def gain(self, grids: Grids, values: Floats, pool: Pool) -> float:
        """What u adds to the mean held-out log density. Collective."""
        fresh = self.fresh.share(pool.rank, pool.size)
        log_normaliser = fresh.weigh(fresh.evaluate(grids, values), pool)[1]
        return float(self.validation.load(grids, pool) @ values) - log_normaliser + self.log_mass

    @cached_property
    def rule_masses(self) -> Weighted:
        return Weighted(self.rule.points, self.rule.weigh(0.0, Pool())[0])

    @cached_property
    def fresh_masses(self) -> Weighted:
        return Weighted(self.fresh.points, self.fresh.weigh(0.0, Pool())[0])

    @cached_property
    def log_mass(self) -> float:
        return self.fresh.weigh(0.0, Pool())[1]


def base_alone(trials: list[Trial]) -> float:
    """The normalised base's mean held-out log density."""
    return float(np.mean([trial.base_score - trial.log_mass for trial in trials]))


def draw_count(sample: Sample, settings: Settings, least: int, thinning: float = 1) -> int:
    """For a trial's rule: enough to be more even than the rows are."""
    most = min(2**18 * settings.effort, settings.memory * 1e9 / (60 * len(sample.points) + 200))
    return power_of_two(3 * sample.size * thinning, least, most)


def trial_of(
    sample: Sample,
    fold: int,
    base: Measure,
    rule: SampledRule,
    fresh: SampledRule,
    tilt: Tilt | None = None,
) -> Trial:
    held = sample.folds == fold
    unit, log_base = base.locate(sample.points.compress(held, 1))
    weights, rest = sample.weights[held], sample.weights[~held]
    validation = Weighted(unit, weights / weights.sum())
    others = to_unit(base.columns, sample.points.compress(~held, 1))[0]
    score = float(np.sum((log_base + (tilt(unit) if tilt else 0)) * validation.weights))
    rows = kish(weights) / sample.redundancy
    return Trial(rule, fresh, Weighted(others, rest / rest.sum()), validation, rows, score)


def make_trials(sample: Sample, bases: Bases, settings: Settings, pool: Pool) -> list[Trial]:
    """Collective."""
    count = draw_count(sample, settings, 2**14 if bases.guide else 2**11, bases.thinning)
    trials = []
    for fold, base in enumerate(bases.trials[:MOST_TRIALS]):
        rule, fresh = (
            bases.rule(fold, count, (settings.seed, 3, fold, use), pool) for use in (0, 1)
        )
        trials.append(trial_of(sample, fold, base, rule, fresh, bases.tilt))
    return trials

"""Weights that span many orders of magnitude, as a biased simulation's do.

A weighted likelihood hardly sees a barrier, however many rows were drawn there. So the base is
fitted to the rows with their weights flattened, and is tilted by e^u₀, a smooth estimate of the
mean weight at each place. −u₀ minimises the usual j, with the weighted rows in place of a rule and
the flattened ones as the data. That is a regression whose errors are relative to the weights.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from mpimap.arrays import Flags, Floats, kish
from mpimap.backends.halton import Halton
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.data.loads import sample_loads
from mpimap.data.sample import Sample
from mpimap.errors import ConvergenceError
from mpimap.grids.prior import Ends
from mpimap.measures.columns import inside, to_unit
from mpimap.measures.measure import Measure, Rebalancing
from mpimap.measures.student.ensemble import trial_count
from mpimap.quadrature.choice import OnBinnedPoints
from mpimap.quadrature.rule import SampledRule
from mpimap.selection.bases import MOST_TRIALS, Bases, Tilt, fit_bases, mixture_columns
from mpimap.selection.budget import Budget
from mpimap.selection.search import TRAINING_SHARE, Search
from mpimap.selection.trial import Trial, Weighted, base_alone, make_trials
from mpimap.settings import Settings
from mpimap.solve.methods import solve
from mpimap.solve.problem import Problem

_DEPTH = 20.0  # in log weight below the typical row, past which rows fade from the base too
_LEAST_SPREAD = 0.1  # log of the mean weight, less the mean log weight
_TOLERANCE = 1e-4
_DRAWS = 2**15


def _flattened(sample: Sample) -> Sample:
    typical = sample.weights.sum() / kish(sample.weights)
    weights = np.minimum(sample.weights / typical * np.exp(_DEPTH), 1)
    worth = kish(weights)
    rows = worth / sample.redundancy
    return replace(sample, weights=weights * (worth / weights.sum()), fitting_rows=rows)


def _regression(sample: Sample, flat: Sample, unit: Floats, fitted: Flags, held: Flags) -> Trial:
    def rule(rows: Flags) -> SampledRule:
        return SampledRule(unit.compress(rows, 1), np.log(sample.weights[rows]))

    def data(rows: Flags) -> Weighted:
        return Weighted(unit.compress(rows, 1), flat.weights[rows] / flat.weights[rows].sum())

    size = flat.weights[held].sum() / flat.redundancy
    return Trial(rule(fitted), rule(held), data(fitted), data(held), size, 0.0)


def _balanced(base: Measure, tilt: Tilt, sample: Sample, seed: int) -> tuple[Measure, Tilt]:
    """The base with each basin given the weight that its rows have.

    The tilt is shifted to leave the base a mass near 1.
    """
    uniforms = Halton(len(base.columns) + 1, _DRAWS, (seed, 6)).points(0, _DRAWS)
    draws = base.slice(np.empty(0)).draw(uniforms)[0]
    draws = draws.compress(inside(base.columns, draws), 1)
    logs = tilt(to_unit(base.columns, draws)[0])
    if isinstance(base, Rebalancing):
        base = base.rebalanced(draws, softmax(logs), sample.points, sample.weights)
    shifted = tilt.values - (logsumexp(logs) - np.log(_DRAWS)) / len(tilt.grids.levels)
    return base, replace(tilt, values=shifted)


def tilted(
    direct: Bases,
    sample: Sample,
    domain: Domain,
    ends: Ends,
    settings: Settings,
    solver: str,
    pool: Pool,
) -> Bases:
    """A tilted base, if it validates about as well as the `direct` one. Collective."""
    flat = _flattened(sample)
    ratios, shares = sample.weights / flat.weights, flat.weights / flat.weights.sum()
    spread = np.log(ratios @ shares) - np.log(ratios) @ shares
    if spread < _LEAST_SPREAD:
        return direct
    columns = mixture_columns(flat, domain)
    unit = to_unit(columns, sample.points)[0]
    folds = range(min(trial_count(flat, settings.effort), MOST_TRIALS))
    trials = [_regression(sample, flat, unit, sample.folds != k, sample.folds == k) for k in folds]
    search = Search(ends, Budget.of(flat, settings), replace(settings, method="auto"), solver, pool)
    found = search.corrections(trials, partial(sample_loads, flat, columns, pool=pool))
    if not found.loads or found.gain < spread / 2:  # the weights do not follow the place
        return direct
    rule = _regression(sample, flat, unit, *[sample.folds >= 0] * 2).rule
    scheme, grids = found.scheme.scaled(TRAINING_SHARE), found.loads.grids
    problem = Problem(scheme, grids, found.loads.whole, OnBinnedPoints(rule), solver, _TOLERANCE)
    try:
        final = solve(problem, "opticom", 1, Journal(), pool)
    except ConvergenceError:
        return direct
    priors = [scheme.prior_of(level) for level in final.grids.levels]
    bases = fit_bases(flat, domain, replace(settings, base="mixture"), pool)
    base, tilt = _balanced(
        bases.final, Tilt(final.grids, -final.values, priors), sample, settings.seed
    )
    bases = replace(
        bases,
        final=base,
        tilt=tilt,
        trial_tilts=tuple(Tilt(own.grids, -own.values, priors) for own in found.solutions),
        thinning=flat.size / sample.size,
    )
    # On the same folds for both, since the two may have been given different numbers of them.
    common = min(len(bases.trials), len(direct.trials))
    scores = [
        base_alone(make_trials(sample, replace(b, trials=b.trials[:common]), settings, pool))
        for b in (bases, direct)
    ]
    return bases if scores[0] > scores[1] - 0.02 - 1 / np.sqrt(sample.size) else direct

"""Weights that span many orders of magnitude, as a biased simulation's do.

A weighted likelihood hardly sees a barrier, however many rows were drawn there. But for any u₀, the
density is e^u₀ times that of the rows with their weights divided by e^u₀. With the log of the mean
weight for u₀, the *tilt*, a base is fitted to rows that count alike wherever they lie.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from mpimap.arrays import Floats, kish
from mpimap.backends.pool import Pool
from mpimap.data.sample import Sample
from mpimap.grids.basis import BASES
from mpimap.grids.prior import Ends, Prior
from mpimap.grids.scattered import Grids
from mpimap.measures.columns import to_unit
from mpimap.measures.folds import floored
from mpimap.selection.bases import MOST_TRIALS, Bases, Tilt, boxed, mixture_on
from mpimap.selection.histograms import Cloud, towards
from mpimap.selection.light_rows import FEWEST_UNSEEN, hidden_barriers, unseen_rows
from mpimap.selection.mean_weight import mean_weight
from mpimap.selection.trial import base_alone, make_trials, power_of_two
from mpimap.settings import Settings

_BETA = 4.0  # the prior is then nearly one on the curvature alone
_LEAST_RELIEF = 4  # times fewer unseen rows, for which a second base is fitted
_SWEEPS = 3
_DEPTH = 70.0  # in log weight; the mixture's single precision would see lighter rows as none
_BARRIERS_WORTH = 0.05  # in the mean held-out log density


def _reweighted(sample: Sample, logs: Floats) -> Sample:
    weights = np.exp(np.maximum(logs - logs.max(), -_DEPTH))
    return replace(sample, weights=weights * (kish(weights) / weights.sum()))


def _calibrated(bases: Bases, tilt: Tilt, rows: Cloud, seed: int, pool: Pool) -> Bases:
    """With the tilt, once each of its grids in turn has been moved towards the rows' histogram.

    Where a sum of splines cannot follow the weights, its errors do not cancel in a marginal.
    """
    wanted = len(rows.weights) ** 1.5 / kish(rows.weights) ** 0.5  # more, the more are wasted
    count = power_of_two(wanted, 2**14, 2**19)
    drawn = bases.rule(None, count, (seed, 6), pool).points
    values, logs, grids = tilt.values.copy(), tilt(drawn), tilt.grids
    parts, settled = grids.parts(values)[::-1], 0  # single columns have the last word
    for level, part in parts * _SWEEPS:
        pool.pulse()
        change = towards(rows, Cloud(drawn, softmax(logs)), level, tilt.prior)
        if change is not None:
            part += change
            logs += Grids([level], grids.basis).evaluate(change, drawn)
        settled = settled + 1 if change is None else 0
        if settled == len(parts):
            break
    values -= (logsumexp(logs) - np.log(count)) / len(grids.levels)  # to leave a mass near 1
    return replace(bases, tilt=replace(tilt, values=values), thinning=count / kish(softmax(logs)))


def _held_out_logs(bases: Bases, sample: Sample, fold: int) -> Floats:
    unit, logs = bases.trials[fold].locate(sample.points.compress(sample.folds == fold, 1))
    return floored(logs + (bases.tilt(unit) if bases.tilt else np.zeros(unit.shape[1])))


def _sure_loss(ours: Bases, direct: Bases, sample: Sample, settings: Settings, pool: Pool) -> float:
    """How far the direct base is ahead on held-out rows, less two standard errors. Collective."""
    folds = range(min(len(ours.trials), len(direct.trials), MOST_TRIALS))
    scores = [
        base_alone(make_trials(sample, replace(b, trials=b.trials[: len(folds)]), settings, pool))
        for b in (ours, direct)
    ]
    weights = np.concatenate([sample.weights[sample.folds == k] for k in folds])
    leads = np.concatenate(
        [_held_out_logs(direct, sample, k) - _held_out_logs(ours, sample, k) for k in folds]
    )
    errors = weights * (leads - np.average(leads, weights=weights)) / weights.sum()
    return scores[1] - scores[0] - 2 * float(np.sqrt(sample.redundancy * errors @ errors))


def tilted(direct: Bases, sample: Sample, ends: Ends, settings: Settings, pool: Pool) -> Bases:
    """A tilted base, if it sees rows that the `direct` one does not. Collective.

    Where the weight is, it must not be clearly worse.
    """
    if (unseen := unseen_rows(sample.weights)) < FEWEST_UNSEEN:
        return direct
    logs = np.log(sample.weights)
    # Maps made of quantiles would squeeze a barrier, where the tilt changes fastest.
    columns = boxed(_reweighted(sample, 0 * logs), sample.domain, 0).final.columns
    rows = Cloud(to_unit(columns, sample.points)[0], sample.weights, sample.redundancy)
    prior = replace(Prior.of(1, 1, 1, ends, BASES[settings.basis_degree]), strength=1, beta=_BETA)
    tilt, rests = mean_weight(rows, prior, settings.seed, pool)
    flat = _reweighted(sample, rests)
    if unseen < _LEAST_RELIEF * unseen_rows(flat.weights):
        return direct
    bases = mixture_on(columns, flat, sample.domain, settings, pool)
    bases = _calibrated(bases, tilt, rows, settings.seed, pool)
    bearable = _BARRIERS_WORTH if hidden_barriers(sample) else 0
    return bases if _sure_loss(bases, direct, sample, settings, pool) <= bearable else direct

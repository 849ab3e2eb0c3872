"""Weights that span many orders of magnitude, as a biased simulation's do.

A weighted likelihood hardly sees a barrier, however many rows were drawn there. But for any u₀, the
density is e^u₀ times that of the rows with their weights divided by e^u₀. With the log of the mean
weight for u₀, the *tilt*, a base is fitted to rows that count alike wherever they lie.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from mpimap.arrays import Floats, kish
from mpimap.backends.halton import Halton
from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.data.sample import Sample
from mpimap.grids.basis import BASES
from mpimap.grids.prior import Ends, Prior
from mpimap.measures.columns import inside, to_unit
from mpimap.measures.measure import Measure, Rebalancing
from mpimap.selection.bases import Bases, Tilt, boxed, mixture_on
from mpimap.selection.mean_weight import mean_weight
from mpimap.selection.trial import base_alone, make_trials
from mpimap.settings import Settings

_DEPTH = 20.0  # in log weight below the typical row, past which rows fade from the base too
_FADED = 4.0  # and this much deeper they are left out
_FEWEST_UNSEEN = 16  # rows that are worth a regression
_DRAWS = 2**15
_BETA = 4.0


def _unseen(weights: Floats) -> int:
    """How many of the lightest rows a likelihood takes for one effective row."""
    return int(np.searchsorted(np.cumsum(np.sort(weights)), weights.sum() / kish(weights))) + 1


def _reweighted(sample: Sample, logs: Floats) -> Sample:
    weights = np.exp(logs - logs.max())
    return replace(sample, weights=weights * (kish(weights) / weights.sum()))


def _balanced(base: Measure, tilt: Tilt, sample: Sample, seed: int) -> tuple[Measure, Tilt, float]:
    uniforms = Halton(len(base.columns) + 1, _DRAWS, (seed, 6)).points(0, _DRAWS)
    draws = base.slice(np.empty(0)).draw(uniforms)[0]
    draws = draws.compress(inside(base.columns, draws), 1)
    logs = tilt(to_unit(base.columns, draws)[0])
    if isinstance(base, Rebalancing):
        base = base.rebalanced(draws, softmax(logs), sample.points, sample.weights)
    shifted = tilt.values - (logsumexp(logs) - np.log(_DRAWS)) / len(tilt.grids.levels)
    return base, replace(tilt, values=shifted), _DRAWS / kish(softmax(logs))


def tilted(
    direct: Bases,
    sample: Sample,
    domain: Domain,
    ends: Ends,
    settings: Settings,
    pool: Pool,
) -> Bases:
    """A tilted base, if it validates about as well as the `direct` one. Collective."""
    if (unseen := _unseen(sample.weights)) < _FEWEST_UNSEEN:
        return direct
    logs = np.log(sample.weights)  # the typical row's is 0
    kept = logs > -_DEPTH - _FADED
    logs, fading = logs[kept], np.minimum(logs[kept] + _DEPTH, 0)
    rows = replace(sample, points=sample.points.compress(kept, 1), folds=sample.folds[kept])
    columns = boxed(_reweighted(rows, fading), domain, 0).final.columns
    prior = replace(Prior.of(1, 1, 1, ends, BASES[settings.basis_degree]), beta=_BETA)
    unit = to_unit(columns, rows.points)[0]
    mean = mean_weight(unit, logs, np.exp(fading) / sample.redundancy, prior, pool)
    flat = _reweighted(rows, mean.log_rests + fading)
    if unseen < 4 * _unseen(flat.weights):
        return direct
    bases = mixture_on(columns, flat, domain, settings, pool)
    tilt = Tilt(mean.grids, mean.values, [prior] * len(mean.grids.levels))
    final, tilt, thinning = _balanced(bases.final, tilt, sample, settings.seed)
    bases = replace(bases, final=final, tilt=tilt, thinning=thinning)
    # On the same folds for both, since the two may have been given different numbers of them.
    common = min(len(bases.trials), len(direct.trials))
    scores = [
        base_alone(make_trials(sample, replace(b, trials=b.trials[:common]), settings, pool))
        for b in (bases, direct)
    ]
    return bases if scores[0] > scores[1] - 0.02 - 1 / np.sqrt(sample.size) else direct

"""A summary of the weights, without rows, from which a saved model works out its uncertainty."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.data.sample import Sample
from mpimap.fit.plan import Plan
from mpimap.measures.columns import Column, to_unit
from mpimap.model.evidence import Evidence, Inflation
from mpimap.model.model import Model
from mpimap.selection.histograms import DOUBT
from mpimap.solve.schemes import Scheme

_TILT_STRENGTH = 0.3  # set by the coverage of bands
_UNSEEN = 0.1  # of an effective row
_ROWS_PER_BIN = 25
_SINGLE_BINS, _PAIR_BINS = 64, 24


def _inflation(
    bins: Ints, count: int, weights: Floats, fallback: Floats | float, tilted: bool
) -> Floats:
    """log(Σw² / Σw) in each bin, or the `fallback` in one without rows."""
    rows, sums, squares = (np.bincount(bins, weights**power, count) + 1e-300 for power in range(3))
    if tilted:
        logs = np.log(squares / sums) + DOUBT * np.log(rows * (squares / sums) / sums)
    else:  # a bin that weighs far less than an effective row told the fit nothing
        logs = np.log((squares + _UNSEEN) / (sums + _UNSEEN))
    return np.where(rows >= 1, logs, fallback)


def _binned(unit: Floats, count: int) -> tuple[Ints, Floats]:
    """Bins are even in rows plus length, not in weight, so that light regions are resolved."""
    marks = np.empty((len(unit), 2 * count + 1))
    for own, values in zip(marks, np.sort(unit), strict=True):
        places = values + np.linspace(0, 1, len(values))
        own[:] = np.interp(np.linspace(places[0], places[-1], len(own)), places, values)
    bins = [np.searchsorted(edges, row) for edges, row in zip(marks[:, 2:-1:2], unit, strict=True)]
    return np.array(bins), marks[:, 1::2]


def summarise(plan: Plan, model: Model, scheme: Scheme, rows: float, pool: Pool) -> Evidence:
    """`rows` is the number of independent rows that all rows are worth."""
    priors = {level: scheme.prior_of(level) for level in scheme.levels}
    if (sample := plan.sample) is None:
        return Evidence(rows, priors, rows)
    if tilt := plan.bases.tilt:
        # A tilt's own prior is for weights. Its errors in the density are far smaller than that.
        prior = replace(tilt.prior, strength=_TILT_STRENGTH)
        priors = dict.fromkeys(tilt.grids.levels, prior) | (priors if plan.loads else {})
    inflation = _inflation_by_bin(sample, plan.bases.final.columns, bool(tilt))
    return Evidence(rows, priors, sample.size, sample.redundancy, inflation)


def _inflation_by_bin(sample: Sample, columns: Sequence[Column], tilted: bool) -> Inflation | None:
    # The sample's weights have Σw² = Σw, so the inflation of all rows together is 0.
    weights, d = sample.weights, len(sample.points)
    if weights.max() < 1.05 * weights.min():
        return None
    unit = to_unit(columns, sample.points)[0]
    affordable = max(len(weights) // _ROWS_PER_BIN, 1)
    fine, coarse = min(affordable, _SINGLE_BINS), min(int(np.sqrt(2 * affordable)), _PAIR_BINS)
    bins, single_centres = _binned(unit, fine)
    singles = np.array([_inflation(row, fine, weights, 0.0, tilted) for row in bins])
    bins, pair_centres = _binned(unit, coarse)
    margins = [_inflation(row, coarse, weights, 0.0, tilted) for row in bins]
    tables = [
        _inflation(
            bins[a] * coarse + bins[b],
            coarse**2,
            weights,
            np.minimum.outer(margins[a], margins[b]).ravel(),
            tilted,
        )
        for a, b in combinations(range(d), 2)
    ]
    pairs = np.reshape(tables, (len(tables), coarse, coarse))
    return Inflation(single_centres, singles, pair_centres, pairs, tilted)

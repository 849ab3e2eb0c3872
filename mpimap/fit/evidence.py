"""A summary of the weights, without rows, from which a saved model works out its uncertainty."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.data.sample import Sample
from mpimap.fit.plan import Plan
from mpimap.measures.columns import Column, to_unit
from mpimap.model.evidence import Evidence, Inflation
from mpimap.solve.schemes import Scheme

_MOST_ROWS = 2**15
_ROWS_PER_BIN = 25
_SINGLE_BINS, _PAIR_BINS = 32, 16


def _inflation(bins: Ints, count: int, weights: Floats, fallback: Floats | float) -> Floats:
    """log(Σw² / Σw) in each bin, drawn to the `fallback` where rows are few."""
    rows = np.bincount(bins, minlength=count)
    sums, squares = (np.bincount(bins, w, count) + 1e-300 for w in (weights, weights**2))
    return (rows * np.log(squares / sums) + fallback) / (rows + 1)


def _binned(unit: Floats, count: int) -> tuple[Ints, Floats]:
    """Bins hold equal numbers of rows, not equal weights, so that light regions are resolved."""
    marks = np.sort(unit)[:, np.linspace(0, unit.shape[1] - 1, 2 * count + 1).astype(int)]
    bins = [np.searchsorted(edges, row) for edges, row in zip(marks[:, 2:-1:2], unit, strict=True)]
    return np.array(bins), marks[:, 1::2]


def summarise(plan: Plan, scheme: Scheme, rows: float) -> Evidence:
    """`rows` is the number of independent rows that all rows are worth."""
    priors = {level: scheme.prior_of(level) for level in scheme.levels}
    if (sample := plan.sample) is None:
        return Evidence(rows, priors, rows)
    inflation = _inflation_by_bin(sample, plan.bases.final.columns)
    return Evidence(rows, priors, sample.size, sample.redundancy, inflation)


def _inflation_by_bin(sample: Sample, columns: Sequence[Column]) -> Inflation | None:
    # The sample's weights have Σw² = Σw, so the inflation of all rows together is 0.
    weights, d = sample.weights[:_MOST_ROWS], len(sample.points)
    if weights.max() < 1.05 * weights.min():
        return None
    unit = to_unit(columns, sample.points[:, :_MOST_ROWS])[0]
    affordable = max(len(weights) // _ROWS_PER_BIN, 1)
    fine, coarse = min(affordable, _SINGLE_BINS), min(int(np.sqrt(2 * affordable)), _PAIR_BINS)
    bins, single_centres = _binned(unit, fine)
    singles = np.array([_inflation(row, fine, weights, 0.0) for row in bins])
    bins, pair_centres = _binned(unit, coarse)
    margins = [_inflation(row, coarse, weights, 0.0) for row in bins]
    tables = [
        _inflation(
            bins[a] * coarse + bins[b],
            coarse**2,
            weights,
            np.minimum.outer(margins[a], margins[b]).ravel(),
        )
        for a, b in combinations(range(d), 2)
    ]
    pairs = np.reshape(tables, (len(tables), coarse, coarse))
    return Inflation(single_centres, singles, pair_centres, pairs)

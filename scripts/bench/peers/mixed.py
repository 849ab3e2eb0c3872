"""Peers for tables with whole numbers and categories. `kinds` names each column's kind."""

import numpy as np
from scipy.special import logsumexp

from bench.peers.classical import gaussian_mixture
from bench.peers.fitted import Fitted
from mpimap.arrays import Floats

_CELL_DRAWS = 64
_ROWS_PER_COLUMN = 5  # that a combination of levels needs for a mixture of its own
_POOLED_ROWS = 2.0
_BANDWIDTH_ROWS = 300  # the search takes time in their square


def mixture_by_category(train: Floats, kinds: list[str]) -> Fitted:
    """A validated Gaussian mixture for each combination of levels, blended with one of all rows.

    Whole numbers are spread over their cells, and scored by the cells' masses.
    """
    labelled, rng = np.equal(kinds, "category"), np.random.default_rng(0)
    whole = np.equal(kinds, "integer")[~labelled]
    levels, numbers = train[:, labelled], train[:, ~labelled]
    numbers = numbers + whole * (rng.random(numbers.shape) - 0.5)
    pooled, own = gaussian_mixture(numbers), {}
    for key in np.unique(levels, axis=0):
        rows = numbers[(levels == key).all(1)]
        enough = len(rows) >= _ROWS_PER_COLUMN * len(whole)
        own[tuple(key)] = len(rows), gaussian_mixture(rows) if enough else pooled
    combinations = np.prod([len(np.unique(column)) for column in levels.T])
    offsets = whole * (rng.random((_CELL_DRAWS if whole.any() else 1, 1, len(whole))) - 0.5)

    def log_mass(fitted: Fitted, rows: Floats) -> Floats:
        logs = fitted.logpdf((rows + offsets).reshape(-1, len(whole))).reshape(len(offsets), -1)
        return logsumexp(logs, 0) - np.log(len(offsets))

    def logpdf(rows: Floats) -> Floats:
        result = log_mass(pooled, rows[:, ~labelled])
        for key in np.unique(rows[:, labelled], axis=0):
            chosen, (count, fitted) = (
                (rows[:, labelled] == key).all(1),
                own.get(tuple(key), (0, pooled)),
            )
            weight = _POOLED_ROWS / (count + _POOLED_ROWS)
            logs = [result[chosen], log_mass(fitted, rows[chosen][:, ~labelled])]
            result[chosen] = logsumexp(logs, 0, np.c_[[weight, 1 - weight]])
            result[chosen] += np.log((count + 0.5) / (len(train) + 0.5 * combinations))
        return result

    return Fitted(logpdf)


def mixed_kernel(train: Floats, kinds: list[str]) -> Fitted:
    """statsmodels' `KDEMultivariate`, with widths by cross-validated likelihood on some rows."""
    from statsmodels.nonparametric.kernel_density import KDEMultivariate

    types = "".join({"category": "u", "integer": "o", "continuous": "c"}[kind] for kind in kinds)
    smooth, few = np.equal(kinds, "continuous"), train[:_BANDWIDTH_ROWS]
    with np.errstate(all="ignore"):
        widths = np.abs(KDEMultivariate(few, types, "cv_ml").bw)
    shrink = (len(few) / len(train)) ** (1 / (4 + smooth.sum()))
    widths = np.where(smooth, widths * shrink, (widths * shrink**2).clip(1e-3, 0.99))
    estimate = KDEMultivariate(train, types, widths)
    return Fitted(lambda rows: np.log(estimate.pdf(rows).clip(1e-300)))

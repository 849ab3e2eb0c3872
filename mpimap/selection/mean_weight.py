"""The log of the mean weight at each place, as a smooth function.

Least squares on the log weights is well behaved however wild the weights are, but gives their
geometric mean. The power mean (E wᵗ)^(1/t) leads from there to the plain mean as t rises to 1. The
greater t is, the fewer rows decide it, so each step learns only how it differs from the last.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import brentq, minimize
from scipy.special import logsumexp

from mpimap.arrays import Floats, kish
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level, on_axes
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.selection.additive import Design, penalties, ridge

_LEAST_NOISE = 0.03**2  # a variance of log weights; the base makes up for errors as small as that
_KEPT_WORTH = 0.3  # the share of the rows' worth that the base's weights leave them
_SINGLE_LEVEL, _PAIR_LEVEL, _MOST_PAIRS = 6, 5, 10
_PAIR_FUNCTIONS = 800  # of all pairs together
_SIGNIFICANCE = 4.0  # standard errors, since every pair is tested
_CLASSES = 12


@dataclass(frozen=True)
class MeanWeight:
    grids: Grids
    values: Floats
    log_rests: Floats  # of weights that average 1 at each place, and hold what the splines miss


@dataclass(frozen=True)
class _Fit:
    design: Design
    gram: Floats  # for rows of unit variance
    coefficients: Floats
    residuals: Floats


def _smoothed(design: Design, gram: Floats, targets: Floats, shares: Floats) -> _Fit:
    """Least squares. The noise is that of the residuals, so the two are found in turn."""
    centre = np.average(targets, weights=shares)
    load, residuals, penalty = design.tested(shares * (targets - centre)), targets - centre, None
    noise = np.inf
    while (less := np.average(residuals**2, weights=shares) + _LEAST_NOISE) < 0.8 * noise:
        noise = less
        penalty = penalties(gram / noise, load / noise, design.groups, penalty)
        coefficients = ridge(gram / noise, load / noise, penalty)
        coefficients[-1] += centre
        residuals = targets - design.at_rows(coefficients)
    return _Fit(design, gram, coefficients, residuals)


def _pairs(unit: Floats, residuals: Floats, shares: Floats) -> list[Level]:
    """Those whose cells differ in their mean residuals by more than chance, the clearest first."""
    count = int(np.clip((shares.sum() / 20) ** 0.5, 2, 10))
    cells = [np.searchsorted(np.quantile(x, np.arange(1, count) / count), x) for x in unit]
    noise, scores = np.average(residuals**2, weights=shares) + _LEAST_NOISE, {}
    for a, b in combinations(range(len(unit)), 2):
        sums, rows = (
            np.bincount(cells[a] * count + cells[b], v) for v in (shares * residuals, shares)
        )
        excess = (sums[rows > 0] ** 2 / rows[rows > 0] / noise - 1).sum()
        scores[on_axes(len(unit), (a, b), [_PAIR_LEVEL] * 2)] = excess / count / np.sqrt(2)
    ranked = sorted(scores, key=lambda level: -scores[level])[:_MOST_PAIRS]
    return [level for level in ranked if scores[level] > _SIGNIFICANCE]


def _geometric_mean(unit: Floats, logs: Floats, shares: Floats, prior: Prior, pool: Pool) -> _Fit:
    def on(levels: list[Level], most: float) -> _Fit:
        design = Design(unit, levels, prior, int(min(most, 3 * shares.sum() ** 0.5)))
        return _smoothed(design, design.gram(shares, pool), logs, shares)

    singles = [on_axes(len(unit), [axis], [_SINGLE_LEVEL]) for axis in range(len(unit))]
    fit = on(singles, max(_PAIR_FUNCTIONS / len(unit) / 2, 24))
    pairs = _pairs(unit, fit.residuals, shares)
    return on(singles + pairs, _PAIR_FUNCTIONS / (len(pairs) + len(unit) / 2)) if pairs else fit


def _bearable_power(residuals: Floats, shares: Floats) -> float:
    """The greatest, up to 1, to which the weights that are left can be raised for the base."""

    def excess(power: float) -> float:
        weights = shares * np.exp(power * (residuals - residuals.max()))
        return kish(weights) - _KEPT_WORTH * kish(shares)

    return 1.0 if excess(1) >= 0 else float(brentq(excess, 0, 1))


def _relative_variances(weights: Floats, scatter: Floats, shares: Floats) -> Floats:
    """For each row, among the rows whose places have a like scatter. It rises with the scatter."""
    order, variances = np.argsort(scatter), np.empty(len(weights))
    # The calmest classes are the smallest, since a barrier has few rows.
    cuts = (len(order) * (np.arange(1, _CLASSES) / _CLASSES) ** 2).astype(int)
    variance = 0.0
    for own in np.split(order, np.unique(cuts[cuts >= 30])):
        ratios = weights[own] / np.average(weights[own], weights=shares[own])
        variance = max(variance, np.average((ratios - 1) ** 2, weights=shares[own]))
        variances[own] = variance
    return variances


def _step(
    design: Design, residuals: Floats, power: float, precisions: Floats, known: Floats, pool: Pool
) -> Floats:
    """The change that makes the residuals' power mean 0 at each place. Collective.

    It may be any multiple of each `known` function, for the price of one coefficient.
    """
    shift = (logsumexp(power * residuals, b=precisions) - np.log(precisions.sum())) / power
    spanning = np.c_[np.eye(len(design.groups)), known.T]
    groups = np.r_[design.groups, design.groups[-1] + 1 + np.arange(len(known))]
    gram = spanning.T @ design.gram(precisions, pool) @ spanning
    load = design.tested(precisions * np.expm1(power * (residuals - shift)) / power) @ spanning
    penalty = penalties(gram, load, groups)
    root = cholesky(gram + np.diag(penalty))

    def cost(whitened: Floats) -> tuple[float, Floats]:
        pool.pulse()
        change = solve_triangular(root, whitened, check_finite=False)
        errors = power * (residuals - shift - design.at_rows(spanning @ change))
        excess = np.expm1(np.minimum(errors, 50))
        value = precisions @ (excess - np.minimum(errors, 50)) / power**2
        slope = penalty * change - design.tested(precisions * excess / power) @ spanning
        slope = solve_triangular(root, slope, trans="T", check_finite=False)
        return value + penalty @ change**2 / 2, slope

    found = minimize(
        cost, 0 * load, jac=True, method="L-BFGS-B", options={"gtol": 1e-3, "maxiter": 200}
    )
    change = spanning @ solve_triangular(root, found.x)
    change[-1] += shift
    return change


def mean_weight(unit: Floats, logs: Floats, shares: Floats, prior: Prior, pool: Pool) -> MeanWeight:
    """From log weights. Each row counts as its share of an independent one. Collective."""
    fit = _geometric_mean(unit, logs, shares, prior, pool)
    design, coefficients, residuals = fit.design, fit.coefficients, fit.residuals
    first = _bearable_power(residuals, shares)
    if first == 1:
        return MeanWeight(design.grids, design.values(coefficients), residuals)
    spread = _smoothed(design, fit.gram, np.abs(residuals), shares)
    known, scatter = [coefficients, spread.coefficients], np.abs(residuals) - spread.residuals
    for power in np.geomspace(first, 1, int(np.ceil(-np.log2(first))) + 1):
        weights = np.exp(power * (residuals - residuals.max()))
        noise = _relative_variances(weights, scatter, shares) / power**2 + _LEAST_NOISE
        known.append(_step(design, residuals, power, shares / noise, np.array(known), pool))
        coefficients = coefficients + known[-1]
        residuals = logs - design.at_rows(coefficients)
        if power == first:
            rests = power * residuals
    return MeanWeight(design.grids, design.values(coefficients), rests)

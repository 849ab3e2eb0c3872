"""The log of the mean weight at each place, as a smooth function.

Least squares on the log weights is well behaved however wild the weights are, but gives their
geometric mean. The power mean (E wᵗ)^(1/t) leads from there to the plain mean as t rises to 1. The
greater t is, the fewer rows decide it, so each step learns only how it differs from the last.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mpimap.arrays import Floats, kish
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level, on_axes
from mpimap.grids.prior import Prior
from mpimap.selection.additive import Design, least_squares, power_mean
from mpimap.selection.bases import Tilt
from mpimap.selection.histograms import Cloud

_LEAST_NOISE = 0.03**2  # a variance of log weights; the base makes up for errors as small as that
_KEPT_WORTH = 0.3  # the share of the rows that the base's weights must leave effective
_SINGLE_LEVEL, _PAIR_LEVEL = 6, 5
_MOST_PAIRS, _MOST_FUNCTIONS, _FEWEST_OF_A_GRID = 10, 800, 12
_SIGNIFICANCE = 4.0  # standard errors, since every pair is tested
_CLASSES, _FEWEST_IN_A_CLASS = 12, 30
_PROBES, _CAPPINGS = 2**15, 24
_HEADROOM, _DEEPEST_CAP = 2.0, 10.0  # in log weight


@dataclass(frozen=True)
class _Fit:
    design: Design
    gram: Floats
    coefficients: Floats
    residuals: Floats


def _smoothed(design: Design, gram: Floats, targets: Floats, rows: Cloud) -> _Fit:
    shares = np.full(len(targets), 1 / rows.redundancy)
    coefficients = least_squares(design, gram, targets, shares, _LEAST_NOISE)
    return _Fit(design, gram, coefficients, targets - design.at_rows(coefficients))


def _pairs(rows: Cloud, residuals: Floats) -> list[Level]:
    """Those whose cells differ in their mean residuals by more than chance, the clearest first."""
    count, d = int(np.clip((rows.count / 20) ** 0.5, 2, 10)), len(rows.unit)
    cells = [np.searchsorted(np.quantile(x, np.arange(1, count) / count), x) for x in rows.unit]
    noise, scores = max(np.mean(residuals**2), _LEAST_NOISE) * rows.redundancy, {}
    for a, b in combinations(range(d), 2):
        sums, numbers = (np.bincount(cells[a] * count + cells[b], v) for v in (residuals, None))
        excess = (sums[numbers > 0] ** 2 / numbers[numbers > 0] / noise - 1).sum()
        scores[on_axes(d, (a, b), [_PAIR_LEVEL] * 2)] = excess / count / np.sqrt(2)
    ranked = sorted(scores, key=lambda level: -scores[level])[:_MOST_PAIRS]
    return [level for level in ranked if scores[level] > _SIGNIFICANCE]


def _geometric_mean(rows: Cloud, prior: Prior, pool: Pool) -> _Fit:
    d, functions = len(rows.unit), min(5 * rows.count**0.5, _MOST_FUNCTIONS)

    def on(levels: list[Level]) -> _Fit:
        design = Design(
            rows.unit, levels, prior, max(int(functions / len(levels)), _FEWEST_OF_A_GRID)
        )
        gram = design.gram(np.full(len(rows.weights), 1 / rows.redundancy), pool)
        return _smoothed(design, gram, np.log(rows.weights), rows)

    singles = [on_axes(d, [axis], [_SINGLE_LEVEL]) for axis in range(d)]
    fit = on(singles)
    return on(singles + pairs) if (pairs := _pairs(rows, fit.residuals)) else fit


def _bearable_power(logs: Floats) -> float:
    """The greatest, up to 1, to which these weights can be raised and still serve a base."""
    power = 1.0
    while kish(np.exp(power * (logs - logs.max()))) < _KEPT_WORTH * len(logs):
        power *= 0.9
    return power


def _relative_variances(logs: Floats, scatter: Floats) -> Floats:
    """Of the weights, for each row: among the rows whose places have a like scatter, or less."""
    order, variances, variance = np.argsort(scatter), np.empty(len(logs)), 0.0
    # The calmest classes are the smallest, since a barrier has few rows.
    cuts = (len(order) * (np.arange(1, _CLASSES) / _CLASSES) ** 2).astype(int)
    for own in np.split(order, cuts[np.diff(cuts, prepend=0) >= _FEWEST_IN_A_CLASS]):
        variance = max(variance, len(own) / kish(np.exp(logs[own] - logs[own].max())) - 1)
        variances[own] = variance
    return variances


def _plain_mean(fit: _Fit, first: float, rows: Cloud, pool: Pool) -> tuple[Floats, Floats]:
    """The coefficients, and the log weights that the `first` power leaves. Collective."""
    design, coefficients, residuals = fit.design, fit.coefficients, fit.residuals
    spread = _smoothed(design, fit.gram, np.abs(residuals), rows)
    # The means part most where the weights scatter most, so that is a likely shape of each step.
    known, scatter = [coefficients, spread.coefficients], design.at_rows(spread.coefficients)
    rests = []
    for power in np.geomspace(first, 1, int(np.ceil(-np.log2(first))) + 1):
        noise = _relative_variances(power * residuals, scatter) / power**2 + _LEAST_NOISE
        known.append(power_mean(design, residuals, power, 1 / noise / rows.redundancy, known, pool))
        coefficients = coefficients + known[-1]
        residuals = residuals - design.at_rows(known[-1])
        rests.append(power * residuals)
    return coefficients, rests[0]


def _capped(fit: _Fit, coefficients: Floats, rows: Cloud, seed: int, pool: Pool) -> Floats:
    """The same function at the rows, which nowhere else rises far above its top. Collective.

    Otherwise it could turn the base's faint tails into most of the mass.
    """
    rng, d, design = np.random.default_rng([seed, 7]), len(rows.unit), fit.design
    near = rng.choice(rows.unit, _PROBES, axis=1) + rng.normal(0, 0.05, (d, _PROBES))
    probes = design.at(np.c_[rng.random((d, _PROBES)), near.clip(0, 1)])
    at_rows, targets = design.at_rows(coefficients), np.full(2 * _PROBES, np.inf)
    for _ in range(_CAPPINGS):
        excess = probes.at_rows(coefficients) - at_rows.max()
        if excess.max() < _HEADROOM:
            break
        # The further a place had risen, the less the rows say of it, and the lower it is put.
        wanted = np.where(excess > 0, at_rows.max() - np.minimum(excess, _DEEPEST_CAP), np.inf)
        targets = np.minimum(targets, wanted)
        held = np.isfinite(targets)
        shares = np.full(held.sum(), 1 / held.sum())  # together they count as one row
        gram = fit.gram + design.at(probes.unit[:, held]).gram(shares, pool)
        both = design.at(np.c_[rows.unit, probes.unit[:, held]])
        shares = np.r_[np.full(len(at_rows), 1 / rows.redundancy), shares]
        coefficients = least_squares(
            both, gram, np.r_[at_rows, targets[held]], shares, _LEAST_NOISE
        )
    return coefficients


def mean_weight(rows: Cloud, prior: Prior, seed: int, pool: Pool) -> tuple[Tilt, Floats]:
    """The function, and log weights under which the rows' density makes up the rest. Collective.

    If the weights over their geometric mean are even enough, they are that rest, and the product is
    exact whatever the function's errors. Otherwise the rest is a power of them that averages 1.
    """
    fit = _geometric_mean(rows, prior, pool)
    design, coefficients, rests = fit.design, fit.coefficients, fit.residuals
    if (power := _bearable_power(rests)) < 1:
        coefficients, rests = _plain_mean(fit, power, rows, pool)
    capped = _capped(fit, coefficients, rows, seed, pool)
    typical = replace(prior, strength=1 / (rows.count * np.mean(capped[:-1] ** 2) + 1e-9))
    tilt = Tilt(design.grids, design.values(capped), typical)
    return tilt, rests + design.at_rows(coefficients - capped)

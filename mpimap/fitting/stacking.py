"""The best blend of several densities on held-out rows, kept to those that earn their cost."""

import numpy as np

from mpimap.arrays import Floats

_LEAST_SHARE = 0.01
_STEPS = 30
_STEPS_AFTER_REMOVAL = 3


def _improved(
    shares: Floats, densities: Floats, weights: Floats, steps: int
) -> tuple[Floats, float]:
    """EM steps on the shares, and the mean log density before the last."""
    live = np.flatnonzero(shares)
    own, densities = shares[live] / shares.sum(), densities[live]
    for _ in range(steps):
        blend = own @ densities
        own = own * (densities @ (weights / blend))
    shares = np.zeros(len(shares))
    shares[live] = own / own.sum()
    return shares, float(np.log(blend) @ weights)


def stacked(logs: Floats, weights: Floats, costs: Floats, tolerance: float) -> Floats:
    """Shares for densities given as (densities, rows) logarithms.

    The first density is free and always stays, and so does one other. Costly ones go while the
    mean log density stays within `tolerance` of the best.
    """
    densities, weights = np.exp((logs - logs.max(0)).clip(-60)), weights / weights.sum()
    shares, best = _improved(np.ones(len(logs)), densities, weights, _STEPS)

    def without(dropped: int) -> tuple[Floats, float]:
        rest = np.where(np.arange(len(shares)) == dropped, 0, shares)
        return _improved(rest, densities, weights, _STEPS_AFTER_REMOVAL)

    for slight in np.argsort(shares[1:])[:-1] + 1:
        if shares[slight] < _LEAST_SHARE:
            shares[slight] = 0
    for costly in np.argsort(-costs[1:], kind="stable") + 1:
        if shares[costly] and np.count_nonzero(shares[1:]) > 1:
            rest, score = without(costly)
            if score > best - tolerance:
                shares, best = rest, max(best, score)
    return shares / shares.sum()

"""The best blend of several densities on held-out rows, kept to those that earn their place."""

import numpy as np

from mpimap.arrays import Floats

_LEAST_SHARE = 0.01
_STEPS = 30
_STEPS_AFTER_REMOVAL = 4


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

    From the costliest down, each goes unless the mean log density then falls by `tolerance`.
    """
    densities, weights = np.exp((logs - logs.max(0)).clip(-20)), weights / weights.sum()
    shares, best = _improved(np.ones(len(logs)), densities, weights, _STEPS)
    for costly in np.argsort(-costs, kind="stable"):
        rest = np.where(np.arange(len(shares)) == costly, 0, shares)
        if not rest.any():
            break
        if shares[costly] < _LEAST_SHARE:
            shares = rest
            continue
        rest, score = _improved(rest, densities, weights, _STEPS_AFTER_REMOVAL)
        if score > best - tolerance:
            shares, best = rest, score
    return shares / shares.sum()

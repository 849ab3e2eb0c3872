"""Randomised quasi-Monte Carlo: independent replicates of an even set of points."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mpimap.arrays import Floats

REPLICATES = 8


class Estimate(NamedTuple):
    value: Any
    error: Any


def standard_error(replicates: Any) -> Any:
    return np.std(replicates, axis=0, ddof=1) / np.sqrt(len(replicates))


def quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """The weights sum to 1."""
    order = np.argsort(values)
    return np.interp(shares, np.cumsum(weights[order]) - weights[order] / 2, values[order])


def log_mean_exp(logs: Floats) -> Floats:
    """Along the last axis."""
    peak = np.maximum(logs.max(-1), -1e300)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(logs - peak[..., None]).mean(-1))


def log_average(log_weights: Callable[[int, int], Floats], goal: float, most: int) -> Estimate:
    """The log of the mean weight, and its error. `log_weights` takes a count and a replicate."""
    count = 2**9
    while True:
        logs = np.array([log_mean_exp(log_weights(count, k)) for k in range(REPLICATES)])
        if (value := float(log_mean_exp(logs))) == -np.inf:
            return Estimate(value, 0.0)
        error = float(standard_error(np.exp(logs - value)))
        if error <= goal or count * REPLICATES >= most:
            return Estimate(value, error)
        count = min(count * 2 ** int(np.ceil(1.3 * np.log2(error / goal))), most // REPLICATES)

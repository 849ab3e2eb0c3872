"""A column's shortest interval, and the limits that a summary gives for it."""

import numpy as np
from scipy.special import ndtri

from mpimap.arrays import Floats
from mpimap.queries.distribution.laws import Laws

_STARTS, _ZOOMS = 257, 3
_EDGE_MASS = 0.002  # the density at a bound is read over this much of the mass
_PEAK_SLICES = 50


def quantiles(law: Laws, shares: Floats) -> Floats:
    """As they would be recorded. At 0 and 1, the bounds."""
    values, column = law.quantile(shares[None])[0], law.column
    if column.categories:
        return np.full(len(shares), np.nan)
    return column.decode(np.select([shares <= 0, shares >= 1], [column.low, column.high], values))


def shortest(law: Laws, mass: float) -> tuple[float, float]:
    """An arc that crosses the seam ends below its start."""
    column = law.column
    starts = np.linspace(0, 1 if column.periodic else 1 - mass, _STARTS)
    for _ in range(_ZOOMS):
        stops = starts + mass
        turned = column.periodic & (stops > 1)
        low, high = quantiles(law, starts), quantiles(law, stops - turned)
        best = int(np.argmin(high - low + np.where(turned, column.high - column.low, 0)))
        starts = np.linspace(starts[max(best - 1, 0)], starts[min(best + 1, _STARTS - 1)], _STARTS)
    return float(low[best]), float(high[best])


def limits(law: Laws, mass: float) -> tuple[float | None, float | None]:
    """The shortest interval, but with no limit on a side where the column is piled on a bound.

    It is piled if its density there, relative to its peak, is higher than a normal density's at
    these limits. Otherwise the noise in a level density would decide where its limits fall.
    """
    if law.column.periodic or law.column.coding:
        return shortest(law, mass)
    peak = 1 / _PEAK_SLICES / np.diff(quantiles(law, np.linspace(0, 1, _PEAK_SLICES + 1))).min()
    marks = quantiles(law, np.array([0, _EDGE_MASS, 1 - _EDGE_MASS, 1, 1 - mass, mass]))
    widest = _EDGE_MASS / (peak * np.exp(-(ndtri((1 + mass) / 2) ** 2) / 2))
    below, above = np.diff(marks[:4])[::2] < widest
    if not (below or above):
        low, high = shortest(law, mass)
        below, above = low == law.column.low, high == law.column.high
        if not (below or above):
            return low, high
    return None if below else float(marks[4]), None if above else float(marks[5])


def median(law: Laws) -> float:
    """An angle's circle is cut opposite its mean."""
    column, start = law.column, 0.0
    if column.periodic:
        start = law.cdf(column.kind.wrap(law.mean()[None] + (column.high - column.low) / 2)).item()
    return quantiles(law, np.array([(start + 0.5) % 1])).item()

"""Probabilities, highest-density levels, moments and extents, with their standard errors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.model.columns import Column
from mpimap.queries.integrals import Integrals
from mpimap.queries.replicates import REPLICATES, Estimate, even_points, standard_error
from mpimap.queries.view import Box

_EVENNESS = 0.2  # tails weigh heavily in a variance and in a low level


def probability(integrals: Integrals, boxes: Sequence[Box]) -> Estimate:
    if boxes == [{}]:
        return Estimate(1.0, 0.0)
    whole = integrals.log_normaliser
    logs, errors = np.reshape([integrals.log_mass(box) for box in boxes], (-1, 2)).T
    masses = np.exp(logs - whole.value)
    error = np.hypot(masses @ errors, masses.sum() * whole.error)
    return Estimate(min(float(masses.sum()), 1.0), float(error))


def weighted_points(integrals: Integrals, count: int, replicate: int) -> tuple[Floats, Floats]:
    """Points of the kept axes, and their log weights."""
    view = integrals.view
    uniforms = even_points(len(view.free) + 2, count, replicate)
    points, logs = integrals.proposal.draw(uniforms, _EVENNESS)
    return points[: len(view.kept)].compress(logs > -np.inf, 1), logs[logs > -np.inf]


def _replicated(
    integrals: Integrals,
    count: int,
    statistic: Callable[[Floats, Floats], Any],
    measure: Callable[[Floats], Floats] = lambda points: points,
) -> Estimate:
    """A statistic of measured points and weights that sum to 1, pooled over the replicates."""
    drawn = [weighted_points(integrals, count, replicate) for replicate in range(REPLICATES)]
    peak = max(logs.max() for _, logs in drawn)
    parts = [(measure(points), np.exp(logs - peak)) for points, logs in drawn]
    parts.append((np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])))
    *values, pooled = (statistic(points, weights / weights.sum()) for points, weights in parts)
    return Estimate(pooled, standard_error(values))


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    order = np.argsort(values)
    return np.interp(shares, np.cumsum(weights[order]) - weights[order] / 2, values[order])


def levels(integrals: Integrals, masses: Floats) -> Estimate:
    heights, errors = _replicated(
        integrals,
        2**11 if integrals.view.hidden else 2**13,
        lambda logs, weights: _quantiles(logs, weights, 1 - masses),
        lambda points: integrals.logpdf(points.T),
    )
    return Estimate(np.exp(heights), np.exp(heights) * np.hypot(errors, integrals.error))


def _offsets(columns: Sequence[Column], points: Floats, centre: Floats) -> Floats:
    """Points less a centre; on a periodic column, by the shorter way round."""
    offsets = points - centre[:, None]
    for column, row in zip(columns, offsets, strict=True):
        if column.periodic:
            period = column.high - column.low
            row -= period * np.rint(row / period)
    return offsets


def _mean(columns: Sequence[Column], points: Floats, weights: Floats) -> Floats:
    centre = points[:, 0] + (points - points[:, :1]) @ weights
    for axis, column in enumerate(columns):
        if column.periodic:
            per_radian = (column.high - column.low) / (2 * np.pi)
            direction = np.exp(1j * (points[axis] - column.low) / per_radian) @ weights
            centre[axis] = column.low + np.angle(direction) % (2 * np.pi) * per_radian
    return centre


def mean(integrals: Integrals) -> Estimate:
    columns, centres = integrals.view.columns, []

    def statistic(points: Floats, weights: Floats) -> Floats:
        """From the first replicate's mean, so that a mean on the seam has a small error."""
        centres.append(_mean(columns, points, weights))
        return _offsets(columns, centres[-1][:, None], centres[0])[:, 0]

    error = _replicated(integrals, 2**14, statistic).error
    return Estimate(centres[-1], error)


def covariance(integrals: Integrals) -> Estimate:
    columns = integrals.view.columns

    def statistic(points: Floats, weights: Floats) -> Floats:
        scaled = _offsets(columns, points, _mean(columns, points, weights)) * np.sqrt(weights)
        return scaled @ scaled.T

    return _replicated(integrals, 2**14, statistic)


def extent(integrals: Integrals, mass: float) -> list[tuple[float, float]]:
    """Equal tails are left out, but a bound that is close by is reached."""
    points, logs = weighted_points(integrals, 2**15, 0)
    weights, tails = np.exp(logs - logs.max()), np.array([1 - mass, 1 + mass]) / 2
    ranges = []
    for column, values in zip(integrals.view.columns, points, strict=True):
        low, high = _quantiles(values, weights / weights.sum(), tails).tolist()
        near = np.inf if column.periodic else 0.05 * (high - low)
        low = column.low if low - column.low < near else low
        ranges.append((low, column.high if column.high - high < near else high))
    return ranges

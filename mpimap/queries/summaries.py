"""Probabilities, highest-density levels, moments and extents, with their standard errors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.sobol import even_points
from mpimap.measures.columns import Column, decoded
from mpimap.queries.integration.integrals import MASS_GOAL, Integrals
from mpimap.queries.integration.replicates import (
    REPLICATES,
    Estimate,
    quantiles,
    standard_error,
)
from mpimap.queries.view import Box

_MANY = 2**13  # draws, which are worth a search for narrow peaks
_EVENNESS = 0.2  # tails weigh heavily in a variance and in a low level


def probability(integrals: Integrals, boxes: Sequence[Box], goal: float = MASS_GOAL) -> Estimate:
    if boxes == [{}]:
        return Estimate(1.0, 0.0)
    whole = integrals.log_normaliser
    logs, errors = np.reshape([integrals.log_mass(box, goal) for box in boxes], (-1, 2)).T
    masses = np.exp(logs - whole.value)
    error = np.hypot(masses @ errors, masses.sum() * whole.error)
    return Estimate(min(float(masses.sum()), 1.0), float(error))


def normalised(points: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
    """The points that count, and weights that sum to 1."""
    counts = log_weights > -np.inf
    weights = np.exp(log_weights[counts] - log_weights.max())
    return points.compress(counts, 1), weights / weights.sum()


def weighted_points(
    integrals: Integrals, count: int, evenness: float = _EVENNESS, replicate: int = 0
) -> tuple[Floats, Floats]:
    """Points of the kept axes that stand for the density."""
    view = integrals.view
    uniforms = even_points(len(view.free) + 1, count, replicate)
    points, logs = (integrals.thorough if count >= _MANY else integrals.proposal).draw(
        uniforms, evenness
    )
    return normalised(points[: len(view.kept)], logs)


def _replicated(
    integrals: Integrals,
    count: int,
    statistic: Callable[[Floats, Floats], Any],
    measure: Callable[[Floats], Floats] = lambda points: points,
) -> Estimate:
    """A statistic of measured points and weights that sum to 1, pooled over the replicates."""
    drawn = (weighted_points(integrals, count, replicate=k) for k in range(REPLICATES))
    parts = [(measure(points), weights) for points, weights in drawn]
    parts.append((np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])))
    *values, pooled = (statistic(points, weights / weights.sum()) for points, weights in parts)
    return Estimate(pooled, standard_error(values))


def log_heights(integrals: Integrals, points: Floats) -> Floats:
    """The log density at many draws. Along a line, a marginal's can be read off a few of them."""
    if len(points) > 1 or not integrals.view.hidden:
        return integrals.logpdf(points.T)
    marks = np.quantile(points[0], np.sin(np.linspace(0, np.pi / 2, 200)) ** 2)
    return np.interp(points[0], marks, integrals.logpdf(marks[:, None]))


def levels(
    integrals: Integrals, masses: Floats, logpdf: Callable[[Floats], Floats], error: float
) -> Estimate:
    """`logpdf` is that of recorded rows, and has this error."""
    view = integrals.view
    coded = any(column.coding for column in view.columns)
    heights, errors = _replicated(
        integrals,
        2**9 if coded else 2**11 if view.hidden else 2**13,
        lambda logs, weights: quantiles(logs, weights, 1 - masses),
        lambda points: (
            logpdf(decoded(view.columns, points).T) if coded else log_heights(integrals, points)
        ),
    )
    return Estimate(np.exp(heights), np.exp(heights) * np.hypot(errors, error))


def as_quantities(columns: Sequence[Column], points: Floats) -> Floats:
    """Latent points as recorded. A category is no quantity, and becomes NaN."""
    points = decoded(columns, points)
    points[[bool(column.categories) for column in columns]] = np.nan
    return points


def _offsets(columns: Sequence[Column], points: Floats, centre: Floats) -> Floats:
    return np.array([c.kind.offsets(*own) for c, *own in zip(columns, points, centre, strict=True)])


def _mean(columns: Sequence[Column], points: Floats, weights: Floats) -> Floats:
    return np.array([c.kind.mean(row, weights) for c, row in zip(columns, points, strict=True)])


def mean(integrals: Integrals) -> Estimate:
    columns, centres = integrals.view.columns, []

    def statistic(points: Floats, weights: Floats) -> Floats:
        """From the first replicate's mean, so that a mean on the seam has a small error."""
        centres.append(_mean(columns, points, weights))
        return _offsets(columns, centres[-1][:, None], centres[0])[:, 0]

    error = _replicated(integrals, 2**14, statistic, partial(as_quantities, columns)).error
    return Estimate(centres[-1], error)


def covariance(integrals: Integrals) -> Estimate:
    columns = integrals.view.columns

    def statistic(points: Floats, weights: Floats) -> Floats:
        scaled = _offsets(columns, points, _mean(columns, points, weights)) * np.sqrt(weights)
        return scaled @ scaled.T

    return _replicated(integrals, 2**14, statistic, partial(as_quantities, columns))


def extent(integrals: Integrals, mass: float) -> list[tuple[float, float]]:
    """Equal tails are left out, but a bound that is close by is reached."""
    points, weights = weighted_points(integrals, 2**15)
    tails = np.array([1 - mass, 1 + mass]) / 2
    ranges = []
    for column, values in zip(integrals.view.columns, points, strict=True):
        low, high = column.decode(quantiles(values, weights, tails)).tolist()
        least, most = column.bounds
        if column.categories:
            low, high = least, most = 0.0, len(column.categories) - 1.0
        near = np.inf if column.periodic else 0.05 * (high - low)
        low = least if low - least < near else low
        ranges.append((low, most if most - high < near else high))
    return ranges

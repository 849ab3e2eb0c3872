"""An order for a column's categories, in which neighbours have similar rows."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from mpimap.arrays import Floats, Ints

_ROUNDS = 4
_RIDGE = 0.01


def _effects(
    codes: Ints, count: int, others: Floats, weights: Floats, rng: np.random.Generator
) -> Floats:
    """Each level's mean along the direction that best tells the levels apart.

    It is a draw from the posterior of a random effect. Rare levels that were sorted by their own
    few rows would show a dependence that fresh rows do not have.
    """
    members = sparse.csr_array((weights, (codes, np.arange(len(codes)))), (count, len(codes)))
    others = others - np.average(others, 0, weights)
    rows = members.sum(1) + 1e-9
    means = members @ others / rows[:, None]
    rests = others - means[codes]
    freedom = max(weights.sum() - np.minimum(rows, 1).sum(), 0)
    within = ((rests.T * weights) @ rests + np.eye(len(others.T))) / (freedom + 1)
    within += _RIDGE * np.eye(len(within))
    between = (means.T * rows) @ means
    values, directions = eigh(between, within)
    # Of the directions that noise alone gives, the best has this much (Marchenko and Pastur).
    by_chance = (np.sqrt(np.minimum(rows, 1).sum()) + np.sqrt(len(within) - 1)) ** 2
    variance = max(values[-1] - by_chance, 1e-6) / weights.sum()
    direction = directions[:, -1] * np.sign(directions[np.abs(directions[:, -1]).argmax(), -1])
    precisions = rows + 1 / variance
    return (rows * (means @ direction) + rng.normal(size=count) * np.sqrt(precisions)) / precisions


def category_orders(
    scores: Floats, codes: Mapping[int, tuple[Ints, int]], weights: Floats, seed: int
) -> dict[int, Ints]:
    """`codes` has each category's codes, with −1 in an empty cell, and its number of levels.

    `scores`, (dimension, count), has all columns at unit scale, and 0 in an empty cell.
    """
    rng, scores = np.random.default_rng([seed, 12]), scores.copy()
    orders = {axis: np.arange(count) for axis, (_, count) in codes.items()}
    free = [axis for axis, (_, count) in codes.items() if count > 2 and len(scores) > 1]
    for axis in free * (_ROUNDS if len(free) > 1 else 1):
        own, count = codes[axis]
        known = own >= 0
        others = np.delete(scores, axis, 0).T[known]
        effects = _effects(own[known], count, others, weights[known], rng)
        orders[axis], along = np.argsort(effects), effects[own[known]]
        scores[axis, known] = (along - along.mean()) / max(along.std(), 1e-300)
    return orders

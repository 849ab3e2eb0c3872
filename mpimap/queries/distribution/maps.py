"""Queries that go row by row: predictions, and Rosenblatt's map onto the unit cube."""

from collections.abc import Iterator

import numpy as np

from mpimap.arrays import Floats
from mpimap.queries.distribution.laws import Laws
from mpimap.queries.distribution.steps import Step, Steps

_PREDICTION_TOLERANCE = 1e-5


def _blocks(step: Step, earlier: Floats) -> Iterator[tuple[slice, Laws, int]]:
    """Some of the points, their laws, and how many laws those are."""
    if not len(earlier):
        yield slice(None), step.lone, 1
        return
    for start in range(0, earlier.shape[1], step.block):
        block = earlier[:, own := slice(start, start + step.block)]
        yield own, step.laws(block), block.shape[1]


def predict(step: Step, others: Floats, shares: Floats) -> Floats:
    """(1 + shares, count): the recorded mean and quantiles, at points of the earlier axes."""
    result = np.empty((1 + len(shares), others.shape[1]))
    for own, laws, count in _blocks(step, others):
        result[0, own] = laws.mean()
        latent = laws.quantile(np.tile(shares, (count, 1)), _PREDICTION_TOLERANCE)
        result[1:, own] = laws.column.decode(latent).T
    return result


def mapped(steps: Steps, given: Floats, to_cube: bool) -> Floats:
    """Points to the cube or back, a column at a time. Both ways use the same tables."""
    order, result = steps.order, np.empty(given.shape)
    places = [steps.view.kept.index(axis) for axis in order]
    for k, place in enumerate(places):
        earlier = (given if to_cube else result)[places[:k]]
        for own, laws, count in _blocks(steps.of(order[k], order[:k]), earlier):
            convert = laws.cdf if to_cube else laws.quantile
            result[place, own] = convert(given[place, own].reshape(count, -1)).ravel()
    return result

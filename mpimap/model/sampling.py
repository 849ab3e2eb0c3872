"""Quadrature against the base by scrambled Sobol points."""

from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.grids.rule import SampledRule
from mpimap.model.base import Base, choose
from mpimap.model.columns import inside, to_unit

BATCH = 2**16  # points per scrambling; batches let a rank make its share alone
_BLOCK = 2**13  # points that stay in the cache through a chain of array operations


def sobol(dimension: int, count: int, seed: Sequence[int]) -> Floats:
    """(dimension, count) points strictly inside the cube. `count` is a power of 2."""
    from scipy.stats.qmc import Sobol  # slow to import, and evaluation has no use for it

    return Sobol(dimension, rng=np.random.default_rng(seed)).random(count).T + 2.0**-31


def stratified(dimension: int, count: int, seed: Sequence[int]) -> Floats:
    """Sobol points under a first row that rises evenly, for `weighted_draws`.

    That row chooses the term, so each term gets a run of the sequence, which is even by itself.
    """
    rising = (np.arange(count) + np.random.default_rng([*seed, 1]).random()) / count
    return np.vstack([rising, sobol(dimension - 1, count, seed)])


def weighted_draws(base: Base, guide: Base | None, uniforms: Floats) -> SampledRule:
    """Draws in the unit cube, with weights whose mean estimates the base's mass.

    They come from `guide`, if the base itself would put too few of them where e^u is large.
    `uniforms` has one row more than there are columns.
    """
    source = guide or base
    units, logs = [], []
    for start in range(0, max(uniforms.shape[1], 1), _BLOCK):
        block = np.ascontiguousarray(uniforms[:, start : start + _BLOCK])
        points = source.draw(choose(source.term_weights, block[0]), block[1:])
        points = points.compress(inside(base.columns, points), axis=1)
        if guide:
            unit, log_base = base.locate(points)
            logs.append(log_base - guide.logpdf(points))
        else:
            unit = to_unit(base.columns, points)[0]
            logs.append(np.zeros(points.shape[1]))
        units.append(unit)
    return SampledRule(np.hstack(units), np.hstack(logs) + np.log(source.term_weights.sum()))


def sampled_rule(
    base: Base, guide: Base | None, count: int, seed: Sequence[int], pool: Pool
) -> SampledRule:
    """The whole rule of `count` draws, a power of 2, whatever the number of ranks. Collective."""
    batch = min(count, BATCH)
    start, stop, _ = pool.share(count).indices(count)
    own = []
    for number in range(start // batch, -(-stop // batch)):
        uniforms = stratified(len(base.columns) + 1, batch, (*seed, number))
        wanted = slice(max(start - number * batch, 0), stop - number * batch)
        own.append(weighted_draws(base, guide, uniforms[:, wanted]))
    parts = [part for share in pool.gather(own) for part in share]
    log_weights = np.hstack([part.log_weights for part in parts]) - np.log(count)
    return SampledRule(np.hstack([part.points for part in parts]), log_weights)

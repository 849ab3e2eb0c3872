"""Quadrature against the base by randomised quasi-Monte Carlo points."""

from collections.abc import Iterator, Sequence

import numpy as np

from mpimap.backends.halton import Halton
from mpimap.backends.pool import Pool
from mpimap.measures.columns import inside, to_unit
from mpimap.measures.measure import Measure
from mpimap.quadrature.rule import SampledRule

_BLOCK = 2**13  # points that stay in the cache through a chain of array operations


def weighted_draws(
    base: Measure, guide: Measure | None, count: int, seed: Sequence[int], pool: Pool
) -> Iterator[SampledRule]:
    """This rank's share of a rule of `count` draws, block by block.

    They come from `guide`, if the base itself would put too few of them where e^u is large.
    """
    source, own = (guide or base).slice(np.empty(0)), pool.share(count)
    sequence = Halton(len(base.columns) + 1, count, seed)
    log_weight = source.log_mass - np.log(count)
    for start in range(own.start, own.stop, _BLOCK):
        pool.pulse()
        uniforms = sequence.points(start, min(start + _BLOCK, own.stop))
        points = source.draw(uniforms)[0]
        if not (kept := inside(base.columns, points)).all():
            points = points.compress(kept, axis=1)
        if guide:
            unit, log_base = base.locate(points)
            yield SampledRule(unit, log_weight + log_base - guide.logpdf(points))
        else:
            yield SampledRule(
                to_unit(base.columns, points)[0], np.full(points.shape[1], log_weight)
            )


def sampled_rule(
    base: Measure, guide: Measure | None, count: int, seed: Sequence[int], pool: Pool
) -> SampledRule:
    """The whole rule, whatever the number of ranks. Collective."""
    shares = pool.gather(list(weighted_draws(base, guide, count, seed, pool)))
    blocks = [block for share in shares for block in share]
    return SampledRule(
        np.hstack([b.points for b in blocks]), np.hstack([b.log_weights for b in blocks])
    )

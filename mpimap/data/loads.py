"""The one pass that bins all rows. Nothing after it depends on their number."""

from collections.abc import Iterator

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch, Domain
from mpimap.data.passes import Tally, sweep
from mpimap.data.ties import Steps, spread
from mpimap.grids.scattered import Grids
from mpimap.io.source import Source
from mpimap.measures.columns import to_unit
from mpimap.measures.measure import Measure

_BLOCK_VALUES = 2**16  # they stay in the cache from one array operation to the next


def bin_rows(
    source: Source,
    domain: Domain,
    base: Measure,
    grids: Grids,
    steps: list[Steps | None],
    seed: int,
    pool: Pool,
) -> tuple[Floats, Tally]:
    """The mean of each hat over the rows. Collective."""
    block = _BLOCK_VALUES // len(domain.names)

    def leg(batches: Iterator[Batch], tally: Tally, earlier: list[Floats]) -> list[Floats]:
        (loads,) = earlier
        for batch in batches:
            weights, shrink = tally.add(batch)
            if shrink != 1:
                loads *= shrink
            for start in range(0, len(weights), block):
                own = slice(start, start + block)
                points = spread(batch.points[:, own], steps, domain, batch.positions[own], seed)
                grids.bin(to_unit(base.columns, points)[0], weights[own].copy(), loads)
        return [pool.sum(loads * tally.share(pool))]

    purpose = f"the loads on {grids.levels}"
    tally, (loads,) = sweep(source, domain, purpose, [np.zeros(grids.size)], leg, pool)
    return loads / tally.sums[1], tally

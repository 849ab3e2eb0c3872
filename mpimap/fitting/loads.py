"""The one pass that bins all rows. Nothing after it depends on their number."""

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.fitting.domain import Domain, checked_batches
from mpimap.fitting.rounding import Steps, spread
from mpimap.fitting.survey import Tally
from mpimap.grids.scattered import Grids
from mpimap.io.source import Source
from mpimap.model.base import Base
from mpimap.model.columns import to_unit


def bin_rows(
    source: Source,
    domain: Domain,
    base: Base,
    grids: Grids,
    steps: list[Steps | None],
    seed: int,
    pool: Pool,
) -> tuple[Floats, Tally]:
    """The mean of each hat over the rows. Collective."""
    loads, tally = np.zeros(grids.size), Tally()
    for batch in checked_batches(source, domain, pool):
        weights, shrink = tally.add(batch)
        if shrink != 1:
            loads *= shrink
        points = spread(batch.points, steps, domain, batch.positions, seed)
        grids.bin(to_unit(base.columns, points)[0], weights, loads)
    loads *= tally.share(source, pool)
    return pool.sum(loads) / tally.sums[1], tally

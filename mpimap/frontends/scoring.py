"""Log densities of a source's rows, a chunk at a time."""

from collections.abc import Iterator

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch, Domain, checked_batches
from mpimap.data.passes import Tally, sweep
from mpimap.frontends.labelling import labelled
from mpimap.io.source import Source
from mpimap.queries.density import Density


def unbounded(source: Source, missing: str = "keep") -> Domain:
    """It refuses infinities, and keeps even a row that is wholly empty.

    A row beyond a model's bounds has the density 0.
    """
    far = np.full(len(source.names), np.inf)
    return Domain(source.names, -far, far, np.zeros(len(far), bool), source.labels, missing=missing)


def log_densities(density: Density, source: Source, missing: str = "keep") -> Iterator[Floats]:
    """Of a source without weights, so that no row is passed over."""
    for batch in checked_batches(source, unbounded(source, missing), Pool()):
        yield density.logpdf(labelled(batch.points.T, source.categories))


def mean_log_density(density: Density, source: Source, missing: str = "keep") -> float:
    def add_up(batches: Iterator[Batch], tally: Tally, _: list[Floats]) -> list[Floats]:
        total, impossible = 0.0, False
        for batch in batches:
            weights, shrinkage = tally.add(batch)
            logs = density.logpdf(labelled(batch.points.T, source.categories))
            # Kept apart, since a weight that underflows would turn −inf into NaN.
            impossible |= bool(np.isneginf(logs).any())
            if not impossible:
                total = total * shrinkage + weights @ logs
        return [np.array(-np.inf if impossible else total)]

    domain = unbounded(source, missing)
    tally, (total,) = sweep(source, domain, "a score", [np.array(0.0)], add_up, Pool())
    return float(total / tally.sums[1])

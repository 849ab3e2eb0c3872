"""The pass that bins all rows. Nothing after it depends on their number."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch, Domain
from mpimap.data.passes import Tally, sweep
from mpimap.data.sample import Sample
from mpimap.data.survey import Survey
from mpimap.grids.scattered import Grids
from mpimap.io.source import Source
from mpimap.measures.columns import Column, to_unit

_BLOCK_VALUES = 2**16  # they stay in the cache from one array operation to the next


def _add(
    grids: Grids,
    columns: Sequence[Column],
    points: Floats,
    weights: Floats,
    groups: Ints,
    into: Floats,
) -> None:
    block = _BLOCK_VALUES // len(columns)
    for start in range(0, len(weights), block):
        own = slice(start, start + block)
        grids.bin(to_unit(columns, points[:, own])[0], weights[own].copy(), into, groups[own])


def bin_rows(
    source: Source,
    domain: Domain,
    columns: Sequence[Column],
    grids: Grids,
    pool: Pool,
    groups: int = 1,
    arrange: Callable[[Batch], tuple[Floats, Ints]] = lambda b: (b.points, np.empty(0, np.int64)),
) -> tuple[Floats, Tally]:
    """Each group's sum of each function over the rows, where all weights sum to 1. Collective.

    `arrange` gives a batch's points, and their groups if there are several.
    """

    def leg(batches: Iterator[Batch], tally: Tally, earlier: list[Floats]) -> list[Floats]:
        (loads,) = earlier
        for batch in batches:
            weights, shrink = tally.add(batch)
            if shrink != 1:
                loads *= shrink
            points, numbers = arrange(batch)
            _add(grids, columns, points, weights, numbers, loads)
        return [pool.sum(loads * tally.share(pool))]

    maps = [f"{column.to_unit.knots.sum():.6g}" for column in columns]
    purpose = f"{groups} loads on {grids.levels} of {grids.basis} under maps {maps}"
    tally, (loads,) = sweep(source, domain, purpose, [np.zeros((groups, grids.size))], leg, pool)
    return loads / tally.sums[1], tally


@dataclass(frozen=True)
class FoldLoads:
    """The loads of each held-out fold, then those of all other rows. They add up to the whole."""

    grids: Grids
    sums: Floats

    def _mean(self, sums: Floats) -> Floats:
        return sums / self.grids.split(sums)[0].sum()  # a grid's functions sum to 1

    @property
    def whole(self) -> Floats:
        return self.sums.sum(0)

    def held_out(self, fold: int) -> Floats:
        return self._mean(self.sums[fold])

    def training(self, fold: int) -> Floats:
        return self._mean(np.delete(self.sums, fold, 0).sum(0))


def _rounded(sums: Floats) -> Floats:
    """It hides the order in which ranks' sums were added, which weak priors would magnify."""
    return sums.astype(np.float32).astype(float)


def sample_loads(
    sample: Sample, columns: Sequence[Column], grids: Grids, folds: int, pool: Pool
) -> FoldLoads:
    """Collective."""
    own, sums = pool.share(len(sample.weights)), np.zeros((folds + 1, grids.size))
    weights, groups = sample.weights / sample.weights.sum(), np.minimum(sample.folds, folds)
    _add(grids, columns, sample.points[:, own], weights[own], groups[own].astype(np.int64), sums)
    return FoldLoads(grids, _rounded(pool.sum(sums)))


@dataclass(frozen=True)
class AllRows:
    """The rows, with what the first pass has found out about them."""

    source: Source
    found: Survey
    sample: Sample
    seed: int

    def loads(self, columns: Sequence[Column], grids: Grids, folds: int, pool: Pool) -> FoldLoads:
        """Of the rows spread over their recording steps, with so many folds apart. Collective."""
        sample = self.sample
        if self.found.complete:
            return sample_loads(sample, columns, grids, folds, pool)

        def arrange(batch: Batch) -> tuple[Floats, Ints]:
            groups = np.minimum(sample.folds_of(batch), folds).astype(np.int64)
            return sample.spread(batch, self.seed), groups

        sums, _ = bin_rows(self.source, sample.recorded, columns, grids, pool, folds + 1, arrange)
        return FoldLoads(grids, _rounded(sums))

"""Rows beyond the sample, for a base that the sample alone cannot settle."""

from collections.abc import Iterator

import numpy as np

from mpimap.arrays import Floats, Ints, kish
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch
from mpimap.data.hashes import hashed_uniforms, value_keys
from mpimap.data.loads import AllRows
from mpimap.data.passes import Tally, sweep
from mpimap.measures.folds import Folded, Rarity, thinned

_RARE_ROWS = 3000  # kept in full; as many again come from each e-fold of the commoner ones
_STREAM = 2**41


def _kept(
    rows: AllRows, batch: Batch, rarity: Rarity, count: int
) -> tuple[Ints, Floats, Floats, Ints]:
    """The positions, values, shares of all weight and folds of the rows that thinning keeps."""
    tally, logs = rows.found.tally, batch.log_weights
    weights = np.ones(len(batch.positions)) if logs is None else np.exp(logs - tally.peak)
    uniforms = hashed_uniforms(batch.positions, _STREAM + rows.seed % 2**31)
    points = rows.sample.spread(batch, rows.seed)
    kept, shares = thinned(weights / tally.sums[1], rarity(points), count, uniforms)
    own = Batch(batch.points[:, kept], None, batch.positions[kept])
    return own.positions, points.T[kept], shares, rows.sample.folds_of(own)


def outskirts(rows: AllRows, known: int, pool: Pool, rarity: Rarity) -> Folded:
    """A weighted sample that holds every one of the rarest rows. Collective.

    `rarity` was learned from so many `known` rows.
    """

    def leg(batches: Iterator[Batch], tally: Tally, earlier: list[Floats]) -> list[Floats]:
        parts = [tuple(earlier)]
        for batch in batches:
            tally.add(batch)
            parts.append(_kept(rows, batch, rarity, _RARE_ROWS))
        tally.share(pool)
        shared = [part for share in pool.gather(parts) for part in share]
        return [np.concatenate(arrays) for arrays in zip(*shared, strict=True)]

    sample, none = rows.sample, np.empty(0, np.int64)
    empty = [none, np.empty((0, len(sample.points))), np.empty(0), none]
    positions, values, shares, folds = sweep(
        rows.source, sample.domain, f"the rarest rows, by {known} known ones", empty, leg, pool
    )[1]
    order = np.argsort(positions)
    # Copies become one row. The order of the keys is as good as random.
    keys = value_keys(values[order].T)
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    weights, firsts = np.bincount(copies, shares[order].astype(float)), order[firsts]
    weights *= kish(weights) / weights.sum()
    return Folded(values[firsts].T.copy(), weights, folds[firsts], sample.redundancy)

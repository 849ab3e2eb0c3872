"""Rows beyond the sample, for a base that the sample alone cannot settle."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mpimap.arrays import kish
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch, checked_batches
from mpimap.data.hashes import hashed_uniforms, value_keys
from mpimap.data.loads import AllRows
from mpimap.data.passes import Tally, sweep
from mpimap.measures.folds import Folded, Piece, Rarity, thinned

_RARE_ROWS = 3000  # kept in full; as many again come from each e-fold of the commoner ones
_STREAM = 2**41


def _kept(rows: AllRows, batch: Batch, rarity: Rarity, count: int) -> Piece:
    """The rows that thinning keeps, with their shares of all weight."""
    tally, logs, stream = rows.found.tally, batch.log_weights, _STREAM + rows.seed % 2**31
    weights = np.ones(len(batch.positions)) if logs is None else np.exp(logs - tally.peak)
    points, uniforms = (
        rows.sample.spread(batch, rows.seed),
        hashed_uniforms(batch.positions, stream),
    )
    kept, shares = thinned(weights / tally.sums[1], rarity(points), count, uniforms)
    own = Batch(batch.points[:, kept], None, batch.positions[kept], batch.has_empty)
    folds, fresh = rows.sample.folds_of(own), hashed_uniforms(own.positions, _STREAM + stream)
    return Piece(own.positions, points.compress(kept, 1), shares, folds, fresh)


def pieces(rows: AllRows, count: int, worth: float, pool: Pool) -> Iterator[Piece]:
    """This rank's part of up to about `count` rows, whose weights sum to about `worth`.

    They are too many to keep in a checkpoint, so this is no `sweep`.
    """
    for batch in checked_batches(rows.source, rows.sample.recorded, pool):
        piece = _kept(rows, batch, lambda points: np.ones(points.shape[1]), count)
        yield replace(piece, weights=piece.weights * worth)


def outskirts(rows: AllRows, known: int, pool: Pool, rarity: Rarity) -> Folded:
    """A weighted sample that holds every one of the rarest rows. Collective.

    `rarity` was learned from so many `known` rows.
    """

    def leg(batches: Iterator[Batch], tally: Tally, earlier: list[Piece]) -> list[Piece]:
        parts = list(earlier)
        for batch in batches:
            tally.add(batch)
            parts.append(_kept(rows, batch, rarity, _RARE_ROWS))
        tally.share(pool)
        shared = [part for share in pool.gather(parts) for part in share]
        return [Piece.joined(shared)] if shared else []

    sample, purpose = rows.sample, f"the rarest rows, by {known} known ones"
    (kept,) = sweep(rows.source, sample.recorded, purpose, list[Piece](), leg, pool)[1]
    # Copies become one row. The order of the keys is as good as random.
    _, firsts, copies = np.unique(value_keys(kept.points), return_index=True, return_inverse=True)
    weights = np.bincount(copies, kept.weights)
    weights *= kish(weights) / weights.sum()
    return Folded(kept.points.take(firsts, 1), weights, kept.folds[firsts], sample.redundancy)

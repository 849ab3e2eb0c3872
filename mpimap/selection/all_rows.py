"""Rows beyond the sample, for a base that the sample alone cannot settle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, kish
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch, checked_batches
from mpimap.data.hashes import hashed_uniforms, value_keys
from mpimap.data.passes import Tally
from mpimap.data.sample import Sample
from mpimap.io.source import Source
from mpimap.measures.folds import Folded, Rarity, thinned

_RARE_ROWS = 3000  # kept in full; as many again come from each e-fold of the commoner ones
_STREAM = 2**41


@dataclass(frozen=True)
class AllRows:
    """Its passes leave a checkpoint's bookmark alone, which keeps the sample for a resumed fit."""

    source: Source
    tally: Tally
    sample: Sample
    seed: int

    def _batches(self, pool: Pool) -> Iterator[tuple[Batch, Floats, Floats]]:
        """This rank's batches, with each row's share of all weight and a random number for it."""
        for batch in checked_batches(self.source, self.sample.domain, pool):
            logs = batch.log_weights
            weights = (
                np.ones(len(batch.positions)) if logs is None else np.exp(logs - self.tally.peak)
            )
            uniforms = hashed_uniforms(batch.positions, _STREAM + self.seed % 2**31)
            yield batch, weights / self.tally.sums[1], uniforms

    def outskirts(self, rarity: Rarity, pool: Pool) -> Folded:
        """A weighted sample that holds every one of the rarest rows. Collective."""
        parts = []
        for batch, shares, uniforms in self._batches(pool):
            points = self.sample.spread(batch, self.seed)
            kept, weights = thinned(shares, rarity(points), _RARE_ROWS, uniforms)
            own = Batch(batch.points[:, kept], None, batch.positions[kept])
            parts.append((own.positions, points[:, kept].T, weights, self.sample.folds_of(own)))
        shared = [part for share in pool.gather(parts) for part in share]
        positions, rows, weights, folds = map(np.concatenate, zip(*shared, strict=True))
        order = np.argsort(positions)
        # Copies become one row. The order of the keys is as good as random.
        _, firsts, copies = np.unique(
            value_keys(rows[order].T), return_index=True, return_inverse=True
        )
        weights, firsts = np.bincount(copies, weights[order]), order[firsts]
        weights *= kish(weights) / weights.sum()
        return Folded(rows[firsts].T.copy(), weights, folds[firsts], self.sample.redundancy)

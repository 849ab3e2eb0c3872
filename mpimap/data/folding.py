"""Which fold a row is in. Rows that tell the same thing share one, or validation rewards spikes."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.data.hashes import hashed_uniforms, value_keys
from mpimap.measures.folds import FOLDS

_STREAM = 2**40  # apart from the streams that choose the sample and spread it


def dealt(totals: Floats, rng: np.random.Generator) -> Ints:
    """A fold for each group of rows, so that the folds' weights are as equal as the groups'."""
    # Heavy groups are dealt out first, in turn, so that they do not meet in one fold.
    rank = np.floor(np.log2(totals / totals.max()) + 0.3) + rng.random(len(totals))
    folds = np.empty(len(totals), np.intp)
    folds[np.argsort(-rank)] = (np.arange(len(totals)) + 1) % FOLDS
    return folds


@dataclass(frozen=True)
class ByStretch:
    """For a chain, whose neighbours are near copies."""

    edges: Ints  # the position at which each stretch but the first starts
    folds: Ints

    def of(self, points: Floats, positions: Ints) -> Ints:
        return self.folds[np.searchsorted(self.edges, positions, "right")]


@dataclass(frozen=True)
class ByHash:
    """For independent rows. Copies share a fold, unless they are draws of their own."""

    seed: int
    point_masses: Ints | None  # the keys of the values whose copies are such draws; None for all

    def of(self, points: Floats, positions: Ints) -> Ints:
        keys = positions
        if self.point_masses is not None:
            keys = value_keys(points)
            if len(self.point_masses):
                keys = np.where(np.isin(keys, self.point_masses), positions, keys)
        return (FOLDS * hashed_uniforms(keys, _STREAM + self.seed % 2**31)).astype(np.intp)

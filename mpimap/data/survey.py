"""One pass over all rows, which counts them and keeps a sample of bounded size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch, Domain
from mpimap.data.hashes import hashed_uniforms
from mpimap.data.passes import Tally, sweep
from mpimap.io.source import Source

_TEMPER = 0.5  # drawn by their whole weights, a biased simulation's rows would miss its barriers


@dataclass(frozen=True)
class Survey:
    tally: Tally
    points: Floats  # (dimension, count), in reading order
    weights: Floats
    positions: Ints
    complete: bool  # whether these are all the rows


class _Reservoir:
    """The rows of highest priority, √weight / uniform (Duffield, Lund and Thorup's sampling).

    Each part holds some rows' log priorities, log weights, positions and values.
    """

    def __init__(self, first: list[Floats], size: int) -> None:
        self._size, self._least = size, -math.inf
        self._parts, self._held = [first], len(first[0])

    def add(self, batch: Batch, seed: int) -> None:
        uniforms = hashed_uniforms(batch.positions, seed)
        if batch.log_weights is None:
            kept = np.flatnonzero(uniforms <= math.exp(-self._least))
            logs = np.zeros(len(kept))
        else:
            kept = np.flatnonzero(_TEMPER * batch.log_weights - np.log(uniforms) >= self._least)
            logs = batch.log_weights[kept]
        keys = _TEMPER * logs - np.log(uniforms[kept])
        self._parts.append([keys, logs, batch.positions[kept], batch.points.T[kept]])
        self._held += len(kept)
        if self._held > 2 * self._size:
            self._least = np.partition(self.keys(), -self._size - 1)[-self._size - 1]
            self._parts, self._held = [self.above(self._least)], self._size + 1

    def keys(self) -> Floats:
        return np.concatenate([part[0] for part in self._parts])

    def above(self, least: float) -> list[Floats]:
        kept = [np.flatnonzero(part[0] >= least) for part in self._parts]
        return [
            np.concatenate([array.take(own, 0) for array, own in zip(arrays, kept, strict=True)])
            for arrays in zip(*self._parts, strict=True)
        ]


def _threshold(keys: Floats, size: int, pool: Pool) -> float:
    """The priority that just `size` rows reach over all ranks, found without gathering them."""
    keys = np.sort(keys)
    high, low = pool.max(np.array([keys.max(initial=-np.inf), -keys.min(initial=np.inf)])) * (1, -1)
    for _ in range(8):
        trials = np.linspace(low, high, 257)
        counts = pool.sum(len(keys) - np.searchsorted(keys, trials).astype(float))
        step = max(int(np.count_nonzero(counts >= size)), 1) - 1
        low, high = trials[step], trials[min(step + 1, 256)]
    return float(low)


def survey(source: Source, domain: Domain, size: int, seed: int, pool: Pool) -> Survey:
    """Collective. The sample does not depend on the number of ranks."""

    def leg(batches: Iterator[Batch], tally: Tally, earlier: list[Floats]) -> list[Floats]:
        reservoir = _Reservoir(earlier, size)
        for batch in batches:
            tally.add(batch)
            reservoir.add(batch, seed % 2**31)
        tally.share(pool)
        least = -np.inf if tally.rows <= size else _threshold(reservoir.keys(), size, pool)
        shares = pool.gather(reservoir.above(least))
        return [np.concatenate(arrays) for arrays in zip(*shares, strict=True)]

    empty = [np.empty(0), np.empty(0), np.empty(0, np.int64), np.empty((0, len(domain.names)))]
    purpose = f"a sample of {size} rows with seed {seed}"
    tally, (keys, logs, positions, rows) = sweep(source, domain, purpose, empty, leg, pool)
    complete = tally.rows <= size
    if not complete:  # a light row that was kept stands for those that were not
        logs = logs + np.maximum(keys.min() - _TEMPER * logs, 0)
    order = np.argsort(positions)
    order = order[logs[order] > logs.max() - 70]  # single precision would see the rest as zero
    points = np.ascontiguousarray(rows.take(order, 0).T)
    return Survey(tally, points, np.exp(logs[order] - logs.max()), positions[order], complete)

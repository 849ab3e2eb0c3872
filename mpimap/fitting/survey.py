"""One pass over all rows, which counts them and keeps a sample of bounded size."""

import math
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.fitting.domain import Batch, Domain, checked_batches
from mpimap.grids.compiled import kernel
from mpimap.io.source import Source


@kernel
def hashed_uniforms(positions: Ints, stream: int) -> Floats:
    """A number in (0, 1) for each position, by SplitMix64: the same on whichever rank asks."""
    out = np.empty(len(positions))
    offset = np.uint64(stream + 1) * np.uint64(0xD1342543DE82EF95)
    for i in range(len(positions)):
        z = np.uint64(positions[i]) * np.uint64(0x9E3779B97F4A7C15) + offset
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = (np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52
    return out


class Tally:
    """Sums of weights, kept relative to the largest so that log-weights cannot overflow."""

    def __init__(self) -> None:
        self.peak = -math.inf
        self.sums = np.zeros(3)  # rows, weights, squared weights

    def rescale(self, peak: float) -> float:
        """Returns the factor by which earlier weights shrank."""
        factor = math.exp(self.peak - peak) if peak > self.peak else 1.0
        self.peak = max(peak, self.peak)
        self.sums *= (1, factor, factor**2)
        return factor

    def add(self, batch: Batch) -> tuple[Floats, float]:
        """The batch's relative weights, and the factor by which earlier ones shrank."""
        count, logs = len(batch.positions), batch.log_weights
        factor = self.rescale(0.0 if logs is None else float(logs.max()))
        weights = np.ones(count) if logs is None else np.exp(logs - self.peak)
        self.sums += count if logs is None else np.r_[count, weights.sum(), weights @ weights]
        return weights, factor

    def share(self, source: Source, pool: Pool) -> float:
        """Sum over the ranks, and return the factor by which this rank's weights shrank."""
        factor = self.rescale(float(pool.max(np.array([self.peak]))[0]))
        self.sums = pool.sum(self.sums)
        if not self.rows:
            weighted = " whose weight is above zero" if source.weight_name else ""
            raise InputError(f"{source.label} has no rows{weighted}")
        return factor

    @property
    def rows(self) -> int:
        return int(self.sums[0])

    @property
    def effective_rows(self) -> float:
        """Kish's."""
        return float(self.sums[1] ** 2 / self.sums[2])

    def prior_rows(self, source: Source) -> float:
        """The n of α/n. Weights count rows, but the scale of log-weights means nothing."""
        if source.weights_are_logs:
            return self.effective_rows
        return float(self.sums[1] * math.exp(self.peak))


@dataclass(frozen=True)
class Survey:
    tally: Tally
    points: Floats  # (dimension, count), in reading order
    weights: Floats
    complete: bool  # whether these are all the rows


class _Reservoir:
    """The rows of highest priority, weight / uniform (Duffield, Lund and Thorup's sampling)."""

    def __init__(self, dimension: int, size: int) -> None:
        self._size, self._least = size, -np.inf
        self._held = 0
        self._parts = [(np.empty(0), np.empty(0), np.empty(0, np.int64), np.empty((0, dimension)))]

    def add(self, batch: Batch, seed: int) -> None:
        keys = -np.log(hashed_uniforms(batch.positions, seed))
        if batch.log_weights is not None:
            keys += batch.log_weights
        kept = np.flatnonzero(keys >= self._least)
        logs = np.zeros(len(kept)) if batch.log_weights is None else batch.log_weights[kept]
        self._parts.append((keys[kept], logs, batch.positions[kept], batch.points.T[kept]))
        self._held += len(kept)
        if self._held > 2 * self._size:
            self._least = np.partition(self.keys(), -self._size - 1)[-self._size - 1]
            self._parts, self._held = [self.above(self._least)], self._size + 1

    def keys(self) -> Floats:
        return np.concatenate([part[0] for part in self._parts])

    def above(self, least: float) -> tuple[Floats, Floats, Ints, Floats]:
        kept = self.keys() >= least
        keys, logs, positions, rows = (
            np.concatenate(parts).compress(kept, 0) for parts in zip(*self._parts, strict=True)
        )
        return keys, logs, positions, rows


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
    tally, reservoir = Tally(), _Reservoir(len(domain.names), size)
    for batch in checked_batches(source, domain, pool):
        tally.add(batch)
        reservoir.add(batch, seed % 2**31)
    tally.share(source, pool)
    complete = tally.rows <= size
    least = -np.inf if complete else _threshold(reservoir.keys(), size, pool)
    shares = pool.gather(reservoir.above(least))
    keys, logs, positions, rows = map(np.concatenate, zip(*shares, strict=True))
    if not complete:  # a light row that was kept stands for those that were not
        logs = np.maximum(logs, keys.min())
    order = np.argsort(positions)
    order = order[logs[order] > logs.max() - 70]  # single precision would see the rest as zero
    points = np.ascontiguousarray(rows[order].T)
    return Survey(tally, points, np.exp(logs[order] - logs.max()), complete)

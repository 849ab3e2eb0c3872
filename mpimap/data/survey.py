"""One pass over all rows, which counts them and keeps a sample of bounded size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.data.blocks import Blocks, joined
from mpimap.data.domain import Batch, Domain
from mpimap.data.hashes import hashed_uniforms
from mpimap.data.passes import Tally, sweep
from mpimap.io.source import Source

_TEMPER = 0.5  # drawn by their whole weights, a biased simulation's rows would miss its barriers
_UNJOINED = 8  # batches whose blocks are joined at a time
HEAD_ROWS = 2**16

_Parts = tuple[list[Floats], list[Floats], Blocks, Ints]  # drawn rows, head, blocks, empty cells


@dataclass(frozen=True)
class Survey:
    tally: Tally
    points: Floats  # (dimension, count), in reading order
    weights: Floats
    positions: Ints
    complete: bool  # whether these are all the rows
    head: Floats  # the points of the first rows, with none left out, or of all if `complete`
    head_weights: Floats
    blocks: Blocks  # of all rows
    empty: Ints  # the empty cells in each column, and then the rows that have any

    def for_order(self, axes: list[int]) -> "Survey":
        """Of these columns, or of all if there are none, with the median in each empty cell."""
        own = axes if 0 < len(axes) < len(self.points) else slice(None)
        points, head, blocks = self.points[own], self.head[own], self.blocks
        if self.empty[-1]:
            points, head = _filled(points), _filled(head)
        blocks = replace(blocks, means=blocks.means[:, own], squares=blocks.squares[:, own])
        return replace(self, points=points, head=head, blocks=blocks)


def _filled(points: Floats) -> Floats:
    middles = np.ma.median(np.ma.masked_invalid(points), 1, keepdims=True).filled(0)
    return np.where(np.isnan(points), middles, points)


class _Reservoir:
    """The rows of highest priority.

    Each part holds some rows' priorities, log weights, positions and values.
    """

    def __init__(self, first: list[Floats], size: int) -> None:
        self._size, self.least = size, -math.inf
        self._parts, self._held = [first], len(first[0])

    def add(self, batch: Batch, kept: Ints, keys: Floats) -> None:
        logs = np.zeros(len(kept)) if batch.log_weights is None else batch.log_weights[kept]
        self._parts.append([keys, logs, batch.positions[kept], batch.points.T.take(kept, 0)])
        self._held += len(kept)
        if self._held > 2 * self._size:
            self.least = np.partition(self._keys(), -self._size - 1)[-self._size - 1]
            self._parts, self._held = [self._above(self.least)], self._size + 1

    def shared(self, rows: int, pool: Pool) -> list[Floats]:
        """The best of all ranks, which have read so many `rows`. Collective."""
        least = -np.inf if rows <= self._size else _threshold(self._keys(), self._size, pool)
        shares = pool.gather(self._above(least))
        return [np.concatenate(arrays) for arrays in zip(*shares, strict=True)]

    def _keys(self) -> Floats:
        return np.concatenate([part[0] for part in self._parts])

    def _above(self, least: float) -> list[Floats]:
        kept = [np.flatnonzero(part[0] >= least) for part in self._parts]
        return [
            np.concatenate([array.take(own, 0) for array, own in zip(arrays, kept, strict=True)])
            for arrays in zip(*self._parts, strict=True)
        ]


def _drawn(batch: Batch, least: float, seed: int) -> tuple[Ints, Floats]:
    """The rows whose log of √weight / uniform reaches `least`, and that log.

    This is Duffield, Lund and Thorup's priority sampling.
    """
    uniforms = hashed_uniforms(batch.positions, seed)
    if batch.log_weights is None:
        kept = np.flatnonzero(uniforms <= math.exp(-least))
        return kept, -np.log(uniforms[kept])
    keys = _TEMPER * batch.log_weights - np.log(uniforms)
    kept = np.flatnonzero(keys >= least)
    return kept, keys[kept]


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


def _in_order(logs: Floats, positions: Ints, rows: Floats) -> tuple[Floats, Floats, Ints]:
    order = np.argsort(positions)
    order = order[logs[order] > logs.max() - 70]  # single precision would see the rest as zero
    points = np.ascontiguousarray(rows.take(order, 0).T)
    return points, np.exp(logs[order] - logs.max()), positions[order]


def survey(source: Source, domain: Domain, size: int, seed: int, pool: Pool) -> Survey:
    """Collective. Nothing in it depends on the number of ranks."""

    def leg(batches: Iterator[Batch], tally: Tally, earlier: _Parts) -> _Parts:
        drawn, head = _Reservoir(earlier[0], size), _Reservoir(earlier[1], HEAD_ROWS)
        blocks, empty = [earlier[2]], earlier[3].copy()
        for batch in batches:
            if batch.has_empty:
                holes = np.isnan(batch.points)
                empty += np.r_[holes.sum(1), holes.any(0).sum()]
                if not len((batch := batch.usable(domain.missing)).positions):
                    continue
            weights, shrink = tally.add(batch)
            drawn.add(batch, *_drawn(batch, drawn.least, seed % 2**31))
            if -batch.positions[0] >= head.least:
                early = batch.positions[:HEAD_ROWS]
                head.add(batch, np.arange(len(early)), -early.astype(float))
            if shrink != 1 or len(blocks) > _UNJOINED:
                blocks = [joined(blocks).scaled(shrink)]
            points = _filled(batch.points) if batch.has_empty else batch.points
            blocks.append(Blocks.of(points, weights, batch.positions, blocks[-1].shift))
        own = joined(blocks).scaled(tally.share(pool))
        whole = joined(pool.gather(own))
        empty = pool.sum(empty.astype(float)).astype(np.int64)
        return drawn.shared(tally.rows, pool), head.shared(tally.rows, pool), whole, empty

    d = len(domain.names)
    none = [np.empty(0), np.empty(0), np.empty(0, np.int64), np.empty((0, d))]
    purpose = f"a sample of {size} rows with seed {seed}"
    blank = none, none, Blocks.none(d), np.zeros(d + 1, np.int64)
    # Rows that are to be dropped are counted first.
    counting = replace(domain, missing="use") if domain.missing == "drop" else domain
    tally, (drawn, head, blocks, empty) = sweep(source, counting, purpose, blank, leg, pool)
    keys, logs, positions, rows = drawn
    complete = tally.rows <= size
    if not complete:  # a light row that was kept stands for those that were not
        logs = logs + np.maximum(keys.min() - _TEMPER * logs, 0)
    sample = _in_order(logs, positions, rows)
    head_points, head_weights, _ = sample if complete else _in_order(*head[1:])
    return Survey(tally, *sample, complete, head_points, head_weights, blocks, empty)

"""A pass over all rows. Under a checkpoint it goes in legs, and can be taken up after any."""

import math
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from mpimap.arrays import Floats, Ints, kish_of_sums
from mpimap.backends.memo import Memo
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch, Domain, checked_batches
from mpimap.errors import InputError
from mpimap.io.source import Source

LEG_SECONDS = 20.0

Parts = TypeVar("Parts")


@dataclass
class Tally:
    """Sums of weights, kept relative to the largest so that log-weights cannot overflow."""

    peak: float = -math.inf
    sums: Floats = field(default_factory=lambda: np.zeros(3))  # rows, weights, squared weights

    def rescale(self, peak: float) -> float:
        """Returns the factor by which earlier weights shrank."""
        factor = math.exp(self.peak - peak) if peak > self.peak else 1.0
        self.peak = max(peak, self.peak)
        self.sums = self.sums * (1, factor, factor**2)
        return factor

    def add(self, batch: Batch) -> tuple[Floats, float]:
        """The batch's relative weights, and the factor by which earlier ones shrank."""
        count, logs = len(batch.positions), batch.log_weights
        factor = self.rescale(0.0 if logs is None else float(logs.max()))
        weights = np.broadcast_to(1.0, count) if logs is None else np.exp(logs - self.peak)
        self.sums += count if logs is None else np.r_[count, weights.sum(), weights @ weights]
        return weights, factor

    def share(self, pool: Pool) -> float:
        """Sum over the ranks, and return the factor by which this rank's weights shrank."""
        factor = self.rescale(float(pool.max(np.array([self.peak]))[0]))
        self.sums = pool.sum(self.sums)
        return factor

    @property
    def rows(self) -> int:
        return int(self.sums[0])

    @property
    def effective_rows(self) -> float:
        return kish_of_sums(*self.sums[1:])

    def prior_rows(self, source: Source) -> float:
        """The n of α/n. Weights count rows, but the scale of log-weights means nothing."""
        if source.weights_are_logs:
            return self.effective_rows
        return min(float(self.sums[1]) * math.exp(self.peak), 1e300)


@dataclass(frozen=True)
class Bookmark:
    purpose: str
    tally: Tally
    parts: Any  # what the pass has made of the rows so far
    edges: Ints  # the starts and stops of the runs of positions that it has read, in order
    finished: bool


class Bookmarked:
    """A source that remembers how far each pass over it has come."""

    def __init__(self, source: Source, memo: Memo[list[Bookmark]]) -> None:
        self._source, self.memo = source, memo

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


Leg = Callable[[Iterator[Batch], Tally, Parts], Parts]


def sweep(
    source: Source, domain: Domain, purpose: str, empty: Parts, leg: Leg[Parts], pool: Pool
) -> tuple[Tally, Parts]:
    """Collective, as is `leg(batches, tally, parts)`.

    That adds this rank's batches to its tally and parts, shares the tally, and returns the parts
    of all ranks together. Rank 0 starts it from the earlier legs' sum, and the others from `empty`.
    """
    batches = checked_batches(source, domain, pool)
    if isinstance(source, Bookmarked):
        tally, parts = _in_legs(batches, source.memo, purpose, empty, leg, pool)
    else:
        tally = Tally()
        parts = leg(batches, tally, empty)
    if not tally.rows:
        weighted = " whose weight is above zero" if source.weight_name else ""
        raise InputError(f"{source.label} has no rows{weighted}")
    return tally, parts


def _in_legs(
    batches: Iterator[Batch],
    memo: Memo[list[Bookmark]],
    purpose: str,
    empty: Parts,
    leg: Leg[Parts],
    pool: Pool,
) -> tuple[Tally, Parts]:
    blank = Bookmark(purpose, Tally(), empty, np.empty(0, np.int64), False)
    mark = next((mark for mark in memo.value if mark.purpose == purpose), blank)
    unread = _outside(mark.edges, batches)
    while not mark.finished:
        start, stretch = deepcopy(blank if pool.rank else mark), _Stretch(unread)
        parts = leg(iter(stretch), start.tally, start.parts)
        runs = [mark.edges, *pool.gather(_joined([np.array(stretch.edges, np.int64)]))]
        finished = not pool.max(np.array([float(stretch.cut_short)]))[0]
        mark = Bookmark(purpose, start.tally, parts, _joined(runs), finished)
        memo.keep([*(other for other in memo.value if other.purpose != purpose), mark])
    return mark.tally, mark.parts


class _Stretch:
    """The batches of one leg."""

    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches
        self.edges: list[int] = []
        self.cut_short = False

    def __iter__(self) -> Iterator[Batch]:
        deadline = time.monotonic() + LEG_SECONDS
        for batch in self._batches:
            self.edges += batch.positions[0], batch.positions[-1] + 1
            yield batch
            if time.monotonic() > deadline:
                self.cut_short = True
                return


def _joined(runs: list[Ints]) -> Ints:
    """The edges of a union of runs that at most touch."""
    edges, counts = np.unique(np.concatenate(runs), return_counts=True)
    return edges[counts == 1]


def _outside(edges: Ints, batches: Iterator[Batch]) -> Iterator[Batch]:
    """The batches that no run holds. A source cuts its rows alike on any number of ranks."""
    return (b for b in batches if np.searchsorted(edges, b.positions[0], "right") % 2 == 0)

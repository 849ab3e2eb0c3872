"""A pool maps and sums. This one is a single process; `mpi.MPIPool` has the same methods."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.history import History
from mpimap.backends.signals import raise_if_signalled
from mpimap.errors import ConvergenceError

Task = TypeVar("Task")
Result = TypeVar("Result")
_BLOCK = 256


class Pool:
    """Every method but `pulse` is collective, and gives each rank the same result."""

    rank = 0
    size = 1
    comm: Any = None  # the MPI communicator, for PETSc
    _history: History | None = None

    def share(self, count: int) -> slice:
        """This rank's run of `count` items. Not collective."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, local: Floats) -> Floats:
        return local

    def max(self, local: Floats) -> Floats:
        return local

    def gather(self, local: Result) -> list[Result]:
        """Every rank's item, in rank order."""
        return [local]

    def broadcast(self, item: Result) -> Result:
        """Rank 0's item."""
        return item

    def meet(self) -> None:
        """Returns on all ranks or on none, so that a call that blocks in MPI may follow."""

    def map(
        self,
        work: Callable[[Task, "Pool"], Result],
        tasks: Sequence[Task],
        costs: Sequence[float] | None = None,
        group_size: int = 1,
        done: Callable[[Task, Result], None] | None = None,
    ) -> list[Result]:
        """`work(task, team)` for each task, the dearest first. `done` runs on rank 0.

        The team is a pool of the `group_size` ranks that share the task.
        """
        if (history := self._history) is None:
            return self._map(work, tasks, costs, group_size, done)
        known = history.recall(f"{getattr(work, '__qualname__', '')} of {len(tasks)}")
        rest = [number for number in range(len(tasks)) if number not in known]

        def finished(number: int, result: Result) -> None:
            if number not in known:
                history.add(number, result)
            if done:
                done(tasks[number], result)

        for number in known if self.rank == 0 else ():
            finished(number, known[number])
        with self.remembering(None):  # a lone rank is its own team, and a task may map again
            shares = None if costs is None else [costs[number] for number in rest]
            made = self._map(
                lambda k, team: work(tasks[k], team), rest, shares, group_size, finished
            )
        results = known | dict(zip(rest, made, strict=True))
        return [results[number] for number in range(len(tasks))]

    @contextmanager
    def remembering(self, history: History | None) -> Iterator[None]:
        """Within the block, maps skip the tasks that `history` has, and add the others to it."""
        outer, self._history = self._history, history
        try:
            yield
        finally:
            self._history = outer

    def _map(
        self,
        work: Callable[[Task, "Pool"], Result],
        tasks: Sequence[Task],
        costs: Sequence[float] | None,
        group_size: int,
        done: Callable[[Task, Result], None] | None,
    ) -> list[Result]:
        results = []
        for task in tasks:
            self.pulse()
            results.append(work(task, self))
            if done:
                done(task, results[-1])
        return results

    def pulse(self) -> None:
        """Long computations call it often, to hand out tasks and notice a failure or signal."""
        raise_if_signalled()

    @contextmanager
    def guard(self) -> Iterator[None]:
        """An exception on any rank within this block is raised on all of them."""
        yield


def by_columns(function: Callable[[Floats], Floats], points: Floats, pool: Pool) -> Floats:
    """A function of each column of `points`, computed in shares. Collective.

    The shares are whole blocks of the compiled kernels, which then round alike on any ranks.
    """
    blocks = pool.share(-(-points.shape[1] // _BLOCK))
    own = np.ascontiguousarray(points[:, _BLOCK * blocks.start : _BLOCK * blocks.stop])
    return np.concatenate(pool.gather(function(own)), axis=-1)


@contextmanager
def failing_together(pool: Pool) -> Iterator[None]:
    """Around each rank's own solves: if one fails, all ranks get its error, and may try again.

    Collective. The block must not be.
    """
    failure = None
    try:
        yield
    except ConvergenceError as error:
        failure = error
    for first in filter(None, pool.gather(failure)):
        raise first


def dearest_first(count: int, costs: Sequence[float] | None) -> list[int]:
    return sorted(range(count), key=lambda task: 0 if costs is None else -costs[task])


def share_by_cost(costs: Sequence[float], pool: Pool) -> list[int]:
    """This rank's tasks in a fixed, balanced split: for work whose state stays on its rank."""
    totals = [0.0] * pool.size
    own = []
    for task in dearest_first(len(costs), costs):
        rank = totals.index(min(totals))
        totals[rank] += costs[task]
        if rank == pool.rank:
            own.append(task)
    return own

"""The pool over MPI.

No rank ever blocks inside MPI. Each wait polls, so that it can sleep instead of burning a core,
see another rank's failure, and let Python handle signals.
"""

import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.launcher import launched_as
from mpimap.backends.pool import Pool, Result, Task
from mpimap.errors import InputError

_TASK, _RESULT, _FAILURE = 1, 2, 3
_SPIN_SECONDS = 2e-3  # most waits are shorter than the operating system's shortest sleep
_abandoned: list[Any] = []  # buffers of unfinished operations, which MPI may still write to


def _mpi() -> Any:
    from mpi4py import MPI

    return MPI


def launched_pool() -> Pool:
    """All the processes that the launcher started. A single one does not load MPI."""
    tasks = launched_as()[1]
    if tasks == 1:
        return Pool()
    try:
        world = _mpi().COMM_WORLD
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"started as {tasks} tasks, but mpi4py or its MPI library is missing"
        ) from error
    if world.size == 1:
        raise InputError(
            f"the launcher started {tasks} tasks, but each is rank 0 of 1: it does not match the "
            f"MPI library ({_mpi().get_vendor()[0]}). Use that library's own mpiexec, or "
            "srun --mpi=pmi2 for MPICH and srun --mpi=pmix for Open MPI"
        )
    return MPIPool(world)


class _FailedElsewhere(Exception):
    """Unwinds this rank to its guard."""


class _Member(Pool):
    """The team of a task that one rank does alone."""

    def __init__(self, whole: Pool) -> None:
        self._whole = whole

    def pulse(self) -> None:
        self._whole.pulse()


class MPIPool(Pool):
    """Use it within `guard`."""

    def __init__(self, comm: Any, whole: "MPIPool | None" = None) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self._given = comm
        self._whole = whole or self
        self._alarms: Any = None
        self._serve: Callable[[], None] | None = None
        self._teams: dict[int, Pool] = {1: _Member(self)}

    @contextmanager
    def guard(self) -> Iterator[None]:
        # Private communicators keep a failed run's stray messages away from the caller's.
        self.comm, self._alarms = self._given.Dup(), self._given.Dup()
        self._teams = {1: _Member(self)}
        failure: Exception | None = None
        try:
            yield
            self._barrier()
        except _FailedElsewhere:
            pass
        except Exception as error:
            failure = error
            others = (rank for rank in range(self.size) if rank != self.rank)
            _abandoned.append([self._alarms.isend(None, rank, _FAILURE) for rank in others])
        self._serve = None
        failures = self._alarms.allgather(failure and _portable(failure))
        culprits = [rank for rank, error in enumerate(failures) if error is not None]
        for rank in culprits:
            if rank != self.rank:
                self._alarms.recv(source=rank, tag=_FAILURE)
        self._alarms.Free()
        if culprits:
            raise failure if culprits[0] == self.rank and failure else failures[culprits[0]]
        for team in (self, *self._teams.values()):
            if team.comm is not None:
                team.comm.Free()

    def pulse(self) -> None:
        if self._whole._alarms.Iprobe(tag=_FAILURE):
            raise _FailedElsewhere
        if self._whole._serve:
            self._whole._serve()

    def _until(self, ready: Callable[[], Any]) -> None:
        start = time.perf_counter()
        while not ready():
            self.pulse()
            if time.perf_counter() - start > _SPIN_SECONDS:
                time.sleep(1e-4)
            else:
                os.sched_yield()

    def _finish(self, request: Any, *buffers: Any) -> None:
        try:
            self._until(request.Test)
        except Exception:
            _abandoned.append((request, buffers))
            raise

    def _barrier(self) -> None:
        self._finish(self.comm.Ibarrier())

    def _reduce(self, local: Floats, operation: Any) -> Floats:
        local = np.ascontiguousarray(local, float)
        result = np.empty_like(local)
        self._finish(self.comm.Iallreduce(local, result, operation), local, result)
        return result

    def sum(self, local: Floats) -> Floats:
        return self._reduce(local, _mpi().SUM)

    def max(self, local: Floats) -> Floats:
        return self._reduce(local, _mpi().MAX)

    def gather(self, local: Result) -> list[Result]:
        own = np.frombuffer(pickle.dumps(local, pickle.HIGHEST_PROTOCOL), np.uint8)
        counts = self.sum(np.where(np.arange(self.size) == self.rank, len(own), 0)).astype(int)
        everything = np.empty(counts.sum(), np.uint8)
        self._finish(self.comm.Iallgatherv(own, (everything, counts)), own, everything)
        return [pickle.loads(part.data) for part in np.split(everything, np.cumsum(counts)[:-1])]

    def _team(self, group_size: int) -> Pool:
        if group_size not in self._teams:
            self._barrier()
            self._teams[group_size] = MPIPool(self.comm.Split(self.rank // group_size), self)
        return self._teams[group_size]

    def map(
        self,
        work: Callable[[Task, Pool], Result],
        tasks: Sequence[Task],
        costs: Sequence[float] | None = None,
        group_size: int = 1,
        done: Callable[[Task, Result], None] | None = None,
    ) -> list[Result]:
        team = self._team(group_size)
        order = sorted(range(len(tasks)), key=lambda index: -costs[index] if costs else 0)
        leaders = range(0, self.size, group_size)
        # Every rank can work out each team's first task, so no team waits to begin.
        waiting = deque(order[len(leaders) :])
        own_team = self.rank // group_size
        index = order[own_team] if own_team < len(order) else None
        results: dict[int, Result] = {}

        def record(index: int, result: Result) -> int | None:
            results[index] = result
            if done:
                done(tasks[index], result)
            return waiting.popleft() if waiting else None

        def serve() -> None:
            while message := self.comm.improbe(tag=_RESULT):
                leader, index, result = message.recv()
                self.comm.send(record(index, result), leader, _TASK)

        self._serve = serve if self.rank == 0 else None
        while index is not None:
            result = work(tasks[index], team)
            if self.rank == 0:
                serve()
                index = record(index, result)
            elif team.rank == 0:
                self._finish(self.comm.isend((self.rank, index, result), 0, _RESULT))
                self._until(lambda: self.comm.Iprobe(0, _TASK))
                index = self.comm.recv(source=0, tag=_TASK)
            index = team.gather(index)[0]
        if self.rank == 0:
            self._until(lambda: len(results) == len(tasks))
        self._serve = None
        results = self.gather(results)[0]
        return [results[index] for index in range(len(tasks))]


def _portable(error: Exception) -> Exception:
    """The error itself if it survives the trip to another rank; otherwise its text."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")

"""The pool over MPI.

No rank waits inside MPI. Each wait polls, so that it can sleep instead of burning a core,
see another rank's failure, and let Python handle signals. What must block, such as PETSc, is
entered only after a `meet`.
"""

import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.dispatch import RESULT, TASK, Dispatcher
from mpimap.backends.launcher import launched_as, under_slurms_terminal
from mpimap.backends.parcel import BLOCK_BYTES, Parcel
from mpimap.backends.pool import Pool, Result, Task, dearest_first
from mpimap.errors import ConvergenceError, InputError, Stopped

_GRACE_SECONDS = 300.0  # for the other ranks to notice a failure
_SPIN_SECONDS = 2e-3  # most waits are shorter than the operating system's shortest sleep
_abandoned: list[Any] = []  # buffers of unfinished operations, which MPI may still write to


def _mpi() -> Any:
    from mpi4py import MPI

    return MPI


@cache
def _block() -> Any:
    return _mpi().BYTE.Create_contiguous(BLOCK_BYTES).Commit()


def own_communicator() -> Any:
    """This rank alone, or None if the program has not started MPI."""
    return _mpi().COMM_SELF if "mpi4py.MPI" in sys.modules and _mpi().Is_initialized() else None


def launched_pool() -> Pool:
    """All the processes that the launcher started. A single one does not load MPI."""
    launch = launched_as()
    if launch.alone:
        return Pool()
    tasks = launch.tasks if launch.exact else "several"
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # or each rank would parse on every core
    try:
        world = _mpi().COMM_WORLD
    except (ImportError, RuntimeError):
        fault = f"started as {tasks} tasks, but mpi4py or its MPI library is missing"
    else:
        if world.size > 1:
            return MPIPool(world)
        fault = (
            f"the launcher started {tasks} tasks, but each is rank 0 of 1: it does not match the "
            f"MPI library ({_mpi().get_vendor()[0]}). Use that library's own mpiexec, or "
            "srun --mpi=pmi2 for MPICH and srun --mpi=pmix for Open MPI"
        )
    if launch.rank:  # a failure here could make the launcher kill the first task before it explains
        raise SystemExit(0)
    if launch.tasks == 1 or under_slurms_terminal():  # no sign that other tasks were meant to join
        return Pool()
    raise InputError(fault)


class _FailedElsewhere(BaseException):
    """Unwinds this rank to its guard."""


class _Member(Pool):
    """The team of a task that one rank does alone."""

    def __init__(self, parent: Pool) -> None:
        self._parent = parent

    def pulse(self) -> None:
        self._parent.pulse()


class MPIPool(Pool):
    """Use it within `guard`."""

    def __init__(self, comm: Any, parent: Pool | None = None) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self._parent = parent
        self._votes: Any = parent and comm.Dup()
        self._dissolved = False
        self._dispatcher: Dispatcher | None = None
        self._teams: dict[int, MPIPool] = {}

    @contextmanager
    def guard(self) -> Iterator[None]:
        # Private communicators keep a failed run's stray messages away from the caller's.
        given = self.comm
        self.comm, self._votes, self._alarms = given.Dup(), given.Dup(), given.Dup()
        failure: BaseException | None = None
        try:
            yield
        except _FailedElsewhere:
            pass
        except BaseException as error:
            failure = error
        failures = self._disband(failure)
        for pool in self._family():
            pool._votes.Free()
            if not failures:  # otherwise operations may be pending on it
                pool.comm.Free()
        self.comm, self._teams, self._dissolved = given, {}, False
        if failures:
            culprit = min(failures, key=lambda rank: (isinstance(failures[rank], Stopped), rank))
            raise failure if culprit == self.rank and failure else failures[culprit]

    def _family(self) -> list["MPIPool"]:
        return [self, *(pool for team in self._teams.values() for pool in team._family())]

    def _disband(self, failure: BaseException | None) -> dict[int, BaseException]:
        """Call the other ranks out of whatever they wait for, and learn who failed."""
        others = [rank for rank in range(self.size) if rank != self.rank]
        alarms = [self._alarms.isend(None, rank) for rank in others] if failure else []
        votes = [pool._vote(False) for pool in self._family() if not pool._dissolved]
        requests = [self._alarms.Ibarrier(), *(request for request, _ in votes)]
        deadline = time.monotonic() + _GRACE_SECONDS

        def give_up_in_time() -> None:
            if failure and time.monotonic() > deadline:  # they are stuck inside a library
                print(f"mpimap: rank {self.rank}: {failure}", file=sys.stderr, flush=True)
                self._alarms.Abort(1)

        self.wait(lambda: _mpi().Request.Testall(requests), give_up_in_time)
        everyone = self._alarms.allgather(failure and _portable(failure, self.rank))
        for rank in others:
            if everyone[rank]:
                self._alarms.recv(source=rank)
        _mpi().Request.waitall(alarms)
        self._alarms.Free()
        return {rank: error for rank, error in enumerate(everyone) if error}

    def _vote(self, staying: bool) -> tuple[Any, Floats]:
        ballot = np.array([float(staying)])
        return self._votes.Iallreduce(_mpi().IN_PLACE, ballot, _mpi().MIN), ballot

    def meet(self) -> None:
        # No alarm ends this wait, or one rank could leave as another goes on. Instead, a rank
        # that has left casts a last vote from its guard.
        request, ballot = self._vote(True)
        self.wait(request.Test, lambda: None)
        if not ballot[0]:
            self._dissolved = True
            raise _FailedElsewhere

    def pulse(self) -> None:
        if self._parent:
            self._parent.pulse()
        elif self._alarms.Iprobe():
            raise _FailedElsewhere
        super().pulse()
        if self._dispatcher:
            self._dispatcher.serve()

    def wait(self, ready: Callable[[], Any], meanwhile: Callable[[], None]) -> None:
        """Every wait of this pool and its teams passes through here. Not collective."""
        if isinstance(self._parent, MPIPool):
            return self._parent.wait(ready, meanwhile)
        start = time.perf_counter()
        while not ready():
            meanwhile()
            if time.perf_counter() - start > _SPIN_SECONDS:
                time.sleep(1e-4)
            else:
                os.sched_yield()
        return None

    def _finish(self, request: Any, *buffers: Any) -> None:
        try:
            self.wait(request.Test, self.pulse)
        except BaseException:
            _abandoned.append((request, buffers))
            raise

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
        own = Parcel.of(local, _block())
        counts = self.sum(np.where(np.arange(self.size) == self.rank, own.count, 0)).astype(int)
        whole = Parcel.empty(counts.sum(), _block())
        request = self.comm.Iallgatherv(own.message, (whole.blocks, counts, _block()))
        self._finish(request, own, whole)
        return whole.items(counts)

    def broadcast(self, item: Result) -> Result:
        parcel = Parcel.of(None if self.rank else item, _block())
        count = int(self.max(np.array([parcel.count]))[0])
        parcel = Parcel.empty(count, _block()) if self.rank else parcel
        self._finish(self.comm.Ibcast(parcel.message), parcel)
        return parcel.item() if self.rank else item

    def _team(self, group_size: int) -> Pool:
        if group_size == 1:
            return _Member(self)
        if group_size not in self._teams:
            self.meet()
            self._teams[group_size] = MPIPool(self.comm.Split(self.rank // group_size), self)
        return self._teams[group_size]

    def _map(
        self,
        work: Callable[[Task, Pool], Result],
        tasks: Sequence[Task],
        costs: Sequence[float] | None,
        group_size: int,
        done: Callable[[Task, Result], None] | None,
    ) -> list[Result]:
        def finished(index: int, result: Result) -> None:
            if done:
                done(tasks[index], result)

        team, order = self._team(group_size), dearest_first(len(tasks), costs)
        own_team = self.rank // group_size
        index = order[own_team] if own_team < len(order) else None
        leaders = range(0, self.size, group_size)
        master = (
            None
            if self.rank
            else Dispatcher(self.comm, _mpi().Status(), _block(), order, leaders, finished)
        )
        self._dispatcher = master
        sent = []
        try:
            while index is not None:
                self.pulse()
                result = work(tasks[index], team)
                if master:
                    master.record(index, result)
                    master.serve()
                    index = master.take()
                elif team.rank == 0:
                    parcel = Parcel.of((self.rank, index, result), _block())
                    sent.append((self.comm.Isend(parcel.message, 0, RESULT), parcel))
                    self.wait(lambda: self.comm.Iprobe(0, TASK), self.pulse)
                    index = self.comm.recv(source=0, tag=TASK)
                index = team.broadcast(index)
            if master:
                self.wait(lambda: len(master.results) == len(tasks), self.pulse)
            self.wait(lambda: _mpi().Request.Testall([request for request, _ in sent]), self.pulse)
        except BaseException:
            _abandoned.append((sent, master))
            raise
        finally:
            self._dispatcher = None
        return self.broadcast([master.results[k] for k in range(len(tasks))] if master else [])


def _portable(error: BaseException, rank: int) -> BaseException:
    """The error if it survives the trip to another rank, or else its text; with its origin."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, InputError | ConvergenceError | Stopped):
        copy.add_note(f"On rank {rank}:\n{''.join(traceback.format_tb(error.__traceback__))}")
    return copy

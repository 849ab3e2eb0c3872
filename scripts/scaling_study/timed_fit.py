"""One timed fit on the launched ranks. The arguments are CASE FACTOR FOLDER RESULT.json."""

import json
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bench.tools import peak_megabytes
from mpimap.backends.journal import Journal
from mpimap.backends.mpi import MPIPool, launched_pool
from mpimap.backends.pool import Pool
from scaling_study.cases import CASES, forget_tables
from scaling_study.prediction import Actor, Network, perform, record_path

_VISIBLE_SECONDS = 1e-3  # shorter waits count in the sums, but are not drawn


class Trace(Journal):
    """One rank's phases and waits."""

    def __init__(self) -> None:
        super().__init__()
        self.origin = time.perf_counter()
        self.phases: list[dict[str, Any]] = []
        self._open: list[str] = []
        self._since = 0.0
        self.inner = Journal()  # hears of the phases too
        self.waits: list[tuple[float, float]] = []
        self.waited = self.polled = 0.0  # the wall and CPU seconds of all waits

    def clocks(self) -> Any:
        """Wall time, the part of it spent waiting, and CPU time outside waits."""
        now = time.perf_counter() - self.origin
        return np.array([now, self.waited, time.process_time() - self.polled])

    @contextmanager
    def phase(self, name: str, doing: str) -> Iterator[None]:
        """A phase within another interrupts it."""
        self._enter([*self._open, name])
        with self.inner.phase(name, doing):
            yield
        self._enter(self._open[:-1])

    def _enter(self, phases: list[str]) -> None:
        now = time.perf_counter() - self.origin
        if self._open:
            span = {"start": self._since, "seconds": now - self._since}
            self.phases.append({"name": self._open[-1], **span})
        self._open, self._since = phases, now


class TracedPool(MPIPool):
    trace = Trace()

    def wait(self, ready: Callable[[], Any], meanwhile: Callable[[], None]) -> None:
        start, cpu = time.perf_counter(), time.process_time()
        super().wait(ready, meanwhile)
        seconds = time.perf_counter() - start
        self.trace.waited += seconds
        self.trace.polled += time.process_time() - cpu
        if seconds > _VISIBLE_SECONDS:
            self.trace.waits.append((start - self.trace.origin, seconds))


def _sum_seconds(pool: Pool, length: int, repeats: int) -> float:
    values, times = np.ones(length), []
    for _ in range(repeats):
        start = time.perf_counter()
        pool.sum(values)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def network(pool: Pool) -> dict[str, float]:
    """The two constants of `prediction.Network`, from short and long sums."""
    length = 2**17
    return {
        "latency": _sum_seconds(pool, 1, 200) / np.ceil(np.log2(pool.size)),
        "bandwidth": 16 * length * (1 - 1 / pool.size) / _sum_seconds(pool, length, 21),
    }


def main(name: str, factor: str, folder: str, result: str) -> None:
    case, pool = CASES[name].scaled(float(factor)), launched_pool()
    pool = TracedPool(pool.comm) if pool.size > 1 else pool
    with pool.guard():
        case.warm_up(Path(folder), pool)
        source = case.source(Path(folder))
        forget_tables()
        start_up = time.process_time() - TracedPool.trace.polled
        pool.meet()
        trace = TracedPool.trace = Trace()
        before = trace.clocks()
        if records := pool.size == 1 and case.predicted:
            trace.inner = actor = Actor(Network())
        report = perform(case, actor, trace) if records else case.fit(source, trace, pool)
        seconds, waited, busy = trace.clocks() - before
        if records:
            record_path(folder, name).write_bytes(pickle.dumps(actor.record))
        own = {"seconds": seconds, "waited": waited, "busy": busy, "start_up": start_up}
        own |= {"phases": trace.phases, "waits": list(trace.waits), "megabytes": peak_megabytes()}
        run = {"case": name, "ranks": pool.gather(own)}
        run |= {key: report[key] for key in ("rows", "objective")}
        run["network"] = network(pool) if pool.size > 1 else None
        if pool.rank == 0:
            Path(result).write_text(json.dumps(run))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The feature benchmark's rows, its clocks with time limits, and its tables."""

import math
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars

from bench.tools import print_header, print_row
from mpimap.arrays import Floats
from mpimap.errors import InputError

Work = Callable[[], Any]

PROGRAMS = Path(sys.executable).parent
_CLUSTERS = (0.55, 0.3, 0.15)
_BLOCK = 2**17
_REPEAT_BELOW = 0.2  # seconds
_LEAST_PEER_LIMIT = 0.5


class Size(NamedTuple):
    rows: int
    columns: int

    def __str__(self) -> str:
        rows = f"{self.rows:.0e}".replace("+0", "")
        short = self.rows > 1000 and float(rows) == self.rows
        return f"{rows if short else self.rows} × {self.columns}"


def make_rows(size: Size, seed: int = 0) -> Floats:
    """Three skewed, correlated clusters, each column bent by the one before it."""
    law, rng, d = np.random.default_rng(size.columns), np.random.default_rng(seed), size.columns
    centres = law.normal(0, 1.5, (len(_CLUSTERS), d))
    mixings = 0.6 * np.eye(d) + law.normal(0, 0.4 / np.sqrt(d), (len(_CLUSTERS), d, d))
    rows = np.empty(size)
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        chosen = rng.choice(len(_CLUSTERS), len(block), p=_CLUSTERS)
        for k, (centre, mixing) in enumerate(zip(centres, mixings, strict=True)):
            normals = rng.standard_normal((np.count_nonzero(chosen == k), d))
            block[chosen == k] = centre + (normals + 0.3 * np.abs(normals)) @ mixing
        block[:, 1:] += 0.6 * np.sin(block[:, :-1])
    return rows


def write_rows(rows: Floats, path: Path) -> None:
    names = [f"x{k}" for k in range(rows.shape[1])]
    polars.from_numpy(rows, names, orient="row").write_csv(path, float_precision=7)


@dataclass(frozen=True)
class Timing:
    seconds: float  # NaN if the work was refused
    stopped: bool = False  # then the work takes longer than `seconds`
    result: Any = None

    @property
    def finished(self) -> bool:
        return not (self.stopped or math.isnan(self.seconds))

    def __str__(self) -> str:
        return "refused" if math.isnan(self.seconds) else ">" * self.stopped + figure(self.seconds)


def figure(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")


class _OutOfTime(BaseException):
    """Not an Exception, which the timed code might catch."""


def _stop(*_: object) -> None:
    raise _OutOfTime


def _once(work: Work, limit: float) -> Timing:
    signal.signal(signal.SIGALRM, _stop)
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, limit)
        try:
            result = work()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _OutOfTime:
        return Timing(time.perf_counter() - start, stopped=True)
    except InputError:
        return Timing(math.nan)
    return Timing(time.perf_counter() - start, result=result)


def time_call(work: Work, limit: float) -> Timing:
    """Wall time. A short call is repeated, and the best of up to three counts."""
    runs = [_once(work, limit)]
    while len(runs) < 3 and runs[-1].finished and runs[-1].seconds < _REPEAT_BELOW:
        runs.append(_once(work, limit))
    return min(runs, key=lambda run: run.seconds)


def time_command(command: Sequence[object], limit: float, repeats: int = 1) -> Timing:
    """The best wall time, with the standard output as the result."""
    runs = []
    for _ in range(repeats):
        start, pipe = time.perf_counter(), subprocess.PIPE
        with subprocess.Popen(list(map(str, command)), stdout=pipe, stderr=pipe, text=True) as job:
            try:
                output, errors = job.communicate(timeout=limit)
            except subprocess.TimeoutExpired:
                job.terminate()  # a launcher passes this on to its ranks
                job.communicate()
                return Timing(limit, stopped=True)
        if job.returncode:
            sys.exit(f"{command} failed:\n{errors}")
        runs.append(Timing(time.perf_counter() - start, result=output))
    return min(runs, key=lambda run: run.seconds)


class Bench:
    """Holds the time limits, and remembers each ratio to a peer."""

    def __init__(self, limit: float, patience: float, folder: Path) -> None:
        self.limit, self.patience, self.folder = limit, patience, folder
        self._ratios: list[tuple[float, tuple[object, ...]]] = []

    def peer_limit(self, ours: Timing) -> float:
        return min(max(self.patience * ours.seconds, _LEAST_PEER_LIMIT), self.limit)

    def ratio(self, feature: str, size: object, ours: Timing, name: str, peer: Timing) -> str:
        if ours.stopped and peer.stopped:
            return "unknown"
        ratio = ours.seconds / peer.seconds
        text = ">" * ours.stopped + "<" * peer.stopped + figure(ratio)
        if not peer.stopped:
            self._ratios.append((ratio, (feature, size, ours, name, peer, text)))
        return text

    def beside(self, feature: str, size: Size, ours: Timing, peers: Mapping[str, Work]) -> str:
        """A table's cell: our seconds, and their ratio to those of the fastest peer."""
        if not peers or math.isnan(ours.seconds):
            return str(ours)
        timings, limit = {}, self.peer_limit(ours)
        for name, work in peers.items():
            timings[name] = time_call(work, limit)
            limit = min(limit, max(2 * timings[name].seconds, _REPEAT_BELOW))
        name = min(timings, key=lambda name: (timings[name].stopped, timings[name].seconds))
        return f"{ours} ({self.ratio(feature, size, ours, name, timings[name])} {name})"

    def print_worst(self, count: int = 12) -> None:
        """Each feature stands once, at its worst size."""
        worst = {row[0]: (ratio, row) for ratio, row in sorted(self._ratios, key=lambda r: r[0])}
        if worst:
            print_header("worst ratios", "size", "mpimap, s", "beside", "s", "ratio")
        for _, row in sorted(worst.values(), key=lambda r: -r[0])[:count]:
            print_row(*row)


def print_columns(title: str, columns: Mapping[Size, Mapping[str, str]]) -> None:
    """A row for each feature and a column for each size."""
    print_header(title, *map(str, columns))
    fullest_first = sorted(columns.values(), key=len, reverse=True)
    for feature in dict.fromkeys(name for cells in fullest_first for name in cells):
        print_row(feature, *(cells.get(feature, "") for cells in columns.values()))

"""Time the text reader beside Polars alone, on generated files.

    python scripts/benchmark.py reader --megabytes 1000

Each measurement runs in a fresh process, so that its peak memory is its own. Imports are not timed.
"""

import argparse
import io
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from mpimap.io.readers import open_files

# The number format, the separator and the line end.
STYLES = {
    "csv": ("%.9g", ",", "\n"),
    "csv, CRLF": ("%.9g", ",", "\r\n"),
    "single spaces": ("%.9g", " ", "\n"),
    "aligned spaces": ("%15.9g", " ", "\n"),
}


def write(path: Path, style: str, columns: int, rows: int) -> None:
    number, separator, end = STYLES[style]
    values = np.random.default_rng(0).normal(size=(min(rows, 20_000), columns))
    block = io.BytesIO()
    np.savetxt(block, values, number, separator, end)
    with path.open("wb") as stream:
        stream.write((separator.join(f"c{k}" for k in range(columns)) + end).encode())
        for _ in range(rows // len(values)):
            stream.write(block.getvalue())


def polars_alone(path: Path) -> int:
    return pl.read_csv(path).height


def mpimap_reader(path: Path) -> int:
    return sum(len(chunk.values) for chunk in open_files([str(path)]).chunks())


def measure(
    read: Callable[[Path], int], path: Path, repeats: int
) -> tuple[float, float, float, int]:
    """The best wall and CPU times in seconds, the peak memory in MB, and the rows read."""
    times, cpu_times = [], []
    for _ in range(repeats):
        start, cpu_start = time.perf_counter(), time.process_time()
        rows = read(path)
        times.append(time.perf_counter() - start)
        cpu_times.append(time.process_time() - cpu_start)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    return min(times), min(cpu_times), peak, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=1000, help="size of the plain CSV file")
    parser.add_argument("--columns", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rows = int(options.megabytes * 1e6 / (12.16 * options.columns))

    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        path = Path(folder, "rows.txt")
        print(
            f"{'reader':8}{'file':16}{'MB':>8}{'seconds':>9}{'ratio':>7}{'CPU s':>7}{'peak MB':>9}"
        )
        results = []
        for read, style in [(polars_alone, "csv"), *((mpimap_reader, style) for style in STYLES)]:
            write(path, style, options.columns, rows)
            seconds, cpu, peak, count = pool.apply(measure, (read, path, options.repeats))
            results.append((seconds, count))
            if count != results[0][1]:
                sys.exit(f"read {count} rows, but Polars read {results[0][1]}")
            print(
                f"{read.__name__.partition('_')[0]:8}{style:16}{path.stat().st_size / 1e6:8.0f}"
                f"{seconds:9.2f}{seconds / results[0][0]:7.2f}{cpu:7.2f}{peak:9.0f}"
            )
        write(path, "csv", options.columns, 300)
        seconds, *_ = pool.apply(measure, (mpimap_reader, path, options.repeats))
        print(f"opening and reading 300 rows: {1000 * seconds:.1f} ms")

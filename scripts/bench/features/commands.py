"""Every feature through the command line, fits on two ranks, and the time to start."""

import sys
from collections.abc import Sequence
from pathlib import Path

from bench.features.tools import (
    PROGRAMS,
    Bench,
    Size,
    Timing,
    make_rows,
    print_columns,
    time_command,
    write_rows,
)
from bench.tools import print_header, print_row

MPIMAP = PROGRAMS / "mpimap"
TWO_RANKS = (PROGRAMS / "mpiexec", "-n", 2)
SCRIPTS = Path(__file__).resolve().parents[2]
FAITHFUL = SCRIPTS.parent / "tests" / "data" / "faithful.csv"


def _python_fit(size: Size, limit: float) -> Timing:
    job = time_command(
        [*TWO_RANKS, sys.executable, SCRIPTS / "benchmark.py", "ranks", *size], limit
    )
    return Timing(float(job.result)) if job.finished else job


def measure(bench: Bench, size: Size) -> dict[str, str]:
    data, model, table = (bench.folder / name for name in ("rows.csv", "command.h5", "table.csv"))
    write_rows(make_rows(size), data)
    fit = [MPIMAP, "fit", data, "-o", model]
    alone = time_command(fit, bench.limit)
    cells = {
        "`fit`": str(alone),
        "`fit`, 2 ranks": str(time_command([*TWO_RANKS, *fit], bench.limit)),
        "Python's fit, 2 ranks, without the start": str(_python_fit(size, bench.limit)),
    }
    line = ["grid", model, "--columns", "x0", "-o", table]
    commands: dict[str, list[object]] = {
        "`info` (load)": ["info", model],
        "`score`": ["score", model, data, "-o", table],
        "`sample`": ["sample", model, "-n", size.rows, "-o", table],
        "`grid` (marginal)": line,
        "`grid --given` (conditional)": [*line, "--given", "x1=0"] if size.columns > 1 else [],
        "`grid --bands`": [*line, "--bands"],
        "`probability`": ["probability", model, "--box", "x0=0:1"],
        "`plot`": ["plot", model, "-o", bench.folder / "plot.png"],
    }
    for name, arguments in commands.items():
        if arguments and alone.finished:
            cells[name] = str(time_command([MPIMAP, *arguments], bench.limit))
    return cells


def run(bench: Bench, sizes: Sequence[Size]) -> None:
    print("\nThrough the command line, from and to CSV files: seconds, Python's start included.")
    print_columns("rows × columns", {size: measure(bench, size) for size in sizes})


def startup(bench: Bench) -> None:
    fit = ["fit", FAITHFUL, "-o", bench.folder / "faithful.h5"]
    cases: list[tuple[str, Sequence[object], str, int]] = [
        ("`mpimap --help`", ["--help"], "numpy", 1),
        ("`mpimap fit faithful.csv`", fit, "numpy, scipy, h5py", 3),
        ("the same", fit, "numpy, scipy.linalg, scipy.sparse, scipy.special, h5py", 0),
    ]
    print_header("start, best of 5", "seconds", "beside", "seconds", "ratio", "target")
    timings: dict[object, Timing] = {}
    for name, arguments, modules, target in cases:
        if arguments[0] not in timings:
            timings[arguments[0]] = time_command([MPIMAP, *arguments], bench.limit, 5)
        ours, code = timings[arguments[0]], f"import {modules}"
        peer = time_command([sys.executable, "-c", code], bench.limit, 5)
        ratio = (
            bench.ratio(name, "", ours, f"`{code}`", peer)
            if target
            else f"{ours.seconds / peer.seconds:.1f}"
        )
        print_row(name, ours, f"`{code}`", peer, ratio, f"≤ {target}" if target else "")

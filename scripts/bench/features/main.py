"""Time every feature beside its fastest peer, as Markdown tables.

Times are wall seconds with one BLAS thread, so use a quiet machine. A ratio is mpimap's time over
the peer's: below 1, mpimap is faster. ">" and "<" mark work that was stopped at its time limit.
"""

import argparse
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench.features import commands, growth, library
from bench.features.tools import Bench, Size

PARTS = ("python", "commands", "startup", "growth")
ROWS, COLUMNS = (100, 10**4, 10**7), (1, 2, 3, 6, 12)
PYTHON_SIZES = [Size(100, 1), Size(100, 3), *(Size(10**4, d) for d in COLUMNS), Size(10**7, 3)]
COMMAND_SIZES = [Size(100, 1), Size(10**4, 3), Size(10**7, 2)]


def _count(text: str) -> int:
    return int(float(text))


def _options() -> argparse.Namespace:
    style = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=style)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--rows", nargs="+", type=_count, help="for python and commands; default: a selection")
    add("--columns", nargs="+", type=int, help="likewise")
    add("--all", action="store_true", help=f"each of {ROWS} rows with each of {COLUMNS} columns")
    add("--limit", type=float, default=15, help="seconds for any one measurement (default 15)")
    add("--patience", type=float, default=3, help="a peer gets this times our time (default 3)")
    return parser.parse_args()


def main() -> None:
    options, start = _options(), time.perf_counter()
    sizes = []
    if options.all or options.rows or options.columns:
        sizes = [Size(*size) for size in product(options.rows or ROWS, options.columns or COLUMNS)]
    warnings.filterwarnings("ignore", module="sklearn|getdist")
    print(
        f"Work is stopped after {options.limit:g} s, and a peer after {options.patience:g} times"
        " mpimap's time, or half a second if that is longer."
    )
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.limit, options.patience, Path(folder))
        parts = {
            "python": lambda: library.run(bench, sizes or PYTHON_SIZES),
            "commands": lambda: commands.run(bench, sizes or COMMAND_SIZES),
            "startup": lambda: commands.startup(bench),
            "growth": lambda: growth.growth(bench),
        }
        library.warm_up(bench.folder)
        with threadpool_limits(1):
            for part in options.parts:
                parts[part]()
        bench.print_worst()
    print(f"\nThis took {time.perf_counter() - start:.0f} s.")

"""Speed and memory in the published setting, as Markdown tables.

Times are CPU seconds on one thread, after a warm-up: the best of several runs.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import numpy as np

import mpimap
from bench.tools import best_seconds, in_new_process, peak_megabytes, print_header, print_row
from bench.versus_sgpp import PUBLISHED, Sgpp, same_error, same_level
from mpimap.arrays import Floats

DATA = Path(__file__).resolve().parents[2] / "tests" / "data"
METHODS = ("combination", "opticom", "sparse", "full")
ROWS = 10_000_000
LEVEL = 5
PARTS = ("rows", "methods", "level", "error")  # the last two run SG++


def fit(rows: Floats, level: int, method: str) -> Any:
    setting = {"bounds": (0, 1), **PUBLISHED}
    return mpimap.MAPDensity(level=level, method=method, **setting).fit(rows).density_


def correlated_rows() -> Floats:
    """Draws from the law of correlated_3d.csv, made in chunks so as not to set the peak memory."""
    rng = np.random.default_rng(0)
    covariance = 0.14**2 * (0.956 + 0.044 * np.eye(3))
    rows = np.empty((ROWS, 3))
    for chunk in np.array_split(rows, 100):
        draws = rng.multivariate_normal(np.full(3, 0.5), covariance, 2 * len(chunk))
        chunk[:] = draws[((draws > 0) & (draws < 1)).all(1)][: len(chunk)]
    return rows


def megabytes_beyond_input() -> tuple[float, float]:
    """The whole process's peak less the rows, after the fit and after evaluating them."""
    rows = correlated_rows()
    density = fit(rows, LEVEL, "opticom")
    after_fit = peak_megabytes()
    density.logpdf(rows)
    return after_fit - rows.nbytes / 1e6, peak_megabytes() - rows.nbytes / 1e6


def bench_rows(repeats: int) -> None:
    fit_memory, all_memory = in_new_process(megabytes_beyond_input)
    rows = correlated_rows()
    density = fit(rows, LEVEL, "opticom")
    density.logpdf(rows[:1000])
    histogram = best_seconds(np.histogramdd, rows, 64, [(0, 1)] * 3, repeats=repeats)
    fitting = best_seconds(fit, rows, LEVEL, "opticom", repeats=repeats)
    evaluation = best_seconds(density.logpdf, rows, repeats=repeats)
    print_header(f"{ROWS:,} rows in 3-D", "seconds", "speed over the histogram's", "target")
    for work, seconds, target in [
        ("`numpy.histogramdd`, 64³ bins", histogram, ""),
        (f"opticom fit at level {LEVEL}", fitting, "≥ 2"),
        ("evaluation of every row", evaluation, "≥ 5"),
    ]:
        print_row(work, f"{seconds:.3f}", f"{histogram / seconds:.2f}", target)
    print(
        f"\nPeak memory beyond the input, Python and libraries included: {fit_memory:.0f} MB after"
        f" the fit, {all_memory:.0f} MB after the evaluation (target: under 500 MB)."
    )


def bench_methods(repeats: int) -> None:
    dearer = METHODS[1:]
    print_header(
        "data", "level", *(f"{m}, s" for m in METHODS), *(f"{m} / combination" for m in dearer)
    )
    for reference in csv.DictReader((DATA / "objectives.csv").read_text().splitlines()):
        rows = np.loadtxt(DATA / reference["data"], delimiter=",", skiprows=1)
        level = int(reference["level"])
        seconds = {}
        for method in METHODS:
            fit(rows, 2, method)
            seconds[method] = best_seconds(fit, rows, level, method, repeats=repeats)
        print_row(
            *(reference["data"], level),
            *(f"{seconds[method]:.3f}" for method in METHODS),
            *(f"{seconds[method] / seconds['combination']:.1f}" for method in dearer),
        )
    print("\nTargets at level 5 in 3-D: opticom at most 3 times the combination, sparse 10 times.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: all that can run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sgpp", type=Path, metavar="PYTHON", help="an interpreter with pysgpp")
    parser.add_argument("--sgpp-rows", type=int, default=10**6, metavar="ROWS")
    parser.add_argument("--sgpp-limit", type=int, default=600, metavar="SECONDS", help="per level")
    options = parser.parse_args()
    if options.part in PARTS[2:] and not options.sgpp:
        parser.error(f"the part {options.part} needs --sgpp")
    sgpp = Sgpp(options.sgpp, options.sgpp_limit)
    parts = {
        "rows": lambda: bench_rows(options.repeats),
        "methods": lambda: bench_methods(options.repeats),
        "level": lambda: same_level(sgpp, options.sgpp_rows),
        "error": lambda: same_error(sgpp, options.sgpp_rows),
    }
    for part in [options.part] if options.part else PARTS[: None if options.sgpp else 2]:
        parts[part]()

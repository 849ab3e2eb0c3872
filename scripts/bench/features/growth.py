"""How time and memory grow with the work, and the published setting beside SG++."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit

from bench.features.library import fit, fresh, plot
from bench.features.tools import (
    Bench,
    Size,
    Timing,
    Work,
    figure,
    make_rows,
    time_call,
    time_command,
)
from bench.tools import print_header, print_row
from mpimap.arrays import Floats

LEVEL = 5
_SGPP_LIMIT = 120  # seconds; the target is a ratio to its time, so it is waited for


def _megabytes(work: Work) -> float:
    """The peak of what Python, NumPy and numba allocate, in a run of its own."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _tenfold(folder: Path) -> Iterator[tuple[str, list[Work]]]:
    """Pairs of calls, the second with ten times the work. Their inputs are made beforehand."""
    rows = make_rows(Size(10**6, 3))
    yield "default fit, 1e5 → 1e6 rows × 3", [partial(fit, rows[:n]) for n in (10**5, 10**6)]
    narrow, wide = (make_rows(Size(10**4, columns)) for columns in (3, 8))
    yield "default fit, 3 → 28 pairs", [partial(fit, narrow), partial(fit, wide)]
    density, picture = fit(narrow), folder / "plot.png"
    yield "plot, 3 → 28 pairs", [partial(plot, model, picture) for model in (density, fit(wide))]
    queries: list[tuple[str, int, Callable[[Floats], object]]] = [
        ("score", 5, lambda x: fresh(density).logpdf(x)),
        ("sample", 5, lambda x: fresh(density).sample(len(x), 0)),
        ("marginal", 5, lambda x: density.marginal([0, 1]).logpdf(x[:, :2])),
        ("conditional", 5, lambda x: density.conditional({2: 0}).logpdf(x[:, :2])),
        ("bands", 3, lambda x: density.marginal(0).band(x[:, 0])),
    ]
    for name, power, query in queries:
        calls: list[Work] = [partial(query, rows[: 10**k]) for k in (power, power + 1)]
        yield f"{name}, 1e{power} → 1e{power + 1} points", calls


def growth(bench: Bench) -> None:
    print_header("ten times the work", "seconds", "ratio", "MB beyond the input", "ratio")
    for name, calls in _tenfold(bench.folder):
        small, large = (time_call(call, bench.limit) for call in calls)
        cells = [f"{small} → {large}", ">" * large.stopped + figure(large.seconds / small.seconds)]
        if large.finished:
            less, more = map(_megabytes, calls)
            cells += [f"{figure(less)} → {figure(more)}", figure(more / less)]
        print_row(name, *cells)


def _sgpp(bench: Bench, python: Path, rows: Floats) -> list[Timing]:
    np.save(path := bench.folder / "rows.npy", rows)
    script = Path(__file__).parents[1] / "peers" / "sgpp_program.py"
    job = time_command(["env", "OMP_NUM_THREADS=1", python, script, path, LEVEL], _SGPP_LIMIT)
    return [Timing(float(word)) for word in job.result.split()] if job.finished else []


def published(bench: Bench, python: Path | None, count: int) -> None:
    print_header(f"level {LEVEL}, uniform base", "size", "seconds", "SG++, s", "ratio", "target")
    for size in (Size(count, 3), Size(count, 5)):
        rows = expit(make_rows(size) / 2)
        peers = _sgpp(bench, python, rows) if python else []
        setting = {"base": "uniform", "bounds": (0, 1), "level": LEVEL, "alpha": 0.01, "beta": 1}
        ours = [time_call(partial(fit, rows, **setting), bench.limit)]
        if ours[0].finished:
            ours.append(time_call(partial(ours[0].result.logpdf, rows), bench.limit))
        for k, (name, timing) in enumerate(zip(("fit", "score"), ours, strict=False)):
            beside = ["stopped" if python else "not run", ""]
            if peers:
                feature = f"level-{LEVEL} {name}"
                beside = [str(peers[k]), bench.ratio(feature, size, timing, "SG++", peers[k])]
            print_row(name, size, timing, *beside, "≤ 0.2" if name == "fit" else "")

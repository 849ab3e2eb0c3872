"""How time and memory grow with the work."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.features.library import fit, fresh, plot
from bench.features.tools import (
    Bench,
    Size,
    Work,
    figure,
    make_rows,
    time_call,
)
from bench.tools import print_header, print_row
from mpimap.arrays import Floats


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

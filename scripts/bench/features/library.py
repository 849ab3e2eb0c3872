"""Every feature through Python, beside the fastest peer that has it."""

import logging
import pickle
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import getdist
import getdist.plots
import numpy as np
import polars
from KDEpy import FFTKDE
from matplotlib import pyplot
from scipy.stats import gaussian_kde
from sklearn.mixture import GaussianMixture

import mpimap
from bench.features.tools import (
    Bench,
    Size,
    Work,
    make_rows,
    print_columns,
    time_call,
    write_rows,
)
from bench.peers import classical
from mpimap.arrays import Floats
from mpimap.frontends.plots.corner import corner
from mpimap.frontends.plots.figures import save
from mpimap.io.readers import open_files
from mpimap.queries.density import Density

METHODS = ("full", "combination", "opticom", "linear")  # besides the default, sparse
FIXED: dict[str, Any] = {"base": "marginals", "level": 4, "alpha": 0.01, "beta": 1}
_KDEPY_NODES = {1: 1024, 2: 256, 3: 64}
_PEER_ROWS = 10_000  # a mixture's queries cost the same however many rows it was fitted to
_COMPONENTS = 8  # of the mixture that answers queries
_TEST_ROWS = 10_000
_TABLE_WIDTH = 4

Feature = tuple[str, Work, dict[str, Work]]

getdist.chains.print_load_details = False
logging.disable(logging.WARNING)  # GetDist remarks on its bandwidths


def fit(rows: Floats, **setting: Any) -> Density:
    return mpimap.MAPDensity(**setting).fit(rows).density_


def fresh(density: Density) -> Density:
    """The same density, without the tables that earlier queries left in it."""
    return density.marginal(density.columns)


def plot(density: Density, path: Path) -> None:
    save(corner(fresh(density)), str(path))


def _mesh(rows: Floats, count: int) -> Floats:
    low, high = np.quantile(rows[:_PEER_ROWS], [0.001, 0.999], axis=0)
    lines = np.linspace(low, high, count).T
    return np.stack(np.meshgrid(*lines), -1).reshape(-1, rows.shape[1])


def _kdepy(rows: Floats) -> Any:
    width = rows[:_PEER_ROWS].std() * len(rows) ** (-1 / (rows.shape[1] + 4))
    return FFTKDE(bw=width).fit(rows).evaluate(_KDEPY_NODES[rows.shape[1]])


def _chain(rows: Floats) -> Any:
    names = [f"x{k}" for k in range(rows.shape[1])]
    return getdist.MCSamples(samples=rows, names=names, sampler="uncorrelated")


def _getdist_density(rows: Floats) -> Any:
    chain = _chain(rows)
    return chain.get1DDensity("x0") if rows.shape[1] == 1 else chain.get2DDensity("x0", "x1")


def _getdist_plot(rows: Floats, path: Path) -> None:
    plotter = getdist.plots.get_subplot_plotter(subplot_size=1.5)
    plotter.triangle_plot(_chain(rows), filled=True)
    plotter.fig.savefig(path, dpi=200, bbox_inches="tight")
    pyplot.close("all")


def _in_blocks(function: Any, points: Floats, size: int) -> None:
    """A time limit cannot stop one long call of compiled code."""
    for start in range(0, len(points), size):
        function(points[start : start + size])


def _queries(density: Density, rows: Floats, folder: Path) -> Iterator[Feature]:
    count, d = rows.shape
    mixture = GaussianMixture(_COMPONENTS, random_state=0).fit(rows[:_PEER_ROWS])
    kernel = gaussian_kde(rows.T)
    block = max(10**7 // count, 1)

    def by_kernel(estimate: Any, points: Floats) -> None:
        _in_blocks(lambda part: estimate.logpdf(part.T), points, block)

    scorers: dict[str, Work] = {
        "mixture": lambda: _in_blocks(mixture.score_samples, rows, 2**16),
        "SciPy": lambda: by_kernel(kernel, rows),
    }
    yield "score", lambda: fresh(density).logpdf(rows), scorers
    samplers: dict[str, Work] = {
        "mixture": lambda: mixture.sample(count),
        "SciPy": lambda: kernel.resample(count),
    }
    yield "sample", lambda: fresh(density).sample(count, 0), samplers

    def marginal(name: str, kept: int, nodes: int) -> Feature:
        points, own = _mesh(rows[:, :kept], nodes), rows[:, :kept]
        others: dict[str, Work] = {
            "KDEpy": lambda: _kdepy(own),
            "GetDist": lambda: _getdist_density(own),
            "SciPy": lambda: by_kernel(kernel.marginal(range(kept)), points),
        }
        return name, lambda: density.marginal(range(kept)).logpdf(points), others

    line, middle = _mesh(rows[:, :1], 200), np.median(rows[:_PEER_ROWS], 0)
    if d > 1:
        yield marginal("marginal, 200 points", 1, 200)
    if d > 2:
        yield marginal("marginal, 100² points", 2, 100)
    if d > 1:
        given = {d - 1: middle[-1]}
        yield "conditional", lambda: density.conditional(given).marginal(0).logpdf(line), {}
    low, high = np.quantile(rows[:_PEER_ROWS], [0.1, 0.9], axis=0)
    # SciPy integrates every row's kernel in one call, which no limit could stop.
    boxes: dict[str, Work] = {"SciPy": lambda: kernel.integrate_box(low, high)}
    yield "probability", lambda: fresh(density).probability(low, high), boxes if count < 1e5 else {}
    yield "bands", lambda: density.marginal(0).band(line), {}
    picture, model, pickled = folder / "plot.png", folder / "model.h5", folder / "peer.pickle"
    yield "plot", lambda: plot(density, picture), {"GetDist": lambda: _getdist_plot(rows, picture)}
    yield (
        "save",
        lambda: density.save(model),
        {"pickle": lambda: pickled.write_bytes(pickle.dumps(mixture))},
    )
    yield "load", lambda: mpimap.load(model), {"pickle": lambda: pickle.loads(pickled.read_bytes())}


def _read(path: Path) -> int:
    return sum(len(chunk.values) for chunk in open_files([str(path)]).chunks())


def measure(bench: Bench, size: Size) -> dict[str, str]:
    rows, test = make_rows(size), make_rows(Size(_TEST_ROWS, size.columns), seed=1)
    ours = time_call(lambda: fit(rows), bench.limit)
    cells = {"default fit": str(ours)}
    if ours.finished:
        peer = time_call(lambda: classical.gaussian_mixture(rows), bench.peer_limit(ours))
        cells["default fit"] += (
            f" ({bench.ratio('default fit', size, ours, 'mixture', peer)} mixture)"
        )
        if peer.finished:
            gain = np.mean(ours.result.logpdf(test) - peer.result.logpdf(test))
            cells["default fit"] += f", {gain:+.2f}"
    features: list[Feature] = [(f"`{m}` fit", partial(fit, rows, method=m), {}) for m in METHODS]
    if size.columns in _KDEPY_NODES:
        features.append(("fixed fit", partial(fit, rows, **FIXED), {"KDEpy": lambda: _kdepy(rows)}))
    write_rows(rows, path := bench.folder / "rows.csv")
    features.append(("read", lambda: _read(path), {"Polars": lambda: polars.read_csv(path)}))
    if ours.finished:
        features += _queries(ours.result, rows, bench.folder)
    for name, work, others in features:
        cells[name] = bench.beside(name, size, time_call(work, bench.limit), others)
        print(f"{size}, {name}: {cells[name]}", file=sys.stderr)
    return cells


def warm_up(folder: Path) -> None:
    """Imports and compiled kernels are loaded before anything is timed."""
    rows = make_rows(Size(5000, 3))
    for method in METHODS:
        fit(rows[:500, :2], method=method)
    fit(rows, **FIXED)
    for _, work, others in _queries(fit(rows), rows, folder):
        work()
        for call in others.values():
            time_call(call, 0.5)


def run(bench: Bench, sizes: Sequence[Size]) -> None:
    print(
        "\nThrough Python: seconds, and in brackets their ratio to the fastest peer's. After a"
        " default fit stands its held-out log density less the validated mixture's. The fixed"
        f" fit has {FIXED}, and KDEpy a fixed width."
        " As many rows are scored and drawn as were fitted, and the"
        f" mixture that does so has {_COMPONENTS} components."
    )
    for start in range(0, len(sizes), _TABLE_WIDTH):
        group = sizes[start : start + _TABLE_WIDTH]
        print_columns("rows × columns", {size: measure(bench, size) for size in group})

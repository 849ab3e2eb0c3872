"""The Kullback–Leibler error against the number of rows, beside the peers' stored results."""

import argparse
from collections import defaultdict
from pathlib import Path

from scipy.stats import gmean

from bench.accuracy.cases import DENSITIES, known_case
from bench.accuracy.fits import CHECK_TITLES, checks, run_mpimap, warm_up
from bench.accuracy.peer_runs import FLOW, HISTOGRAM, MIXTURE, RELEASE
from bench.accuracy.stored import stored
from bench.tools import print_header, print_row

PEERS = (RELEASE, HISTOGRAM, FLOW, MIXTURE)
MOST_VALUES = 3e8  # 1e8 rows in 3 columns, which take 2.4 GB
Curves = dict[str, dict[int, float]]  # the error by estimator, and then by rows


def row_counts(name: str, wanted: list[float]) -> list[int]:
    return [int(rows) for rows in sorted(wanted) if rows * DENSITIES[name].dimension <= MOST_VALUES]


def measure(name: str, rows: int, curves: Curves) -> None:
    case = known_case(name, rows)
    density, ours = run_mpimap(case)
    fewer = curves["mpimap"].get(rows // 10)
    curves["mpimap"][rows] = -ours.score
    cells = []
    for peer in PEERS:
        if result := stored(peer, case):
            curves[peer][rows] = -result.score
        cells.append(f"{-result.score:.3g} ({result.seconds:.0f} s)" if result else "")
    print_row(
        *(name, f"{rows:,}", ours.kl_text(), f"{-ours.score / fewer:.2f}" if fewer else ""),
        *(f"{ours.seconds:.1f}", *checks(density, case), *cells),
    )


def print_ratios(densities: dict[str, Curves]) -> None:
    ratios = defaultdict(list)
    for curves in densities.values():
        for peer in PEERS:
            for rows, error in curves.get(peer, {}).items():
                ratios[peer, rows].append(curves["mpimap"][rows] / error)
    print_header("mpimap's error over that of", "rows", "densities", "geometric mean", "worst")
    for (peer, rows), values in sorted(ratios.items()):
        print_row(peer, f"{rows:,}", len(values), f"{gmean(values):.3f}", f"{max(values):.3f}")


def draw(densities: dict[str, Curves], path: Path) -> None:
    from matplotlib.figure import Figure  # only a picture needs it

    across = min(len(densities), 4)
    down = -(-len(densities) // across)
    figure = Figure((max(3.2 * across, 6), 2.8 * down + 0.5), layout="constrained")
    lines = {}
    for place, (name, curves) in enumerate(densities.items(), 1):
        axes = figure.add_subplot(down, across, place, title=name, xlabel="rows")
        for number, estimator in enumerate(("mpimap", *PEERS)):
            if errors := curves.get(estimator):
                style = f"C{number}{'os^Dv'[number]}{'--' if number else '-'}"
                (lines[estimator],) = axes.loglog(list(errors), list(errors.values()), style)
    figure.supylabel("Kullback–Leibler error")
    labels = [estimator.replace("_", " ") for estimator in lines]
    figure.legend(lines.values(), labels, loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def bench_rows(options: argparse.Namespace) -> None:
    warm_up()
    print_header(
        "density", "rows", "mpimap's KL", "over a tenth's", "fit, s", *CHECK_TITLES, *PEERS
    )
    densities: dict[str, Curves] = defaultdict(lambda: defaultdict(dict))
    for name in options.names:
        for rows in row_counts(name, options.rows):
            measure(name, rows, densities[name])
    print_ratios(densities)
    if options.picture and densities:
        draw(densities, options.picture)

"""The speed of the queries that go row by row, and how uniform the map to the cube is."""

import argparse
from dataclasses import replace

import numpy as np
from scipy import stats

import mpimap
from bench.known import KNOWN, draw
from bench.tools import best_seconds, print_header, print_row
from mpimap.arrays import Floats
from mpimap.grids.basis import CUBICS
from mpimap.grids.levels import on_axes
from mpimap.grids.scattered import Grids

# A density, the fit's base, and whether u is replaced by a strong random one on every column.
CASES = [
    ("edge_2d", "mixture", False),
    ("chain_6d", "auto", False),
    ("rotated_chain_6d", "mixture", False),
    ("dihedrals_5d", "mixture", False),
    ("banana_2d", "mixture", True),
    ("funnel_3d", "mixture", True),
    ("chain_6d", "mixture", True),
]
ROWS = 20_000


def fitted(name: str, base: str, tilted: bool) -> mpimap.Density:
    estimator = mpimap.MAPDensity(base=base, **KNOWN[name].options)
    density = estimator.fit(draw(KNOWN[name], ROWS, 1)[0]).density_
    if not tilted:
        return density
    d = len(density.columns)
    grids = Grids([on_axes(d, [k, k + 1], [2, 2]) for k in range(d - 1)], CUBICS)
    values = np.random.default_rng(0).normal(0, 3 / np.sqrt(d - 1), grids.size)
    return mpimap.Density(replace(density.model, grids=grids, values=values), density.report)


def unevenness(density: mpimap.Density, rows: Floats) -> Floats:
    """How far the image's log density is from level. The map's Jacobian is triangular."""
    places, steps = density.to_cube(rows), np.diag(1e-7 * rows.std(0))
    rises = [(density.to_cube(rows + step) - places)[:, k] for k, step in enumerate(steps)]
    logs = density.logpdf(rows) - np.log(np.abs(rises)).sum(0)
    return np.quantile(np.abs(logs - np.median(logs)), [0.5, 0.99])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    speeds = ["`predict`", "`from_cube`", "`gradient`"]
    print_header("density", "base", "u", *speeds, "unevenness", "KS", "round trip")
    for name, base, tilted in CASES:
        density = fitted(name, base, tilted)
        rows = density.sample(ROWS, seed=0)
        places, few = density.to_cube(rows), rows[:2000]
        seconds = [
            best_seconds(density.predict, len(density.columns) // 2, few),
            best_seconds(density.from_cube, places[: len(few)]),
            best_seconds(density.gradient, few),
        ]
        distance = max(stats.kstest(along, "uniform").statistic for along in places.T)
        trip = np.abs(density.from_cube(places[: len(few)]) - few) / rows.std(0)
        print_row(
            name,
            density.report["base"],
            "strong" if tilted else "as fitted",
            *(f"{float(f'{len(few) / time:.2g}'):,.0f}" for time in seconds),
            ", ".join(f"{share:.1g}" for share in unevenness(density, few)),
            f"{distance:.3f}",
            f"{trip.max():.0e}",
        )

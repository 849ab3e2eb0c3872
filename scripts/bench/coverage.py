"""How often 90% bands and intervals hold the truth, over repeated draws from known densities."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from scipy import signal, stats

import mpimap
from bench.known import KNOWN, Known, from_scipy, sequential
from bench.tools import print_header, print_row
from mpimap.arrays import Floats

Rows = tuple[Floats, Floats | None]  # with their weights
POINTS, BOXES = 200, 6


def plain(known: Known, count: int, rng: np.random.Generator) -> Rows:
    return known.sample(count, rng), None


def noisy_weights(known: Known, count: int, rng: np.random.Generator) -> Rows:
    return known.sample(count, rng), rng.lognormal(size=count)


def flattened(known: Known, count: int, rng: np.random.Generator) -> Rows:
    """As in a biased simulation: dense regions are visited less, and weighted up."""
    rows = known.sample(40 * count, rng)
    logs = known.logpdf(rows)
    weights = np.exp(0.8 * np.maximum(logs - np.quantile(logs, 0.01), 0))
    kept = np.flatnonzero(rng.random(len(rows)) * weights < 1)[:count]
    return rows[kept], weights[kept]


def chain(known: Known, count: int, rng: np.random.Generator) -> Rows:
    """For a centred normal law: an autoregression whose neighbours have correlation 0.9."""
    steps = known.sample(count + 100, rng) * np.sqrt(1 - 0.9**2)
    return signal.lfilter([1], [1, -0.9], steps, axis=0)[100:], None


def cube(x: Floats) -> Any:
    return stats.beta(2 + 4 * x[0], 3)


LAWS = KNOWN | {
    "normal_2d": from_scipy(stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])),
    "betas_2d": sequential(lambda x: stats.beta(3, 4), cube),
    "chain_2d": sequential(
        lambda x: stats.norm(), lambda x: stats.norm(1.5 * np.sin(1.5 * x[0]), 0.5)
    ),
}
FIRST_PAIRS = {"chain_6d": "chain_2d"}  # the law of a wider density's first two columns


@dataclass(frozen=True)
class Case:
    law: str
    rows: int
    repeats: int
    draw: Callable[[Known, int, np.random.Generator], Rows] = plain
    options: dict[str, Any] = field(default_factory=dict)

    def fit(self, seed: int) -> mpimap.Density:
        known = LAWS[self.law]
        rows, weights = self.draw(known, self.rows, np.random.default_rng([seed, self.rows]))
        estimator = mpimap.MAPDensity(**known.options | self.options)
        return estimator.fit(rows, sample_weight=weights).density_


CASES = [
    Case("normal_2d", 200, 24),
    Case("normal_2d", 5000, 20),
    Case("banana_2d", 300, 16),
    Case("banana_2d", 5000, 12),
    Case("banana_2d", 100_000, 3),
    Case("ring_2d", 3000, 10),
    Case("torus_2d", 2000, 12),
    Case("edge_2d", 2000, 12, options={"bounds": [(0, None), (None, None)]}),
    Case("chain_6d", 5000, 10),
    Case("banana_2d", 3000, 12, noisy_weights),
    Case("torus_2d", 5000, 10, flattened),
    Case("normal_2d", 2000, 16, flattened),
    Case("normal_2d", 10_000, 16, chain),
    Case("banana_2d", 3000, 8, options={"base": "marginals"}),
    Case("betas_2d", 3000, 10, options={"base": "uniform", "bounds": [(0, 1)] * 2}),
]


@dataclass(frozen=True)
class Truth:
    """Of the first two columns, at points drawn from their law."""

    points: Floats
    joint: Floats
    marginals: Floats  # (2, points)
    given: float  # a value of the first column
    slice_points: Floats
    conditional: Floats
    boxes: Floats  # (boxes, 2 sides, 2 columns)
    masses: Floats


@cache
def truth_of(law: str) -> Truth:
    known, rng = LAWS[FIRST_PAIRS.get(law, law)], np.random.default_rng(0)
    many = known.sample(4_000_000, rng)
    points = many[:POINTS]
    lines = [
        a + (b - a) * (np.arange(4000) + 0.5) / 4000
        for a, b in zip(many.min(0), many.max(0), strict=True)
    ]

    def along(axis: int, value: float) -> Floats:
        """The density along the other column."""
        line = np.full((4000, 2), value)
        line[:, 1 - axis] = lines[1 - axis]
        return np.exp(known.logpdf(line)) * (line[1, 1 - axis] - line[0, 1 - axis])

    marginals = np.log([[along(axis, x).sum() for x in points[:, axis]] for axis in (0, 1)])
    given = float(np.quantile(many[:, 0], 0.7))
    masses = along(0, given)
    on_slice = rng.choice(lines[1], POINTS, p=masses / masses.sum())
    conditional = known.logpdf(np.c_[np.full(POINTS, given), on_slice]) - np.log(masses.sum())
    # Boxes about points of the law, from small to large.
    ranks = (many[:10_000, None] < points[:BOXES]).mean(0)
    reach = np.geomspace(0.05, 0.5, BOXES)[:, None, None] * np.c_[[-1, 1]]
    shares = (ranks[:, None] + reach).clip(1e-3, 1 - 1e-3)
    boxes = np.stack([np.quantile(many[:10_000, k], shares[..., k]) for k in (0, 1)], -1)
    held = np.array([((many > low) & (many < high)).all(1).mean() for low, high in boxes])
    return Truth(points, known.logpdf(points), marginals, given, on_slice, conditional, boxes, held)


def coverage(density: mpimap.Density, truth: Truth) -> list[float]:
    def share(limits: Any, values: Floats) -> float:
        return float(np.mean((limits[0] <= values) & (values <= limits[1])))

    pair = density.marginal([0, 1])
    singles = [share(pair.marginal(k).band(truth.points[:, k]), truth.marginals[k]) for k in (0, 1)]
    return [
        float(np.mean(singles)),
        share(pair.band(truth.points), truth.joint),
        share(pair.conditional({0: truth.given}).band(truth.slice_points), truth.conditional),
        share(np.transpose([pair.probability_interval(*box) for box in truth.boxes]), truth.masses),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=float, default=1, help="scales the number of draws")
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    options = parser.parse_args()
    print_header("density", "rows", "drawn", "base", "draws", "1-D", "2-D", "conditional", "boxes")
    means = []
    for case in CASES:
        seeds = options.seed + np.arange(max(round(case.repeats * options.repeats), 2))
        shares = 100 * np.array([coverage(case.fit(seed), truth_of(case.law)) for seed in seeds])
        means.append(shares.mean(0))
        cells = [f"{m:.0f} ± {e:.0f}" for m, e in zip(means[-1], stats.sem(shares), strict=True)]
        drawn, base = case.draw.__name__.replace("_", " "), case.options.get("base", "auto")
        print_row(case.law, f"{case.rows:,}", drawn, base, len(seeds), *cells)
    print_row("mean", *[""] * 4, *(f"{mean:.1f}" for mean in np.mean(means, 0)))

"""How often 90% limits hold the truth, over repeated draws from known densities."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

import mpimap
from bench.coverage_cases import CASES, OTHER_CASES, Case
from bench.known import Known
from bench.tools import print_header, print_row
from mpimap.arrays import Floats

POINTS, BOXES = 300, 16
_STEPS = 4000  # along a line
_SLICES = 0.1, 0.4, 0.7  # quantiles of the first column
KINDS = "1-D", "2-D", "slice", "box", "box in a slice", "ratio"


@dataclass(frozen=True)
class Slice:
    given: float  # the first column's value
    points: Floats
    logs: Floats
    ends: Floats  # (intervals, 2)
    masses: Floats


@dataclass(frozen=True)
class Truth:
    """Of the first two columns, at points drawn from their law."""

    points: Floats
    joint: Floats
    marginals: Floats  # (columns, points)
    slices: list[Slice]
    boxes: Floats  # (boxes, 2 sides, columns)
    masses: Floats


def _spans(count: int, rng: np.random.Generator) -> Floats:
    """(count, 2): quantiles between which lie from 3% to 70% of the mass."""
    widths = rng.permutation(np.geomspace(0.03, 0.7, count))
    return (rng.random(count) * (1 - widths))[:, None] + np.outer(widths, [0, 1])


def _boxes(many: Floats, rng: np.random.Generator) -> Floats:
    """Every other one limits a single column. The second column is limited within the first."""
    boxes = np.tile([[-np.inf], [np.inf]], (BOXES, 1, many.shape[1]))
    for number, (box, first, second) in enumerate(
        zip(boxes, _spans(BOXES, rng), _spans(BOXES, rng), strict=True)
    ):
        axis = number // 2 % many.shape[1]
        box[:, axis] = np.quantile(many[:, axis], first)
        if number % 2 and many.shape[1] > 1:
            inside = (box[0, axis] < many[:, axis]) & (many[:, axis] < box[1, axis])
            box[:, 1 - axis] = np.quantile(many[inside, 1 - axis], second)
    return boxes


def truth_of(known: Known, draws: int) -> Truth:
    rng = np.random.default_rng(0)
    many = known.sample(draws, rng)
    points, boxes = many[:POINTS], _boxes(many[:100_000], rng)
    columns = np.ascontiguousarray(many.T)
    masses = np.array(
        [((columns > low) & (columns < high)).all(0).mean() for low, high in boxes[..., None]]
    )
    joint = known.logpdf(points)
    if known.dimension == 1:
        return Truth(points, joint, joint[None], [], boxes, masses)
    edges = np.linspace(columns.min(1), columns.max(1), _STEPS + 1).T
    lines = (edges[:, 1:] + edges[:, :-1]) / 2

    def along(axis: int, value: float) -> Floats:
        """The mass of each step along the other column."""
        line = np.full((_STEPS, 2), value)
        line[:, 1 - axis] = lines[1 - axis]
        return np.exp(known.logpdf(line)) * np.diff(edges[1 - axis])

    def slice_at(given: float) -> Slice:
        steps = along(0, given)
        below = np.r_[0, steps.cumsum()] / steps.sum()
        own, spans = np.interp(rng.random(POINTS // 3), below, edges[1]), _spans(BOXES // 4, rng)
        logs = known.logpdf(np.c_[np.full(len(own), given), own]) - np.log(steps.sum())
        return Slice(given, own, logs, np.interp(spans, below, edges[1]), np.diff(spans)[:, 0])

    marginals = np.log([[along(axis, x).sum() for x in points[:, axis]] for axis in (0, 1)])
    slices = [slice_at(float(given)) for given in np.quantile(columns[0, :100_000], _SLICES)]
    return Truth(points, joint, marginals, slices, boxes, masses)


def coverage(density: mpimap.Density, truth: Truth) -> list[float]:
    """A share for each of the `KINDS`, or NaN if the density has too few columns for it."""
    held: dict[str, list[Any]] = {kind: [] for kind in KINDS}

    def check(kind: str, limits: Any, values: Any) -> None:
        held[kind].append(np.mean((limits[0] <= values) & (values <= limits[1])))

    pair = density.marginal(list(range(truth.points.shape[1])))
    for axis, logs in enumerate(truth.marginals):
        check("1-D", pair.marginal(axis).band(truth.points[:, axis]), logs)
    if truth.slices:
        check("2-D", pair.band(truth.points), truth.joint)
    for own in truth.slices:
        conditional = pair.conditional({0: own.given})
        check("slice", conditional.band(own.points), own.logs)
        for ends, mass in zip(own.ends, own.masses, strict=True):
            check("box in a slice", conditional.probability_interval(*ends), mass)
    for box, mass in zip(truth.boxes, truth.masses, strict=True):
        check("box", pair.probability_interval(*box), mass)
    for first in range(BOXES // 4):
        boxes, masses = truth.boxes[[first, -1 - first]], truth.masses[[first, -1 - first]]
        check("ratio", pair.log_ratio(*map(tuple, boxes))[1:], np.log(masses[0] / masses[1]))
    return [float(np.mean(own)) if own else np.nan for own in held.values()]


def print_case(case: Case, shares: Floats) -> None:
    means, errors = 100 * shares.mean(0), 100 * stats.sem(shares)
    cells = [
        "" if np.isnan(m) else f"{m:.0f} ± {e:.0f}" for m, e in zip(means, errors, strict=True)
    ]
    drawn = case.draw.__name__.replace("_", " ")
    print_row(case.name, f"{case.rows:,}", drawn, len(shares), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=float, default=1, help="scales the number of draws")
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--other", action="store_true", help="the cases used in development")
    options = parser.parse_args()
    print_header("density", "rows", "drawn", "draws", *KINDS)
    for case in OTHER_CASES if options.other else CASES:
        seeds = options.seed + np.arange(max(round(case.repeats * options.repeats), 2))
        truth = truth_of(case.pair or case.law, max(8 * case.rows, 2**20))
        print_case(case, np.array([coverage(case.fit(seed), truth) for seed in seeds]))

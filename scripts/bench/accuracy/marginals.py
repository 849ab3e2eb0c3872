"""The marginals of chains with a known posterior: L1 errors and false peaks, beside GetDist's."""

import argparse
import logging
from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy import ndimage

import mpimap
from bench.accuracy.cases import Case
from bench.accuracy.fits import CHECK_TITLES, checks, fit, warm_up
from bench.known.posteriors import POSTERIORS, Posterior, posterior
from bench.tools import print_header, print_row, timed
from mpimap.arrays import Floats

CELLS = {1: 200, 2: 64}  # along each axis of a marginal
TAIL = 2e-4  # the share of each tail that lies beyond the cells
MOST_PAIRS = 10
PROMINENCE = 0.02  # how far a peak must stand above its saddle, as a share of the highest

Marginals = Callable[[list[int], Floats], Floats]  # the density of some columns at some points


def count_peaks(heights: Floats) -> int:
    depth, neighbours = PROMINENCE * heights.max(), np.ones((3,) * heights.ndim)
    tops = (heights == ndimage.maximum_filter(heights, 3)) & (heights > depth)
    count = 0
    for height in np.unique(heights[tops]):
        islands, number = ndimage.label(heights > height - depth, neighbours)
        count += np.sum(ndimage.maximum(heights, islands, range(1, number + 1)) == height)
    return int(count)


def errors(
    estimate: Marginals, truth: Posterior, columns: list[int], extent: Floats
) -> tuple[float, int]:
    """A marginal's L1 error by the midpoint rule, and its peaks beyond the truth's number."""
    cells, (low, high) = CELLS[len(columns)], extent[:, columns]
    shape, step = (cells,) * len(columns), (high - low) / cells
    points = low + step * (np.indices(shape).reshape(len(columns), -1).T + 0.5)
    found, true = (pdf(columns, points).reshape(shape) for pdf in (estimate, truth.marginal_pdf))
    return np.abs(found - true).sum() * step.prod(), max(count_peaks(found) - count_peaks(true), 0)


def getdist_marginals(chain: Floats, bounded: tuple[int, ...]) -> Marginals:
    import getdist  # only the `bench` extra has it

    getdist.chains.print_load_details = False
    logging.getLogger().setLevel(logging.ERROR)
    names = [f"x{column}" for column in range(chain.shape[1])]
    ranges = {names[column]: (0, None) for column in bounded}
    samples = getdist.MCSamples(samples=chain, names=names, ranges=ranges)

    def pdf(columns: list[int], points: Floats) -> Floats:
        method = samples.get1DDensity if len(columns) == 1 else samples.get2DDensity
        density = method(*(names[column] for column in columns))
        density.normalize(in_place=True)
        axes = [density.x] if len(columns) == 1 else [density.x, density.y]
        low, high = np.transpose([(axis[0], axis[-1]) for axis in axes])
        return density.Prob(*points.T) * ((low <= points) & (points <= high)).all(1)

    return pdf


def compare(name: str, steps: int, seed: int) -> Floats | None:
    """Print a row. Its figures come back by estimator: 1-D error, 2-D error and false peaks."""
    rng = np.random.default_rng([seed, list(POSTERIORS).index(name)])
    truth = posterior(*POSTERIORS[name], rng)
    chain = truth.chain(steps, rng)
    extent = np.quantile(truth.chain(200_000, rng), [TAIL, 1 - TAIL], axis=0)
    singles = [[column] for column in range(chain.shape[1])]
    pairs = rng.permutation(list(combinations(range(chain.shape[1]), 2)))[:MOST_PAIRS].tolist()
    try:
        bounds = dict.fromkeys(truth.folded, (0, None))
        density, seconds = timed(lambda: fit(chain, bounds=bounds or None))
    except mpimap.InputError as refusal:
        print_row(name, f"refused: {refusal}")
        return None

    def judge(estimate: Marginals) -> tuple[float, float, float]:
        lines, planes = (
            np.array([errors(estimate, truth, columns, extent) for columns in group])
            for group in (singles, pairs)
        )
        return (
            np.median(lines[:, 0]),
            np.median(planes[:, 0]),
            lines[:, 1].sum() + planes[:, 1].sum(),
        )

    ours = judge(lambda columns, points: density.marginal(columns).pdf(points))
    figures = np.array([ours, judge(getdist_marginals(chain, truth.folded))])
    print_row(
        *(name, *(f"{figure:.3g}" for figure in figures.T.flat), f"{seconds:.1f}"),
        *checks(density, Case(name, chain, chain)),
    )
    return figures


def bench_marginals(options: argparse.Namespace) -> None:
    warm_up()
    print_header(
        *("posterior", "1-D L1", "GetDist's", "2-D L1", "GetDist's", "false peaks", "GetDist's"),
        *("fit, s", *CHECK_TITLES),
    )
    compared = [compare(name, options.steps, options.seed) for name in options.names]
    if fitted := [figures for figures in compared if figures is not None]:
        ours, theirs = np.swapaxes(fitted, 0, 1)
        print_header("marginals", "below GetDist's error", "median ratio to it")
        for title, ratios in zip(("1-D", "2-D"), (ours[:, :2] / theirs[:, :2]).T, strict=True):
            print_row(title, f"{sum(ratios < 1)} of {len(compared)}", f"{np.median(ratios):.2f}")

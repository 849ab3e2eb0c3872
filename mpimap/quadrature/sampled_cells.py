"""log ∫ e^u against the uniform measure, for hats whose bounding grid is too large for a cell rule.

Under a weak prior, e^u has needles at nodes far from the rows, which sampled points miss. So every
node is looked at. Along each axis e^u is convex, and so its mean at a cell's corners bounds the
cell's mass. Cells are picked with chances in proportion to that bound, and integrated exactly.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.grids.basis import HATS
from mpimap.grids.levels import active_axes, bounding
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import apply_axes
from mpimap.quadrature.cell_rule import CELL_INTEGRALS_ERROR, MOST_AXES, cell_integrals

_MOST_NODES = 5e7
_PICKED = 2**16  # cells, at first
_MOST_GROWTH = 32


def cells_can_be_sampled(grids: Grids) -> bool:
    whole = bounding(grids.levels)
    solid = 3 < len(active_axes(whole)) <= MOST_AXES
    return grids.basis == HATS and solid and HATS.count(whole) <= _MOST_NODES


def log_integral_by_cells(
    grids: Grids, values: Floats, goal: float, seed: Sequence[int], pool: Pool
) -> tuple[float, float]:
    """Also returns its standard error, which is about `goal` or less. Collective."""
    log_integral, error = _estimate(grids, values, _PICKED, seed, pool)
    if error > goal:
        count = int(_PICKED * min((error / goal) ** 2, _MOST_GROWTH))
        log_integral, error = _estimate(grids, values, count, seed, pool)
    return log_integral, math.hypot(error, CELL_INTEGRALS_ERROR)


def _estimate(
    grids: Grids, values: Floats, count: int, seed: Sequence[int], pool: Pool
) -> tuple[float, float]:
    whole, merged = bounding(grids.levels), grids.merged()
    parts, axes = merged.parts(merged.collect(grids.parts(values))), active_axes(whole)
    slabs, shape = 2 ** whole[axes[0]], (2, *HATS.shape(whole)[1:])
    refinements = [[HATS.refinement(k[a], whole[a]).toarray() for a in axes] for k, _ in parts]
    # The last axis is refined for all grids in one product, so that u is written only once.
    last = np.hstack([matrices[-1] for matrices in refinements])

    def slab_mass(slab: int, _: Pool) -> tuple[float, ...]:
        """Of one layer of cells across the first axis: u's peak, a mass and its variance."""
        lines = [
            apply_axes([first[slab : slab + 2], *middle], part).reshape(own.shape[1], -1)
            for (first, *middle, own), (_, part) in zip(refinements, parts, strict=True)
        ]
        u = (np.vstack(lines).T @ last.T).ravel()
        peak = u.max()
        u -= peak
        heights = np.maximum(u, -60, dtype=np.float32)
        bounds = _corner_sums(np.exp(heights, out=heights).reshape(shape)).ravel()
        start = np.random.default_rng([*seed, slab]).random()
        cells, chances = _pick(bounds, max(count // slabs, 256), start)
        shares = cell_integrals(u, shape, cells) / chances
        # Neighbours in a systematic sample are alike, so their differences show its error.
        steps = np.diff((shares * np.sqrt(1 - chances))[chances < 1])
        return peak, shares.sum(), float(steps @ steps) / 2

    peaks, masses, variances = np.transpose(pool.map(slab_mass, range(slabs)))
    scales = np.exp(peaks - peaks.max())
    total = masses @ scales
    log_integral = peaks.max() + math.log(total) - sum(whole) * math.log(2)
    return float(log_integral), math.sqrt(variances @ scales**2) / float(total)


def _corner_sums(nodal: Floats) -> Floats:
    for axis in range(nodal.ndim):
        before = (slice(None),) * axis
        nodal = nodal[(*before, slice(-1))] + nodal[(*before, slice(1, None))]
    return nodal


def _pick(sizes: Floats, count: int, start: float) -> tuple[Ints, Floats]:
    """About `count` items, systematically by size, and their chances. Large ones are certain."""
    if len(sizes) <= count:
        return np.arange(len(sizes)), np.ones(len(sizes))
    capped, certain = sizes, math.inf
    while (lower := float(capped.sum()) / count) < 0.8 * certain:
        certain = lower
        capped = np.minimum(sizes, certain)
    reached = np.cumsum(capped, dtype=float)
    picked = np.searchsorted(reached, np.arange(start * certain, reached[-1], certain))
    picked = np.unique(picked.clip(max=len(sizes) - 1))
    return picked, np.minimum(sizes[picked].astype(float) / certain, 1)

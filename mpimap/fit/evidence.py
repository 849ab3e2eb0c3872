"""Histograms of the sample, from which a saved model works out its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
from scipy import fft, ndimage

from mpimap.arrays import Floats, Ints, kish
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch
from mpimap.data.sample import Sample
from mpimap.data.survey import Survey
from mpimap.fit.plan import Plan
from mpimap.measures.columns import Column, to_unit
from mpimap.model.evidence import Evidence, Histograms, bins_of, cells_of
from mpimap.model.model import Model
from mpimap.solve.schemes import Scheme

_MOST_BYTES = 2**16  # in all the histograms that have equally many axes
_BINS = 4  # along an axis, times a power of the rows
_NEIGHBOURS = 5  # bins along an axis, over which the scatter of the weights is pooled
_FEWEST_BINS = 4
_FEWEST_BINS_WITH_WAVES = 12
_BLOCKS = 128  # of a chain, many more than its waves
_WAVES = 3, 16  # the fewest and the most
_TIMES_PER_WAVE = 3  # correlation times; the fastest wave then has 4/5 of the sum's variance


@dataclass(frozen=True)
class _Rows:
    unit: Floats
    weights: Floats  # they sum to 1
    waves: int  # that a chain is long enough for; 0 for independent rows
    doubts: Floats  # how much each column's empty cells raise a variance

    @cached_property
    def equal(self) -> bool:
        return bool(np.ptp(self.weights) == 0)


def _rows(sample: Sample, found: Survey, columns: Sequence[Column]) -> _Rows:
    """A chain's are in their order."""
    points, weights, waves = sample.points, sample.weights, 0
    if sample.order.chain:
        batch = Batch(found.points, None, found.positions)
        points, weights = sample.domain.wrapped(sample.spread(batch, 0)), found.weights
        times = found.tally.rows * sample.worth / found.tally.effective_rows
        waves = int(np.clip(times / _TIMES_PER_WAVE, *_WAVES))
    if sample.completion:
        points = points.copy()
        for axis, first in sample.completion.codings.items():
            if final := columns[axis].coding:  # the rows stay in their cells, which have moved
                points[axis] += np.interp(points[axis], first.edges, final.edges - first.edges)
    # Only the other rows tell of a column, and the draws for its empty cells add their own noise.
    empty = (
        found.weights @ np.isnan(found.points.T) / found.weights.sum()
        if found.empty[-1]
        else np.zeros(len(points))
    )
    doubts = 1 / (1 - empty) + empty
    return _Rows(to_unit(columns, points)[0], weights / weights.sum(), waves, doubts)


def _edges(ordered: Floats, bins: int) -> Floats:
    """Even in rows plus length, and not in weight, so that light regions are resolved."""
    places = ordered + np.linspace(0, 1, len(ordered))
    return np.interp(np.linspace(places[0], places[-1], bins + 1), places, ordered)


def _heaviness(cells: Ints, weights: Floats, sums: Floats, shape: list[int]) -> Floats:
    """Σw² / Σw. A cell without rows has that of the nearest one with some."""
    rows, squares = (np.bincount(cells, weights**power, len(sums)) for power in (0, 2))
    means = sums / rows.clip(1)
    # A cell's weights look even just when it has missed a heavy row, so its neighbours' count too.
    scatter = np.divide(squares, means**2, out=np.zeros(len(sums)), where=rows > 0) - rows
    pooled, freedom = (
        ndimage.uniform_filter(own.reshape(shape), _NEIGHBOURS).ravel()
        for own in (scatter, (rows - 1).clip(0))
    )
    heaviness = means * (1 + np.maximum(scatter / rows.clip(1), pooled / freedom.clip(1e-3)))
    empty = (rows == 0).reshape(shape)
    nearest = ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True)
    return heaviness[cells_of(nearest, shape[0]).ravel()]


def _waves(cells: Ints, rows: _Rows, sums: Floats) -> Floats:
    """(cells, waves), with the changes in the total weight taken out."""
    count = min(_BLOCKS, len(cells))
    blocks = np.arange(len(cells)) * count // len(cells)
    table = np.bincount(cells * count + blocks, rows.weights, len(sums) * count).reshape(-1, count)
    table -= np.outer(sums, table.sum(0))
    return fft.dct(table, norm="ortho")[:, 1 : 1 + rows.waves] * np.sqrt(count)


def _histograms(rows: _Rows, edges: Floats, axes: int, with_waves: bool) -> Histograms:
    count, weights = edges.shape[1] - 1, rows.weights
    bins = list(map(bins_of, edges, rows.unit))
    sums, heaviness, times, waves = [], [], [], []
    for own, doubts in zip(combinations(bins, axes), combinations(rows.doubts, axes), strict=True):
        cells = cells_of(own, count)
        sums.append(np.bincount(cells, weights, count**axes))
        heaviness.append(
            max(doubts)
            * (weights[:1] if rows.equal else _heaviness(cells, weights, sums[-1], [count] * axes))
        )
        if rows.waves:
            units = np.sqrt(sums[-1] * heaviness[-1]).clip(1e-300)
            waves.append(_waves(cells, rows, sums[-1]) / units[:, None])
            # Each cell counts by its own effective rows, however light they are.
            time = np.average((waves[-1] ** 2).mean(1), weights=sums[-1] / heaviness[-1])
            times.append(max(time, 1))
    return Histograms(
        edges,
        np.array(sums, np.float32),
        np.array(heaviness, np.float32),
        np.array(times or [1.0] * len(sums), np.float32),
        np.array(waves, np.float16) if waves and with_waves else None,
    )


def _layout(axes: int, sample: Sample, rows: _Rows) -> tuple[int, bool]:
    """The bins along each axis, and whether there is room for waves."""
    dimension, count = sample.points.shape
    # At this rate a histogram's bias keeps pace with its noise, and a smooth fit's falls behind.
    wanted = _BINS * (count / sample.redundancy) ** (1 / (axes + 2))
    sets, size = comb(dimension, axes), 4 if rows.equal else 8
    without, within = ((_MOST_BYTES / sets / (size + 2 * k)) ** (1 / axes) for k in (0, rows.waves))
    with_waves = axes == 1 or within >= _FEWEST_BINS_WITH_WAVES
    no_larger = (count * dimension / sets) ** (1 / axes)  # than the table itself
    return int(min(wanted, within if with_waves else without, no_larger)), with_waves


def summarise(plan: Plan, model: Model, scheme: Scheme, rows: float, pool: Pool) -> Evidence:
    """`rows` is the number of independent rows that all rows are worth."""
    priors = {level: scheme.prior_of(level) for level in scheme.levels}
    dimension = len(model.base.columns)
    if (sample := plan.sample) is None or (found := plan.found) is None:
        return Evidence(rows, priors, [Histograms.blank(dimension, rows)])
    own, histograms = _rows(sample, found, model.base.columns), []
    ordered = np.sort(own.unit)
    # Triples are worth their room where they are the whole, or show where the heavy rows lie.
    widest = min(dimension, 3 if dimension == 3 or plan.bases.tilt else 2)
    for axes in range(1, widest + 1):
        bins, with_waves = _layout(axes, sample, own)
        if bins < _FEWEST_BINS and axes > 1:
            break
        edges = np.array([_edges(values, bins) for values in ordered])
        histograms.append(_histograms(own, edges, axes, with_waves))
    thinning = 0 if found.complete else 1 / kish(found.weights) - 1 / found.tally.effective_rows
    return Evidence(rows, priors, histograms, 1 / (1 + rows * max(thinning, 0)))

"""Weighted histograms, and the change that makes a model follow them within their errors."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level, active_axes
from mpimap.grids.prior import Prior
from mpimap.selection.additive import Design, least_squares, power_mean

# The more uneven a cell's weights are, the likelier it has missed a heavier one. So its effective
# rows are multiplied by this power of their share.
DOUBT = 1 / 3
_SIGNIFICANCE = 4.0  # standard errors
_ROWS_PER_CELL, _FEWEST_ROWS = 30, 8  # on average, and in one that counts
_MOST_CELLS = {1: 64, 2: 20}  # along an axis, by the number of axes
_MOST_FUNCTIONS = 150


@dataclass(frozen=True)
class _Histogram:
    rows: Floats
    sums: Floats
    counts: Floats  # Kish's, of each cell

    @classmethod
    def of(cls, cells: Ints, size: int, weights: Floats) -> "_Histogram":
        rows, sums, squares = (np.bincount(cells, weights**power, size) for power in range(3))
        return cls(rows, sums, sums**2 / np.maximum(squares, 1e-300))


def _cells(unit: Floats, axes: list[int], rows: float) -> tuple[Ints, int]:
    """Each point's cell in an even histogram that suits so many rows, and the number of cells."""
    count = int(np.clip((rows / _ROWS_PER_CELL) ** (1 / len(axes)), 4, _MOST_CELLS[len(axes)]))
    along = np.minimum((unit[axes] * count).astype(np.intp), count - 1)
    return np.ravel_multi_index(tuple(along), [count] * len(axes)), count ** len(axes)


@dataclass(frozen=True)
class Cloud:
    """Weighted points of the unit cube."""

    unit: Floats
    weights: Floats
    redundancy: float = 1.0  # how many of them tell as much as an independent one

    @property
    def count(self) -> float:
        return len(self.weights) / self.redundancy


def _smoothed(design: Design, values: Floats, precisions: Floats) -> Floats:
    """Values that scatter more than their precisions allow are smoothed more."""
    noise = 1 / precisions.mean()
    weights = noise * precisions
    return least_squares(design, design.gram(weights, Pool()), values, weights, noise)


def towards(rows: Cloud, draws: Cloud, level: Level, prior: Prior) -> Floats | None:
    """A function on this grid that takes the draws' histogram on its axes towards the rows'.

    It is a regression of their ratio, in which a cell counts by its own effective rows and not by
    its weight. There is none unless the two clearly differ.
    """
    axes = active_axes(level)
    cells, size = _cells(draws.unit, axes, rows.count)
    drawn = _Histogram.of(cells, size, draws.weights)
    seen = _Histogram.of(*_cells(rows.unit, axes, rows.count), rows.weights)
    both = (np.minimum(seen.rows, drawn.rows) >= _FEWEST_ROWS) & (drawn.counts > 0)
    if not both.any():
        return None
    centres = np.zeros((len(level), both.sum()))
    for axis in axes:
        centres[axis] = np.bincount(cells, draws.weights * draws.unit[axis], size)[both]
    design = Design(centres / drawn.sums[both], [level], prior, _MOST_FUNCTIONS)
    numbers, logs = seen.rows[both], np.log(seen.sums[both] / drawn.sums[both])

    # A cell's own count is low just when it has caught a heavy row, which would then be ignored.
    evenness = _smoothed(
        design, np.log(seen.counts[both] / numbers), numbers.clip(0, _ROWS_PER_CELL)
    )
    evenness = np.exp(np.minimum(design.at_rows(evenness), 0))
    precisions = 1 / (rows.redundancy / (numbers * evenness) + 1 / drawn.counts[both])
    rough = _smoothed(design, logs, precisions)
    gaps, doubted = design.at_rows(rough), precisions * evenness**DOUBT
    if doubted @ (gaps - np.average(gaps, weights=doubted)) ** 2 < _SIGNIFICANCE**2:
        return None

    # The log of a sum of uneven weights is too low, so the ratios themselves have the last word.
    ratios = np.exp(logs - gaps) / np.average(np.exp(logs - gaps), weights=precisions)
    precisions /= max(np.mean(precisions * (ratios - 1) ** 2), 1)
    change = rough + power_mean(design, logs - gaps, 1.0, precisions, [rough], Pool())
    # A spline keeps within its coefficients, so it cannot run away where there are no rows.
    return design.values(change).clip(design.at_rows(change).min(), design.at_rows(change).max())

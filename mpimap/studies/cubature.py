"""Integrals of densities that can only be evaluated: ever finer rules, in blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.sobol import even_points
from mpimap.errors import InputError
from mpimap.grids.gauss import gauss_points
from mpimap.measures.columns import Column
from mpimap.queries.density import Density

Pdf = Density | Callable[[Floats], Any]  # a function takes (count, dimension) rows

MOST_GAUSS_AXES = 4
_ORDER = 3
_BATCH = 2**16
_FEWEST_POINTS, _MOST_POINTS = 2**12, 2**24
_FINEST_LEVEL = 18


@dataclass(frozen=True)
class GaussRule:
    dimension: int
    level: int
    order: int = _ORDER

    def blocks(self) -> Iterator[tuple[Floats, Floats]]:
        """(dimension, count) points of the unit cube, and their weights."""
        points, weights = gauss_points(np.linspace(0, 1, 2**self.level + 1), self.order)
        count = len(points) ** self.dimension
        for start in range(0, count, _BATCH):
            flat = np.arange(start, min(start + _BATCH, count))
            index = np.array(np.unravel_index(flat, (len(points),) * self.dimension))
            yield points[index], weights[index].prod(axis=0)


@dataclass(frozen=True)
class SobolRule:
    dimension: int
    batches: int

    def blocks(self) -> Iterator[tuple[Floats, Floats]]:
        for batch in range(self.batches):
            points = even_points(self.dimension, _BATCH, self.batches + batch)
            yield points, np.full(_BATCH, 1 / (_BATCH * self.batches))


def finest_gauss_level(dimension: int) -> int:
    return min(int(np.log2(_MOST_POINTS ** (1 / dimension) / _ORDER)), _FINEST_LEVEL)


def gauss_rules(dimension: int, level: int) -> list[GaussRule]:
    """Ever finer rules whose cells divide those of the level."""
    first = max(level, round(np.log2(_FEWEST_POINTS ** (1 / dimension) / _ORDER)))
    last = max(first, finest_gauss_level(dimension))
    return [GaussRule(dimension, finer) for finer in range(first, last + 1)]


def sobol_rules(dimension: int, most_batches: int) -> list[SobolRule]:
    """Two independent rules, of which the second is the larger."""
    return [SobolRule(dimension, most_batches // 2), SobolRule(dimension, most_batches)]


def from_unit(columns: Sequence[Column], unit: Floats) -> tuple[Floats, Floats]:
    """The rows that points of the unit cube stand for, and the volume that a unit of it does."""
    points = np.array([c.to_unit.inverse(along) for c, along in zip(columns, unit, strict=True)])
    log_slopes = sum(c.to_unit(along)[1] for c, along in zip(columns, points, strict=True))
    return np.ascontiguousarray(points.T), np.exp(-log_slopes)


def heights(pdf: Pdf, rows: Floats) -> Floats:
    """The density at the rows, checked."""
    function = pdf.pdf if isinstance(pdf, Density) else pdf
    if not callable(function):
        raise InputError(f"a density must be a Density or a function, not {type(pdf).__name__}")
    values = np.asarray(function(rows), float)
    if values.size != len(rows):
        raise InputError(
            f"a density must return one value for each row: for rows of shape {rows.shape} it "
            f"returned shape {values.shape}"
        )
    values = values.ravel()
    if not (good := (values >= 0) & (values < np.inf)).all():
        row = good.argmin()
        raise InputError(
            f"a density must be finite and not negative, but is {values[row]:g} at "
            f"{rows[row].tolist()}"
        )
    return values


def checked_box(bounds: Any) -> Floats:
    """(dimension, 2) finite, increasing bounds."""
    try:
        box = np.array(bounds, float, ndmin=2)
    except (TypeError, ValueError):
        box = np.empty(0)
    if box.shape[1:] != (2,) or not (np.isfinite(box).all() and (box[:, 0] < box[:, 1]).all()):
        raise InputError(
            f"bounds must be one finite, increasing (low, high) for each column, not {bounds!r}"
        )
    return box

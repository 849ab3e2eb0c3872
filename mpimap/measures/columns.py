"""A column's support, and its map onto [0, 1]. Points are columns of a (dimension, count) array."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.warp import Warp


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    low: float  # infinite on an open side
    high: float
    periodic: bool
    to_unit: Warp


def wrap(values: Floats, low: float, high: float) -> Floats:
    """Values of a periodic column, moved by whole periods to lie between the bounds."""
    outside = (values < low) | (values > high)
    if not outside.any():
        return values
    return np.where(outside, np.minimum(low + (values - low) % (high - low), high), values)


def inside(columns: Sequence[Column], points: Floats) -> Floats:
    result = np.ones(points.shape[1], bool)
    for column, values in zip(columns, points, strict=True):
        if column.low > -np.inf:
            result &= values >= column.low
        if column.high < np.inf:
            result &= values <= column.high
    return result


def apply_warps(warps: Sequence[Warp], points: Floats) -> tuple[Floats, Floats]:
    """The images of points, and the log Jacobian: one for all, or one for each."""
    images, log_jacobian = np.empty(points.shape), np.zeros(1)
    for warp, values, image in zip(warps, points, images, strict=True):
        log_jacobian = log_jacobian + warp(values, image)[1]
    return images, log_jacobian


def to_unit(columns: Sequence[Column], points: Floats) -> tuple[Floats, Floats]:
    """Points in the unit cube, and the log Jacobian."""
    unit, log_jacobian = apply_warps([column.to_unit for column in columns], points)
    return unit.clip(0, 1, out=unit), log_jacobian

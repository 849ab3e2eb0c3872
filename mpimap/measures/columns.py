"""A column's support, and its map onto [0, 1]. Points are columns of a (dimension, count) array."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.codings import Category, Coding, coding_of_tree
from mpimap.measures.kinds import KINDS, Interval, Kind, Periodic, wrapped
from mpimap.measures.warp import Warp
from mpimap.trees import Tree, require


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: Kind
    to_unit: Warp
    label: str | None = None  # in LaTeX, without dollar signs
    coding: Coding | None = None  # if there is one, all else here is of the latent column

    @property
    def low(self) -> float:
        return self.kind.low

    @property
    def high(self) -> float:
        return self.kind.high

    @property
    def periodic(self) -> bool:
        return isinstance(self.kind, Periodic)

    def from_unit(self, unit: Floats) -> Floats:
        return self.to_unit.inverse(unit).clip(self.low, self.high)

    @property
    def bounds(self) -> Interval:
        """Of the values as they were recorded."""
        return self.coding.bounds if self.coding else (self.low, self.high)

    @property
    def categories(self) -> tuple[Category, ...] | None:
        return self.coding.categories if self.coding else None

    def decode(self, latent: Floats) -> Floats:
        return self.coding.decode(latent) if self.coding else latent

    def tree(self) -> Tree:
        support = {"kind": self.kind.name, "low": self.low, "high": self.high}
        maps = {"to_unit": self.to_unit.tree(), "coding": self.coding and self.coding.tree()}
        return {"name": self.name, "label": self.label, **support, **maps}

    @classmethod
    def of_tree(cls, tree: Tree) -> "Column":
        kind = KINDS[tree["kind"]](float(tree["low"]), float(tree["high"]))
        label = str(tree["label"]) if tree.get("label") else None
        coding = coding_of_tree(tree["coding"]) if tree.get("coding") else None
        column = cls(str(tree["name"]), kind, Warp.of_tree(tree["to_unit"]), label, coding)
        closed = kind.high - kind.low < np.inf
        require(kind.low < kind.high and closed >= column.periodic, "bounds are invalid")
        first, last = column.to_unit.values[[0, -1]]
        require(first >= 0 and last <= 1, "a column's map leaves the unit interval")
        return column


def as_points(columns: Sequence[Column], rows: Floats) -> Floats:
    """A user's (count, dimension) rows as points, with every angle between its bounds."""
    return wrapped([column.kind for column in columns], np.array(rows.T, float, order="C"))


def decoded(columns: Sequence[Column], points: Floats) -> Floats:
    """Latent points as they would be recorded, with a number for each category."""
    if not any(column.coding for column in columns):
        return points
    return np.array([column.decode(row) for column, row in zip(columns, points, strict=True)])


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

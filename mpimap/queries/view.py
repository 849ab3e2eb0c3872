"""The part of a joint model that a density stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.levels import Level, bounding
from mpimap.measures.columns import Column
from mpimap.model.model import Model

Box = Mapping[int, tuple[float, float]]  # limits on some axes, within their bounds


def overlap(first: Sequence[Box], second: Sequence[Box]) -> list[Box]:
    """What two unions of disjoint boxes have in common."""
    common: list[Box] = []
    for one, other in product(first, second):
        box = {**one, **other}
        for axis in one.keys() & other.keys():
            box[axis] = max(one[axis][0], other[axis][0]), min(one[axis][1], other[axis][1])
        if all(low < high for low, high in box.values()):
            common.append(box)
    return common


@dataclass(frozen=True, eq=False)
class View:
    """The law of the `kept` axes at the `given` values. The other axes are *hidden*."""

    model: Model
    kept: tuple[int, ...]
    given: Mapping[int, float] = field(default_factory=dict)

    @property
    def dimension(self) -> int:
        return len(self.model.base.columns)

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self.model.base.columns[axis] for axis in self.kept)

    @property
    def free(self) -> list[int]:
        """The kept axes, then the hidden ones."""
        return [*self.kept, *self.hidden]

    @property
    def hidden(self) -> list[int]:
        return self.others([*self.given, *self.kept])

    @property
    def finest(self) -> Level:
        """The grid on whose cells u is a polynomial."""
        return bounding(self.model.grids.levels)

    def others(self, axes: Sequence[int]) -> list[int]:
        return [axis for axis in range(self.dimension) if axis not in axes]

    def keeping(self, axes: Sequence[int]) -> "View":
        return replace(self, kept=tuple(axes))

    def fixed(self, count: int = 1) -> Floats:
        """The given values, as `count` equal points."""
        return np.array(list(self.given.values()), float)[:, None].repeat(count, 1)

    def known(self, points: Floats) -> Floats:
        """The given values above points of the kept axes."""
        return np.vstack([self.fixed(points.shape[1]), points])

    def joined(self, free_points: Floats) -> Floats:
        """Points of the free axes, as points of the joint model."""
        return self.known(free_points)[np.argsort([*self.given, *self.free])]

"""The part of a joint model that a density stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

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


def inner_point(low: Any, high: Any) -> Floats:
    """The middle of each cell, or a point just inside one that goes on for ever."""
    ends = np.nan_to_num([low, high], posinf=0, neginf=0)
    step = 1 + 1e-6 * np.abs(ends).sum(0)
    return np.select(
        [np.isinf(low), np.isinf(high)], [ends[1] - step, ends[0] + step], ends.mean(0)
    )


@dataclass(frozen=True, eq=False)
class View:
    """The law of the `kept` axes at the `given` values. The other axes are *hidden*.

    Some of those may be known to lie `within` a cell. All values here are latent ones.
    """

    model: Model
    kept: tuple[int, ...]
    given: Mapping[int, float] = field(default_factory=dict)
    within: Box = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, kept: Sequence[int], known: Mapping[int, float]) -> "View":
        """A `known` value that lies in a cell stands for all of that cell."""
        given, within = dict(known), {}
        for axis, value in known.items():
            if coding := model.base.columns[axis].coding:
                low, high, _ = coding.cells(coding.decode(np.array([value])))
                if low < high:
                    within[axis] = low.item(), high.item()
                    del given[axis]
        return cls(model, tuple(kept), given, within)

    @property
    def known_values(self) -> dict[int, float]:
        """What `of` takes."""
        return {**self.given, **{k: float(inner_point(*cell)) for k, cell in self.within.items()}}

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

"""The base under which columns are independent: each column's map is its distribution function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.measures.columns import Column, to_unit
from mpimap.measures.kinds import Interval
from mpimap.measures.measure import Lines, Sensitivities
from mpimap.trees import Tree, listed, numbered

# A parameter's prior variance, over what it would be if all others were known. It stands for
# early stopping, averaging and bias, and was set by the measured coverage of bands.
FREEDOM = 14.0


def hats(nodes: Floats, values: Floats) -> Floats:
    """(nodes, count): the piecewise linear basis on uneven nodes, constant past the ends."""
    return np.array([np.interp(values, nodes, row) for row in np.eye(len(nodes))])


def knot_sensitivities(column: Column, values: Floats) -> Floats:
    """(knots, count): a hat for each knot of the column's map. A straight map has none."""
    knots = column.to_unit.values
    if len(knots) <= 2:
        return np.empty((0, len(values)))
    table = hats(knots, column.to_unit(values)[0])
    masses = np.diff(np.r_[0, (knots[1:] + knots[:-1]) / 2, 1])
    if column.periodic:
        table = np.r_[table[:1] + table[-1:], table[1:-1]]
        masses = np.r_[masses[0] + masses[-1], masses[1:-1]]
    return table * np.sqrt(FREEDOM / masses)[:, None]


@dataclass(frozen=True, eq=False)
class Product:
    columns: tuple[Column, ...]
    fitted: bool = True  # whether the maps' knots are estimates, with errors of their own

    def locate(self, points: Floats) -> tuple[Floats, Floats]:
        return to_unit(self.columns, points)

    def log_jacobian(self, points: Floats) -> Floats:
        return np.broadcast_to(self.locate(points)[1], points.shape[1])

    logpdf = log_jacobian

    def select(self, axes: Sequence[int]) -> "Product":
        return replace(self, columns=tuple(self.columns[axis] for axis in axes))

    def slice(self, given: Floats) -> "ProductSlice":
        leading = Product(self.columns[: len(given)])
        return ProductSlice(self.columns[len(given) :], float(leading.logpdf(given[:, None])[0]))

    def draw_at_each(self, given: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
        rest = ProductSlice(self.columns[len(given) :], 0.0)
        logs = Product(self.columns[: len(given)]).logpdf(given)
        points = rest.draw(uniforms.reshape(len(uniforms), -1))[0]
        return points, logs[:, None].repeat(uniforms.shape[2], 1)

    def lines(self, given: Floats) -> Lines:
        return ProductLines(self.columns[-1])

    def gradient(self, points: Floats) -> Floats:
        pairs = zip(self.columns, points, strict=True)
        return np.array([column.to_unit.bending(values) for column, values in pairs])

    def sensitivities(self, budget: int) -> Sensitivities:
        if not self.fitted:
            return Sensitivities(lambda points: points[:0], 0)
        return Sensitivities(
            lambda points: np.vstack(list(map(knot_sensitivities, self.columns, points))), 0
        )

    def tree(self) -> Tree:
        columns = numbered(column.tree() for column in self.columns)
        return {"family": "product", "columns": columns, "fitted": self.fitted}

    @classmethod
    def of_tree(cls, tree: Tree) -> "Product":
        return cls(tuple(map(Column.of_tree, listed(tree["columns"]))), bool(tree["fitted"]))


@dataclass(frozen=True)
class ProductLines:
    column: Column

    def __call__(self, unit: Floats, lines: Ints) -> Floats:
        return unit


@dataclass(frozen=True)
class ProductSlice:
    columns: tuple[Column, ...]
    log_mass: float
    limits: Sequence[Interval] = ()  # of the first columns

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        points, mass = np.empty((len(self.columns), uniforms.shape[1])), 1.0
        for axis, (column, along) in enumerate(zip(self.columns, uniforms[1:], strict=True)):
            if axis < len(self.limits):
                ends = self.limits[axis]
                start, stop = column.to_unit(np.array(ends))[0].clip(0, 1)
                points[axis] = column.from_unit(start + along * (stop - start)).clip(*ends)
                mass *= stop - start
            else:
                points[axis] = column.from_unit(along)
        with np.errstate(divide="ignore"):
            return points, np.full(points.shape[1], self.log_mass + np.log(mass))

    def within(self, limits: Sequence[Interval]) -> "ProductSlice":
        return replace(self, limits=limits)

    def favour(self, uniforms: Floats, weights: Floats) -> None:
        """Its draws all have the same weight, so there is nothing to learn."""

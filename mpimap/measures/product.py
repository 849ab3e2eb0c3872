"""The base under which columns are independent: each column's map is its distribution function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.measures.columns import Column, to_unit
from mpimap.measures.kinds import Interval
from mpimap.measures.measure import Lines, Sensitivities
from mpimap.trees import Tree, listed, numbered


@dataclass(frozen=True, eq=False)
class Product:
    columns: tuple[Column, ...]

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

    def in_cells(self, given: Floats, low: Floats, high: Floats) -> "ProductCells":
        logs = Product(self.columns[: len(given)]).logpdf(given)
        return ProductCells(self.columns[len(given) :], logs, low, high)

    def with_columns(self, columns: tuple[Column, ...]) -> "Product":
        return replace(self, columns=columns)

    def lines(self, given: Floats) -> Lines:
        return ProductLines(self.columns[-1])

    def gradient(self, points: Floats) -> Floats:
        pairs = zip(self.columns, points, strict=True)
        return np.array([column.to_unit.bending(values) for column, values in pairs])

    def sensitivities(self, budget: int) -> Sensitivities:
        return Sensitivities(lambda points: points[:0], 0)

    def tree(self) -> Tree:
        columns = numbered(column.tree() for column in self.columns)
        return {"family": "product", "columns": columns}

    @classmethod
    def of_tree(cls, tree: Tree) -> "Product":
        return cls(tuple(map(Column.of_tree, listed(tree["columns"]))))


def draw_between(
    columns: Sequence[Column], low: Floats, high: Floats, uniforms: Floats
) -> tuple[Floats, Floats]:
    """Draws, and the masses of their boxes. The first columns have limits, for all or for each."""
    points, masses = np.empty(uniforms.shape), np.ones(uniforms.shape[1])
    for axis, (column, along) in enumerate(zip(columns, uniforms, strict=True)):
        if axis < len(low):
            start, stop = (column.to_unit(end[axis])[0].clip(0, 1) for end in (low, high))
            points[axis] = column.from_unit(start + along * (stop - start)).clip(
                low[axis], high[axis]
            )
            masses *= stop - start
        else:
            points[axis] = column.from_unit(along)
    return points, masses


@dataclass(frozen=True)
class ProductCells:
    columns: tuple[Column, ...]
    logs: Floats  # of the leading columns' density
    low: Floats
    high: Floats

    def draw(self, rows: Ints, uniforms: Floats) -> tuple[Floats, Floats]:
        own = rows.repeat(uniforms.shape[1])
        limits = self.low[:, own], self.high[:, own]
        points, masses = draw_between(self.columns, *limits, np.tile(uniforms[1:], len(rows)))
        return points, (self.logs[own] + np.log(masses + 1e-300)).reshape(len(rows), -1)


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
        low, high = np.reshape(self.limits, (-1, 2)).T[..., None]
        points, masses = draw_between(self.columns, low, high, uniforms[1:])
        with np.errstate(divide="ignore"):
            return points, self.log_mass + np.log(masses)

    def within(self, limits: Sequence[Interval]) -> "ProductSlice":
        return replace(self, limits=limits)

    def favour(self, uniforms: Floats, weights: Floats) -> None:
        """Its draws all have the same weight, so there is nothing to learn."""

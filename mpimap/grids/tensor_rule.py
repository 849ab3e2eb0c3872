"""A composite Lobatto rule for the uniform measure, with an order for each cell of each axis.

Lobatto points include the cell's corners, where a multilinear u is largest. So a rule that is too
coarse overestimates ∫ e^u, and Newton's method has no error to steer into. Shared corners make it
as cheap as Gauss's rule, which errs on the other side and serves as the check.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
from scipy.special import eval_legendre, roots_jacobi, roots_legendre

from mpimap.arrays import Floats, Ints
from mpimap.grids.levels import Level, active_axes, node_shape
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import (
    Matrix,
    apply_axes,
    apply_axes_transposed,
    apply_stencil,
    outer,
    tabulate,
)

_ORDERS = np.array([2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 32, 48, 64, 96])  # points per cell
_RISES = 2.0 ** np.arange(-6, 14, 0.25)  # changes of u across a cell


@cache
def _lobatto(order: int) -> tuple[Floats, Floats]:
    nodes = np.r_[-1, roots_jacobi(order - 1, 1, 1)[0], 1]
    return (nodes + 1) / 2, 1 / (order * (order + 1) * eval_legendre(order, nodes) ** 2)


@cache
def _gauss(order: int) -> tuple[Floats, Floats]:
    nodes, weights = roots_legendre(order)
    return (nodes + 1) / 2, weights / 2


@cache
def _relative_errors() -> Floats:
    """Lobatto's error in ∫ exp(-rise · t) dt over [0, 1], by rise and order."""
    exact = -np.expm1(-_RISES) / _RISES
    sums = [np.exp(-np.outer(_RISES, t)) @ w for t, w in map(_lobatto, _ORDERS)]
    return np.abs(np.array(sums) / exact - 1).T


def _axis_rule(orders: Ints, cells: range, gauss: bool) -> tuple[Floats, Floats]:
    """Points and weights on a run of one axis's cells."""
    own = orders[cells.start : cells.stop]
    starts = np.cumsum(own) - own
    points = np.zeros(own.sum() + (not gauss))
    weights = np.zeros_like(points)
    for order in set(own.tolist()):
        nodes, parts = (_gauss if gauss else _lobatto)(order)
        chosen = np.flatnonzero(own == order)[:, None]
        places = starts[chosen] + np.arange(len(nodes))
        points[places] = cells.start + chosen + nodes
        weights += np.bincount(places.ravel(), np.tile(parts, len(chosen)), len(weights))
    return points / len(orders), weights / len(orders)


class TensorRule:
    """A rule on the cells of one grid. Ranks share it by slabs of the first active axis."""

    def __init__(
        self,
        level: Level,
        orders: list[Ints] | None = None,
        gauss: bool = False,
        slab: range | None = None,
    ) -> None:
        self.level = level
        self.orders = orders or [np.full(n - 1, 4 if n < 9 else 2) for n in node_shape(level)]
        self._gauss = gauss
        self._slab = range(len(self.orders[0])) if slab is None else slab
        self._tables: dict[tuple[int, int, int], Matrix] = {}
        # A rank with no cells keeps one, with no weight, so that no array is empty.
        self._cells = self._slab or range(1)
        self.rows = slice(self._cells.start, self._cells.stop + 1)

    @property
    def count(self) -> int:
        """Points over all ranks."""
        return math.prod(int(orders.sum()) + 1 for orders in self.orders)

    @cached_property
    def _axes(self) -> list[tuple[Floats, Floats]]:
        cells = [self._cells, *(range(len(orders)) for orders in self.orders[1:])]
        return [_axis_rule(*axis, self._gauss) for axis in zip(self.orders, cells, strict=True)]

    @cached_property
    def log_weights(self) -> Floats:
        logs = np.log(outer([weights for _, weights in self._axes]))
        return logs if self._slab else logs - np.inf

    @property
    def axis_points(self) -> list[Floats]:
        return [points for points, _ in self._axes]

    def share(self, rank: int, size: int) -> "TensorRule":
        if size == 1:
            return self
        middles = np.cumsum(self.orders[0]) - self.orders[0] / 2
        cuts = np.searchsorted(middles, self.orders[0].sum() * np.array([rank, rank + 1]) / size)
        return TensorRule(self.level, self.orders, self._gauss, range(*cuts))

    def independent(self) -> "TensorRule":
        """A rule of the same degree that has no point in common with this one."""
        return TensorRule(self.level, self.orders, gauss=True)

    def refined(self, values: Floats, node_masses: Floats, tolerance: float) -> "TensorRule":
        """A rule that integrates e^u to a relative `tolerance`; this one, if it does.

        `values` is u on this rule's whole grid, and `node_masses` the density's mass on each hat.
        """
        shape = node_shape(self.level)
        needed = []
        for axis, current in enumerate(self.orders):
            lines = (math.prod(shape[:axis]), shape[axis], -1)
            u, mass = values.reshape(lines), node_masses.reshape(lines)
            rise = np.clip(np.abs(u[:, 1:] - u[:, :-1]), _RISES[0], _RISES[-1])
            bins = np.ceil(4 * np.log2(rise / _RISES[0]) - 1e-9).astype(np.intp)
            bins += np.arange(len(current))[:, None] * len(_RISES)
            edge_masses = (mass[:, 1:] + mass[:, :-1]).ravel() / 2
            by_rise = np.bincount(bins.ravel(), edge_masses, len(current) * len(_RISES))
            errors = by_rise.reshape(len(current), -1) @ _relative_errors()
            enough = errors <= tolerance / (len(shape) * len(current))
            enough[:, -1] = True
            needed.append(np.maximum(current, _ORDERS[enough.argmax(axis=1)]))
        unchanged = all(map(np.array_equal, needed, self.orders))
        return self if unchanged else TensorRule(self.level, needed)

    def _table(self, position: int, entry: int, degree: int) -> Matrix:
        key = (position, entry, degree)
        if key not in self._tables:
            points = self._axes[position][0]
            self._tables[key] = (
                tabulate(entry, points, degree) if entry else np.ones((len(points), 1))
            )
        return self._tables[key]

    def _matrices(self, level: Level, degree: int) -> list[Matrix]:
        axes = active_axes(self.level)
        return [self._table(position, level[axis], degree) for position, axis in enumerate(axes)]

    @cached_property
    def _hats(self) -> list[Matrix]:
        first, *rest = self._matrices(self.level, 1)
        return [first[:, self.rows], *rest]

    def carriers(self, grids: Grids) -> Grids:
        return Grids([self.level])

    def evaluate(self, carriers: Grids, values: Floats) -> Floats:
        return apply_axes(self._hats, values)

    def moments(self, carriers: Grids, masses: Floats) -> Floats:
        return apply_axes_transposed(self._hats, masses)

    def second_moments(self, carriers: Grids, masses: Floats) -> Callable[[Floats], Floats]:
        first, *rest = self._matrices(self.level, 2)
        slab = first[:, 2 * self._cells.start : 2 * self._cells.stop + 1]
        stencil = apply_axes_transposed([slab, *rest], masses)
        shape = (len(self._cells) + 1, *node_shape(self.level)[1:])
        return lambda values: apply_stencil(shape, stencil, values)

    def stencil(self, level: Level, masses: Floats) -> Floats:
        return apply_axes_transposed(self._matrices(level, 2), masses)

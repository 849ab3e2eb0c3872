"""Models over a product base whose grids join the columns thinly: exact sums by elimination."""

import math
from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.grids.basis import CUBICS
from mpimap.grids.gauss import gauss_points
from mpimap.grids.levels import Level, active_axes
from mpimap.grids.prior import Prior
from mpimap.grids.reproducing import axis_inverse
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import RowMatrix, gathered, spread_out
from mpimap.quadrature.elimination import (
    Beliefs,
    Table,
    buckets,
    summed_out,
    table_entries,
    widened,
)
from mpimap.quadrature.mesh_rule import ORDER, Tabulation, finer_order
from mpimap.queries.view import Box, View

_POINT = -1  # the variable that numbers a batch of points
_BATCH_ENTRIES = 2**20
_MOST_ENTRIES = 2**24
_DRAW_ENTRIES = 2**21
_COARSEST = 3
_TABLE_TOLERANCE = 1e-3  # in the log density; a table is a hundred times as quick


def _edges(view: View, axis: int, box: Box, level: int) -> Floats:
    """Of the cells of a level, cut to the box."""
    nodes = np.linspace(0, 1, 2**level + 1)
    if axis not in box:
        return nodes
    start, stop = view.model.base.columns[axis].to_unit(np.array(box[axis]))[0].clip(0, 1)
    return np.r_[start, nodes[(start < nodes) & (nodes < stop)], stop]


def _log_lengths(lengths: Floats) -> Floats:
    return np.log(np.maximum(lengths, 1e-300))


def _scopes(view: View, axes: Sequence[int]) -> list[tuple[int, ...]]:
    """The grids' scopes, as far as they lie on these axes."""
    grids = [tuple(k for k in active_axes(level) if k in axes) for level in view.model.grids.levels]
    return [*filter(None, grids), *((axis,) for axis in axes)]


def _entries(view: View, sizes: dict[int, int]) -> int:
    return table_entries(buckets(_scopes(view, list(sizes)), sizes), sizes)


def at_points(matrices: Sequence[RowMatrix]) -> RowMatrix:
    """The products of several axes' functions, at points that have a row in each matrix."""
    entries, places, width = np.ones((1, 1)), np.zeros((1, 1), np.intp), 1
    for matrix in matrices:
        count = len(matrix.entries)
        entries = (entries[:, :, None] * matrix.entries[:, None]).reshape(count, -1)
        places = (places[:, :, None] * matrix.width + matrix.places[:, None]).reshape(count, -1)
        width *= matrix.width
    return RowMatrix(entries, places, width)


class ThinIntegral:
    """f's integral over the hidden axes of a view, or over a box on them."""

    def __init__(
        self,
        view: View,
        box: Box,
        trial: Floats,
        tolerance: float,
        table_tolerance: float = _TABLE_TOLERANCE,
    ) -> None:
        """The Gauss order rises until the integrals at the `trial` points settle."""
        self._view, self._known = view, [*view.given, *view.kept]
        self._base = view.model.base.select(self._known)
        self._edges = {k: _edges(view, k, box, max(view.finest[k], _COARSEST)) for k in view.hidden}
        self._table: tuple[Grids, Floats] | None = None
        self._set_order(order := ORDER)
        logs = self(trial)
        while True:
            self._set_order(finer_order(order))
            logs, previous = self(trial), logs
            self.error = float(np.sqrt(np.mean((logs - previous) ** 2)))
            if self.error < tolerance:
                self._set_order(order)
                break
            order = finer_order(order)
            if self._size > _MOST_ENTRIES / trial.shape[1] or order > 30:
                break
        if len(view.kept) in (1, 2):
            self._table = self._tabulated()
            error = float(np.sqrt(np.mean((self(trial) - logs) ** 2)))
            if error < max(table_tolerance, self.error):
                self.error = max(self.error, error)
            else:
                self._table = None

    def _set_order(self, order: int) -> None:
        rules = {axis: gauss_points(edges, order) for axis, edges in self._edges.items()}
        self._lines = {axis: rule[0] for axis, rule in rules.items()}
        self._weights: list[Table] = [((k,), _log_lengths(rule[1])) for k, rule in rules.items()]
        self._size = _entries(self._view, {axis: len(line) for axis, line in self._lines.items()})

    def _parts(self, hidden: bool) -> list[tuple[Level, Floats]]:
        """The grids that have a hidden axis, or those that have none."""
        model = self._view.model
        parts = model.grids.parts(model.values)
        return [part for part in parts if any(part[0][k] for k in self._edges) == hidden]

    def _tabulated(self) -> tuple[Grids, Floats]:
        """What the hidden axes contribute is smooth, so it is projected on splines of the kept."""
        view, top = self._view, 10 if len(self._view.kept) == 1 else 7
        kept = sorted(view.kept)
        level = tuple(
            min(max(view.finest[k] + 3 - len(kept), 5), top) * (k in kept)
            for k in range(view.dimension)
        )
        rules = {k: gauss_points(np.linspace(0, 1, 2 ** level[k] + 1), ORDER) for k in kept}
        given = self._view.model.base.select(list(view.given)).locate(view.fixed())[0]
        lines = self._lines | dict(zip(view.given, given, strict=True))
        tabulation = Tabulation(lines | {axis: rule[0] for axis, rule in rules.items()})
        tables, basis = list(self._weights), view.model.grids.basis
        for own, values in self._parts(hidden=True):
            tables += tabulation.tables(Grids([own], basis), values)
        weighted = np.zeros([len(rules[axis][0]) for axis in kept])
        for scope, table in summed_out(tables, kept):
            weighted += widened(table, scope, tuple(kept))
        for axis in kept:
            weighted *= widened(rules[axis][1], (axis,), tuple(kept))
        values = gathered(tabulation.matrices(CUBICS.functions, level), weighted)
        mass_alone = Prior(1.0, math.inf, (), CUBICS)
        for axis, size in zip(kept, CUBICS.shape(level), strict=True):
            values = axis_inverse(mass_alone, level[axis], "free")(values.reshape(size, -1)).T
        return Grids([level], CUBICS), values.ravel()

    def _directly(self, unit: Floats) -> Floats:
        basis, tables = self._view.model.grids.basis, list(self._weights)
        for level, values in self._parts(hidden=True):
            axes = active_axes(level)
            hidden, known = (
                [k for k in axes if (k in self._edges) == is_] for is_ in (True, False)
            )
            matrices = [basis.functions.at(level[k], self._lines[k]) for k in hidden]
            if known:
                matrices.insert(
                    0, at_points([basis.functions.at(level[k], unit[k]) for k in known])
                )
            turned = values.reshape(basis.shape(level)).transpose(
                [axes.index(k) for k in known + hidden]
            )
            tables.append(((_POINT,) * bool(known) + tuple(hidden), spread_out(matrices, turned)))
        return sum(table for _, table in summed_out(tables, [_POINT])) + np.zeros(unit.shape[1])

    def __call__(self, points: Floats) -> Floats:
        view = self._view
        unit = np.zeros((view.dimension, points.shape[1]))
        unit[self._known], logs = self._base.locate(view.known(points))
        return logs + self.on_cube(unit)

    def on_cube(self, unit: Floats) -> Floats:
        """Less the base's log density, at points of the joint model's unit cube."""
        view = self._view
        logs = np.full(unit.shape[1], -view.model.log_normaliser)
        for level, values in self._parts(hidden=False):
            logs = logs + Grids([level], view.model.grids.basis).evaluate(values, unit)
        if self._table:
            return logs + self._table[0].evaluate(self._table[1], unit)
        step = int(np.clip(_BATCH_ENTRIES * 64 // self._size, 16, 2048))
        batches = np.split(unit, range(step, unit.shape[1], step), axis=1)
        return logs + np.concatenate([self._directly(batch) for batch in batches])


class ThinDraws:
    """Draws from a step function near f, one axis after another, each given those before it."""

    ceiling = np.inf  # no bound on the log weights is known

    def __init__(self, view: View, box: Box) -> None:
        self.view = view
        self._given, log_base = view.model.base.select(list(view.given)).locate(view.fixed())
        levels = {axis: view.finest[axis] for axis in view.free}
        for turn in range(6):  # finer steps make the weights more even
            finer = {axis: min(max(level + 1, 5), 14) for axis, level in levels.items()}
            if _entries(view, {axis: 2**level for axis, level in finer.items()}) <= (
                _MOST_ENTRIES if turn < 2 else _DRAW_ENTRIES
            ):
                levels = finer
        self._edges = {axis: _edges(view, axis, box, level) for axis, level in levels.items()}
        self._middles = {axis: (own[1:] + own[:-1]) / 2 for axis, own in self._edges.items()}
        lines = self._middles | dict(zip(view.given, self._given, strict=True))
        tables = Tabulation(lines).tables(view.model.grids, view.model.values)
        tables += [((axis,), _log_lengths(np.diff(own))) for axis, own in self._edges.items()]
        order = buckets([scope for scope, _ in tables], {k: len(own) for k, own in lines.items()})
        beliefs = Beliefs(order, tables)
        self._log_mass = beliefs.log_total - view.model.log_normaliser + float(log_base[0])
        self._steps: list[tuple[int, tuple[int, ...], tuple[int, ...], Floats]] = []
        for bucket, table in zip(order, beliefs.conditionals, strict=True):
            axes = [*bucket.separator, *(bucket.scope[k] for k in bucket.own)]
            table = table.transpose([bucket.scope.index(axis) for axis in axes])
            while len(axes) > len(bucket.separator):
                running = np.cumsum(table, -1)
                table, axis = running[..., -1].copy(), axes.pop()
                # Row k's shares are moved up by k, so that one search serves all the rows.
                running = running / table[..., None] + np.arange(table.size).reshape(
                    *table.shape, 1
                )
                self._steps.insert(0, (axis, tuple(axes), running.shape, np.r_[0, running.ravel()]))

    def _log_weights(self, unit: dict[int, Floats], cells: dict[int, Ints]) -> Floats:
        count, model = len(unit[self.view.free[0]]), self.view.model
        given = dict(zip(self.view.given, self._given.repeat(count, 1), strict=True))
        middles = {axis: self._middles[axis][cells[axis]] for axis in unit}
        here, there = (
            model.exponent(np.array([(own | given)[axis] for axis in range(self.view.dimension)]))
            for own in (unit, middles)
        )
        return here - there + self._log_mass

    def log_weights(self, free_points: Floats) -> Floats:
        located = self.view.model.base.select(self.view.free).locate(free_points)[0]
        unit = dict(zip(self.view.free, located, strict=True))
        cells = {k: np.searchsorted(self._edges[k][1:-1], own) for k, own in unit.items()}
        return self._log_weights(unit, cells)

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        """As `Importance.draw`."""
        unit, logs = self.in_the_cube(uniforms)
        columns = (self.view.model.base.columns[axis] for axis in self.view.free)
        return np.array(
            [column.from_unit(row) for column, row in zip(columns, unit, strict=True)]
        ), logs

    def in_the_cube(self, uniforms: Floats) -> tuple[Floats, Floats]:
        view, first = self.view, np.zeros(uniforms.shape[1], np.intp)
        cells, unit, rows = dict.fromkeys(view.given, first), {}, iter(uniforms)
        for axis, earlier, shape, shares in self._steps:
            if axis in view.given:
                continue
            row = np.ravel_multi_index([first, *(cells[k] for k in earlier)], (1, *shape[:-1]))
            wanted, start = row + next(rows), row * shape[-1]
            place = (np.searchsorted(shares, wanted, "right") - 1).clip(
                start, start + shape[-1] - 1
            )
            within = (wanted - shares[place]) / np.maximum(
                shares[place + 1] - shares[place], 1e-300
            )
            cells[axis], edges = place - start, self._edges[axis]
            unit[axis] = edges[cells[axis]] + within.clip(0, 1) * np.diff(edges)[cells[axis]]
        return np.array([unit[axis] for axis in view.free]), self._log_weights(unit, cells)

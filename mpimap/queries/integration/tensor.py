"""Models whose base is a product. It is uniform on the unit cube, so cells can be enumerated."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats, choose
from mpimap.grids.gauss import unit_gauss
from mpimap.grids.tensor import outer
from mpimap.measures.measure import UniformOnCube
from mpimap.queries.view import Box, View

_BLOCK = 2**18
_ENVELOPE_CELLS = 2**16


def node_total(view: View, axes: Sequence[int]) -> float:
    """The nodes of the finest grid on these axes; infinite if the base is not a product."""
    if not isinstance(view.model.base, UniformOnCube):
        return math.inf
    return math.prod(2 ** view.finest[axis] + 1 for axis in axes)


def _on_nodes(view: View, order: Sequence[int], known: Floats, edges: Sequence[Floats]) -> Floats:
    """The exponent at each known point of the leading axes times each node of the others."""
    shape = (known.shape[1], *map(len, edges))
    values = np.empty(math.prod(shape))
    for start in range(0, len(values), _BLOCK):
        point, *nodes = np.unravel_index(np.arange(start, min(start + _BLOCK, len(values))), shape)
        rows = [*known[:, point], *(along[k] for along, k in zip(edges, nodes, strict=True))]
        unit = np.array([rows[place] for place in np.argsort(order)])
        values[start : start + _BLOCK] = view.model.exponent(unit)
    return values.reshape(shape)


@cache
def _gauss(cells: int, order: int) -> tuple[sparse.csr_array, Floats]:
    """Interpolation from nodes to each cell's Gauss points, and one cell's weights."""
    places, weights = unit_gauss(order)
    left, right = sparse.eye_array(cells, cells + 1), sparse.eye_array(cells, cells + 1, k=1)
    matrix = sparse.kron(left, np.c_[1 - places]) + sparse.kron(right, np.c_[places])
    return sparse.csr_array(matrix), weights


def _log_integrals(values: Floats, edges: Sequence[Floats], order: int) -> Floats:
    """For each leading index of nodal values: exact along the last axis, Gauss along the others."""
    count, widths = len(values), [np.diff(along) for along in edges]
    peak = values.reshape(count, -1).max(1)
    values = values.reshape(count, -1) - peak[:, None]
    weights = []
    for width in widths[:-1]:
        matrix, gauss = _gauss(len(width), order)
        lines = values.reshape(count, len(width) + 1, -1).transpose(1, 0, 2)
        values = (matrix @ lines.reshape(len(width) + 1, -1)).reshape(-1, count, lines.shape[2])
        values = values.transpose(1, 2, 0)
        weights.append(outer([width, gauss]))
    lines = values.reshape(count, len(edges[-1]), -1)
    drop = -np.abs(np.diff(lines, axis=1)) - 1e-300
    means = (
        np.exp(np.maximum(np.maximum(lines[:, 1:], lines[:, :-1]), -600)) * np.expm1(drop) / drop
    )
    with np.errstate(divide="ignore"):
        return peak + np.log(means.reshape(count, -1) @ outer([widths[-1], *weights]))


class TensorIntegral:
    """f's integral over the hidden axes of a view, or over a box on them."""

    def __init__(self, view: View, box: Box, trial: Floats, tolerance: float) -> None:
        """The Gauss order rises until the integrals at the `trial` points settle."""
        self._view, self._edges = view, []
        self._axes = sorted(view.hidden, key=lambda axis: view.finest[axis])
        for axis in self._axes:
            nodes = np.linspace(0, 1, 2 ** view.finest[axis] + 1)
            if axis in box:
                start, stop = (
                    view.model.base.columns[axis].to_unit(np.array(box[axis]))[0].clip(0, 1)
                )
                nodes = np.r_[start, nodes[(start < nodes) & (nodes < stop)], stop]
            self._edges.append(nodes)
        self._order, self.error = 2, 0.0
        logs = self(trial)
        while len(self._axes) > 1 and np.isfinite(logs).all():
            coarse, self._order = self._order, self._order + (self._order + 1) // 2
            logs, previous = self(trial), logs
            self.error = float(np.sqrt(np.mean((logs - previous) ** 2)))
            if self.error < tolerance:
                self._order = coarse
                break
            if self._cost() > 2e7 / trial.shape[1] or self._order > 60:
                break

    def _cost(self) -> int:
        return math.prod(len(along) * self._order for along in self._edges) // self._order

    def __call__(self, points: Floats) -> Floats:
        view, edges = self._view, self._edges
        known = [*view.given, *view.kept]
        unit, log_base = view.model.base.select(known).locate(view.known(points))
        # Slabs of the first axis keep one large integral within bounded memory.
        cells = len(edges[0]) - 1
        thickness = max(cells * _BLOCK // self._cost(), 1)
        step = max(_BLOCK // 4 // self._cost(), 1)
        result = np.full(points.shape[1], -np.inf)
        for start in range(0, len(result), step):
            own = slice(start, start + step)
            for first in range(0, cells, thickness):
                slab = [edges[0][first : first + thickness + 1], *edges[1:]]
                values = _on_nodes(view, known + self._axes, unit[:, own], slab)
                result[own] = np.logaddexp(result[own], _log_integrals(values, slab, self._order))
        return result + log_base


class Envelope:
    """Draws from a step function that lies above e^u: on each cell, its highest corner."""

    def __init__(self, view: View) -> None:
        self.view = view
        levels = np.array([view.finest[axis] for axis in view.free])
        active = np.flatnonzero(levels)
        while len(active) and 2 ** levels.sum() < _ENVELOPE_CELLS:
            levels[active[np.argmin(levels[active])]] += 1
        self._shape = 2**levels
        self._given, log_base = view.model.base.select(list(view.given)).locate(view.fixed())
        self._order = [*view.given, *view.free]
        edges = [np.linspace(0, 1, cells + 1) for cells in self._shape]
        tops = _on_nodes(view, self._order, self._given, edges)[0]
        for _ in edges:
            tops = np.moveaxis(np.maximum(tops[1:], tops[:-1]), 0, -1)
        self._tops, peak = tops.ravel(), tops.max()
        self._heights = np.exp(np.maximum(self._tops - peak, -600))
        self.ceiling = float(log_base[0] + peak + np.log(self._heights.mean()))

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        """As `Importance.draw`."""
        chances = self._heights ** (1 - evenness) if evenness else self._heights
        chosen = choose(chances, uniforms[0])
        corners = np.array(np.unravel_index(chosen, self._shape))
        unit = (corners + uniforms[1:]) / self._shape[:, None]
        whole = np.vstack([self._given.repeat(len(chosen), 1), unit])[np.argsort(self._order)]
        logs = self.view.model.exponent(whole) - self._tops[chosen] + self.ceiling
        if evenness:
            logs += evenness * np.log(self._heights[chosen])
            logs += np.log(chances.sum() / self._heights.sum())
        for axis, row in zip(self.view.free, unit, strict=True):
            row[:] = self.view.model.base.columns[axis].from_unit(row)
        return unit, logs

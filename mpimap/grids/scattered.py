"""Hats at scattered points: evaluating a sum of grids, and its transpose, binning.

Points are columns of a (dimension, count) array in the unit cube.
"""

from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import inner_kernel, kernel
from mpimap.grids.levels import Level, active_axes, bounding, covers, node_count
from mpimap.grids.tensor import prolong, restrict

_BLOCK = 256
_CACHED_NODES = 300_000  # a larger grid misses the cache at every corner


@inner_kernel
def _corners(
    points: Floats,
    start: int,
    count: int,
    level: Ints,
    degree: int,
    weights: Floats,
    shifts: Ints,
    first: Ints,
    right: Floats,
) -> int:
    """Locate a block of points, and expand weights[0] over all active axes but the last.

    Leaves each point's lowest corner in `first` and its place along the last axis in `right`.
    """
    corners, started = 1, False
    shifts[0] = 0
    first[:] = 0
    for axis in range(len(level)):
        if level[axis] == 0:
            continue
        if started:
            for corner in range(corners):
                low, middle = weights[corner], weights[corners + corner]
                for i in range(count):
                    middle[i] = low[i] * right[i]
                    low[i] -= middle[i]
                shifts[corners + corner] = shifts[corner] + 1
                if degree == 2:
                    high = weights[2 * corners + corner]
                    for i in range(count):
                        high[i] = middle[i] * right[i]
                        middle[i] -= high[i]
                        low[i] -= middle[i]
                    shifts[2 * corners + corner] = shifts[corner] + 2
            corners *= degree + 1
        started = True
        cells = 1 << level[axis]
        length = degree * cells + 1
        for corner in range(corners):
            shifts[corner] *= length
        along = points[axis, start : start + count]
        for i in range(count):
            place = along[i] * cells
            cell = max(min(np.int32(place), np.int32(cells - 1)), np.int32(0))
            right[i] = place - cell
            first[i] = first[i] * length + degree * cell
    return corners


@kernel
def _transfer(
    points: Floats, levels: Ints, offsets: Ints, degree: int, nodal: Floats, at_points: Floats
) -> None:
    """Degree 0 adds the grids' values to `at_points`; 1 bins it as loads; 2 as stencils."""
    order = max(degree, 1)
    widest = (order + 1) ** (np.count_nonzero(levels, axis=1).max() - 1)
    weights, shifts = np.empty((widest, _BLOCK)), np.empty(widest, np.int64)
    first, right = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK)
    one, two = np.uint32(1), np.uint32(2)
    for grid in range(len(levels)):
        for start in range(0, points.shape[1], _BLOCK):
            block = at_points[start : start + _BLOCK]
            count = len(block)
            for i in range(count):
                weights[0, i] = block[i] if degree else 1.0
            corners = _corners(
                points, start, count, levels[grid], order, weights, shifts, first, right
            )
            for corner in range(corners):
                nodes, weight = nodal[offsets[grid] + shifts[corner] :], weights[corner]
                if degree == 0:
                    for i in range(count):
                        low = nodes[first[i]]
                        block[i] += weight[i] * (low + right[i] * (nodes[first[i] + one] - low))
                elif degree == 1:
                    for i in range(count):
                        node, high = first[i], weight[i] * right[i]
                        low = weight[i] - high
                        nodes[node] += low
                        nodes[node + one] += high
                else:
                    for i in range(count):
                        node, high = first[i], right[i]
                        low, mass = 1 - high, weight[i]
                        nodes[node] += mass * low * low
                        nodes[node + one] += mass * low * high
                        nodes[node + two] += mass * high * high


class Grids:
    """Several grids, whose nodal arrays lie end to end in one flat vector."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels = list(levels)
        self._table = np.array(self.levels, np.int64)
        self.offsets = np.cumsum([0, *map(node_count, self.levels)])
        self.size = int(self.offsets[-1])

    @classmethod
    def of_table(cls, levels: Ints) -> "Grids":
        """From a row of levels for each grid, as files hold them."""
        return cls([tuple(level) for level in levels.tolist()])

    def split(self, flat: Floats) -> list[Floats]:
        return [flat[a:b] for a, b in zip(self.offsets, self.offsets[1:], strict=False)]

    def parts(self, flat: Floats) -> list[tuple[Level, Floats]]:
        return list(zip(self.levels, self.split(flat), strict=True))

    def evaluate(self, values: Floats, points: Floats) -> Floats:
        """The sum of the grids' functions at the points."""
        out = np.zeros(points.shape[1])
        _transfer(np.ascontiguousarray(points), self._table, self.offsets, 0, values, out)
        return out

    def bin(self, points: Floats, weights: Floats, into: Floats | None = None) -> Floats:
        """Σ weight · φ(point) for every hat φ of every grid."""
        loads = np.zeros(self.size) if into is None else into
        _transfer(np.ascontiguousarray(points), self._table, self.offsets, 1, loads, weights)
        return loads

    def load_on(self, loads: Floats, level: Level) -> Floats:
        """The load of any grid that one of these covers."""
        host = self._host(level)
        load = loads[self.offsets[host] : self.offsets[host + 1]]
        return restrict(load, self.levels[host], level)

    def collect(self, parts: Sequence[tuple[Level, Floats]]) -> Floats:
        """A sum of functions on covered grids, as values on these."""
        values = np.zeros(self.size)
        views = self.split(values)
        for level, part in parts:
            host = self._host(level)
            views[host] += prolong(part, level, self.levels[host])
        return values

    def merged(self) -> "Grids":
        """One grid that covers all of these, if it is cheaper to visit; otherwise these."""
        whole = bounding(self.levels)
        corners = sum(2 ** len(active_axes(level)) for level in self.levels)
        cheaper = node_count(whole) <= _CACHED_NODES and 2 ** len(active_axes(whole)) < corners
        return Grids([whole]) if cheaper else self

    def _host(self, level: Level) -> int:
        return next(k for k, host in enumerate(self.levels) if covers(host, level))


def bin_stencil(level: Level, points: Floats, weights: Floats) -> Floats:
    """Σ weight · φ_i(point) φ_j(point), as a stencil."""
    stencil = np.zeros(node_count(tuple(entry and entry + 1 for entry in level)))
    _transfer(points, np.array([level], np.int64), np.zeros(1, np.int64), 2, stencil, weights)
    return stencil

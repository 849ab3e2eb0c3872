"""Grids at scattered points: evaluating their sum, and its transpose, binning.

Points are columns of a (dimension, count) array in the unit cube.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import inner_kernel, kernel
from mpimap.grids.basis import Basis, Pieces
from mpimap.grids.levels import Level, active_axes, bounding, covers

_BLOCK = 256
_CACHED_COEFFICIENTS = 300_000  # a larger grid misses the cache at every point
_NO_GROUPS = np.empty(0, np.int64)


@inner_kernel
def _locate(
    along: Floats, cells: int, stride: int, length: int, pieces: Floats, first: Ints, local: Floats
) -> None:
    """Take one more axis into each point's `first` place, and put its pieces' values in `local`."""
    offsets = local[len(pieces)]
    for i in range(len(along)):
        place = along[i] * cells
        cell = max(min(np.int32(place), np.int32(cells - 1)), np.int32(0))
        offsets[i] = place - cell
        first[i] = first[i] * length + stride * cell
    for k in range(len(pieces)):
        values, top, following = local[k], pieces[k, 0], pieces[k, 1]
        for i in range(len(along)):
            values[i] = top * offsets[i] + following
        for coefficient in pieces[k, 2:]:
            for i in range(len(along)):
                values[i] = values[i] * offsets[i] + coefficient


@inner_kernel
def _expand(corners: int, places: Ints, local: Floats, weights: Floats, shifts: Ints) -> None:
    """Multiply the first `corners` rows of weights by each of an axis's pieces."""
    for k in range(len(places) - 1, -1, -1):
        for corner in range(corners):
            old, new, values = weights[corner], weights[k * corners + corner], local[k]
            if k:
                for i in range(_BLOCK):
                    new[i] = old[i] * values[i]
            else:
                for i in range(_BLOCK):
                    old[i] *= values[i]
            shifts[k * corners + corner] = shifts[corner] + places[k]


@kernel
def _transfer(
    points: Floats,
    levels: Ints,
    offsets: Ints,
    pieces: Floats,
    places: Ints,
    stride: int,
    binning: bool,
    groups: Ints,
    on_grids: Floats,
    at_points: Floats,
) -> None:
    """Add the grids' values to `at_points`, or bin it onto them: a point's group picks the row."""
    widest = len(places) ** (np.count_nonzero(levels, axis=1).max() - 1)
    weights, shifts = np.zeros((widest, _BLOCK)), np.empty(widest, np.int64)
    first, local = np.empty(_BLOCK, np.uint32), np.zeros((len(places) + 1, _BLOCK))
    flat, one = on_grids.ravel(), np.uint32(1)
    for grid in range(len(levels)):
        axes = np.flatnonzero(levels[grid])
        for start in range(0, points.shape[1], _BLOCK):
            block = at_points[start : start + _BLOCK]
            count, corners = len(block), 1
            for i in range(count):
                weights[0, i] = block[i] if binning else 1.0
            first[:], shifts[0] = 0, 0
            for axis in axes:
                cells = 1 << levels[grid, axis]
                length = stride * (cells - 1) + places[-1] + 1
                for corner in range(corners):
                    shifts[corner] *= length
                along = points[axis, start : start + count]
                _locate(along, cells, stride, length, pieces, first, local)
                if axis != axes[-1]:
                    _expand(corners, places, local, weights, shifts)
                    corners *= len(places)
            if len(groups):
                for i in range(count):
                    first[i] += groups[start + i] * on_grids.shape[1]
            for corner in range(corners):
                weight, k = weights[corner], 0
                while k < len(places):
                    own = flat[offsets[grid] + shifts[corner] + places[k] :]
                    left, right = local[k], local[k + 1]
                    # Memory access bounds this loop, so two adjacent pieces share one pass.
                    paired = k + 1 < len(places) and places[k + 1] == places[k] + 1
                    if binning and paired:
                        for i in range(count):
                            place, a, b = first[i], weight[i] * left[i], weight[i] * right[i]
                            own[place] += a
                            own[place + one] += b
                    elif binning:
                        for i in range(count):
                            own[first[i]] += weight[i] * left[i]
                    else:
                        for i in range(count):
                            a, b = own[first[i]], own[first[i] + one]
                            block[i] += weight[i] * (left[i] * a + right[i] * b)
                    k += 1 + paired


def _kernel_form(pieces: Pieces) -> tuple[Floats, Ints, int]:
    return pieces.coefficients, pieces.places, pieces.stride


@dataclass(frozen=True, eq=False)
class Grids:
    """Several grids, whose coefficients lie end to end in one flat vector."""

    levels: list[Level]
    basis: Basis

    @cached_property
    def table(self) -> Ints:
        return np.array(self.levels, np.int64)

    @cached_property
    def offsets(self) -> Ints:
        return np.cumsum([0, *map(self.basis.count, self.levels)])

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    def split(self, flat: Floats) -> list[Floats]:
        return [flat[..., a:b] for a, b in zip(self.offsets, self.offsets[1:], strict=False)]

    def parts(self, flat: Floats) -> list[tuple[Level, Floats]]:
        return list(zip(self.levels, self.split(flat), strict=True))

    def _transfer(self, points: Floats, *rest: bool | Floats) -> None:
        pieces = _kernel_form(self.basis.functions)
        _transfer(np.ascontiguousarray(points), self.table, self.offsets, *pieces, *rest)

    def evaluate(self, values: Floats, points: Floats) -> Floats:
        """The sum of the grids' functions at the points."""
        out = np.zeros(points.shape[1])
        self._transfer(points, False, _NO_GROUPS, np.ascontiguousarray(values)[None], out)
        return out

    def bin(
        self, points: Floats, weights: Floats, into: Floats | None = None, groups: Ints = _NO_GROUPS
    ) -> Floats:
        """Σ weight · φ(point) for every function φ of every grid.

        If each point has a group, `into` has a row for each group.
        """
        loads = np.zeros(self.size) if into is None else into
        self._transfer(points, True, groups, np.atleast_2d(loads), weights)
        return loads

    def load_on(self, loads: Floats, level: Level) -> Floats:
        """The load of any grid that one of these covers."""
        host = self._host(level)
        return self.basis.restrict(self.split(loads)[host], self.levels[host], level)

    def collect(self, parts: Sequence[tuple[Level, Floats]]) -> Floats:
        """A sum of functions on covered grids, as coefficients on these."""
        values = np.zeros(self.size)
        views = self.split(values)
        for level, part in parts:
            host = self._host(level)
            views[host] += self.basis.prolong(part, level, self.levels[host])
        return values

    def merged(self) -> "Grids":
        """Fewer grids that cover these, and are cheaper to visit; these, if there are none."""
        whole = bounding(self.levels)
        *each, once = (
            (self.basis.degree + 1) ** len(active_axes(k)) for k in (*self.levels, whole)
        )
        if self.basis.count(whole) <= _CACHED_COEFFICIENTS and once < sum(each):
            return Grids([whole], self.basis)
        by_axes: dict[tuple[int, ...], list[Level]] = {}
        for level in self.levels:
            by_axes.setdefault(tuple(active_axes(level)), []).append(level)
        covering = [k for alike in by_axes.values() for k in _cached_cover(alike, self.basis)]
        return Grids(covering, self.basis) if len(covering) < len(self.levels) else self

    def _host(self, level: Level) -> int:
        if level in self.levels:
            return self.levels.index(level)
        return next(k for k, host in enumerate(self.levels) if covers(host, level))


def _cached_cover(levels: list[Level], basis: Basis) -> Iterator[Level]:
    """Grids that fit in the cache. Each keeps taking in the level that enlarges it least."""
    left = np.array(levels)
    while len(left):
        host = left[0]
        while len(left := left[(left > host).any(1)]):
            joined = np.maximum(left, host)
            counts = np.prod(2.0**joined + basis.degree, axis=1, where=joined > 0)
            if counts.min() > _CACHED_COEFFICIENTS:
                break
            host = joined[counts.argmin()]
        yield tuple(host.tolist())


def bin_stencil(basis: Basis, level: Level, points: Floats, weights: Floats) -> Floats:
    """Σ weight · φ_i(point) φ_j(point), as a stencil."""
    stencil = np.zeros((1, math.prod(map(basis.products.length, level))))
    grid = np.array([level], np.int64), np.zeros(1, np.int64)
    _transfer(points, *grid, *_kernel_form(basis.products), True, _NO_GROUPS, stencil, weights)
    return stencil[0]

"""The laws of one column along many lines, as tables that are inverted exactly.

Along a line, the density is the base's times e^tilt. The base's distribution function is known, so
no mass is stepped over. Within a cell of the table, the tilt is taken as linear in that function.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, exprel, logit

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import kernel
from mpimap.measures.codings import Levels
from mpimap.measures.measure import Lines

Tilt = Callable[[Floats, Ints], Floats]  # takes what `Lines` takes

_TAIL_NODES = np.array([0, 1e-5, 3e-3, 0.1])  # in cells from an end
_LAST_PLACE = 1e-15
_MOST_PASSES = 8
_CROWDED = 5  # times a cell's even share of the mass
_FLOOR = 1e-13  # of mass that is spread evenly, so that the distribution function always rises
_NOISE = 1e-10  # smaller masses are mostly rounding error, which must not move the nodes
_DEEPEST = 300.0
_PLAIN_STEPS, _MOST_STEPS = 8, 200


@kernel
def _cells(edges: Floats, values: Floats) -> Ints:
    cells = np.empty(values.shape, np.int64)
    for line in range(len(edges)):
        for k, value in enumerate(values[line]):
            cells[line, k] = np.searchsorted(edges[line, 1:-1], value, side="right")
    return cells


@kernel
def _evened(edges: Floats, needs: Floats, count: int) -> Floats:
    """For each line, inner edges that give `count` cells the same need."""
    result, last = np.zeros((len(edges), count + 1)), needs.shape[1] - 1
    for line in range(len(edges)):
        step, cell, passed = needs[line].sum() / count, 0, 0.0
        for k in range(1, count):
            while cell < last and passed + needs[line, cell] < k * step:
                passed += needs[line, cell]
                cell += 1
            low, share = edges[line, cell], (k * step - passed) / needs[line, cell]
            result[line, k] = low + share * (edges[line, cell + 1] - low)
    return result


def _stretched(unit: Floats) -> Floats:
    """A scale on which the tails have room."""
    return logit(unit.clip(_LAST_PLACE, 1 - _LAST_PLACE))


def _following(nodes: Floats, masses: Floats, cells: int) -> Floats:
    """New nodes. The cube root suits a rule of second order; the rest keeps cells' masses small."""
    edges = _stretched(nodes)
    needs = np.cbrt((masses + _NOISE) * np.diff(edges) ** 2)
    nodes = expit(_evened(edges, needs / needs.sum(1, keepdims=True) + 0.5 * masses, cells))
    nodes[:, 0], nodes[:, -1] = 0, 1
    return nodes


class Laws:
    def __init__(self, base: Lines, tilt: Tilt, count: int, first: int, cells: int) -> None:
        """A `first` table has even cells. The nodes then move to follow each line's mass."""
        self.column, self._base, lines = base.column, base, np.arange(count)
        tail = _TAIL_NODES / first
        even = np.tile(np.r_[tail, np.arange(1, first) / first, 1 - tail[::-1]], (count, 1))
        nodes = _following(even, self._tabulated(even, lines, tilt)[2], cells)
        heights, rises, masses = self._tabulated(nodes, lines, tilt)
        for _ in range(_MOST_PASSES):
            if not len(lines := lines[masses[lines].max(1) > _CROWDED / cells]):
                break
            nodes[lines] = _following(nodes[lines], masses[lines], cells)
            heights[lines], rises[lines], masses[lines] = self._tabulated(nodes[lines], lines, tilt)
        self._nodes, self._heights, self._rises, self._masses = nodes, heights, rises, masses
        self._shares = np.c_[np.zeros(count), np.cumsum(masses, 1)]
        self._shares /= self._shares[:, -1:]

    def _below(self, unit: Floats, lines: Ints) -> Floats:
        return self._base(unit, lines) + _FLOOR * unit

    def _tabulated(self, nodes: Floats, lines: Ints, tilt: Tilt) -> tuple[Floats, Floats, Floats]:
        """The base's function at the nodes, and each cell's rise of the tilt and its mass."""
        heights, logs = self._below(nodes, lines), tilt(nodes, lines)
        logs = np.maximum(logs - logs.max(1, keepdims=True), -_DEEPEST)
        rises = np.diff(logs)
        masses = np.maximum(np.diff(heights), 1e-30) * np.exp(logs[:, :-1]) * exprel(rises)
        return heights, rises, masses / masses.sum(1, keepdims=True)

    def _ends(self, table: Floats, cells: Ints) -> tuple[Floats, Floats]:
        return np.take_along_axis(table, cells, 1), np.take_along_axis(table, cells + 1, 1)

    def cdf(self, values: Floats) -> Floats:
        """`values` has a row for each line. An angle's mass is counted from its lower bound."""
        unit = self.column.to_unit(values.ravel())[0].clip(0, 1).reshape(values.shape)
        cells = _cells(self._nodes, unit)
        (low, high), (start, stop) = (self._ends(t, cells) for t in (self._heights, self._shares))
        heights = self._below(unit, np.arange(len(unit)))
        part = ((heights - low) / np.maximum(high - low, 1e-300)).clip(0, 1)
        rises = np.take_along_axis(self._rises, cells, 1)
        shares = start + (stop - start) * part * exprel(rises * part) / exprel(rises)
        return np.where(unit < 1, shares.clip(0, 1), 1)

    def quantile(self, shares: Floats, tolerance: float = 1e-15) -> Floats:
        """The inverse of `cdf`, to this tolerance in the base's distribution function."""
        cells = _cells(self._shares, np.ascontiguousarray(shares))
        (low, high), (start, stop) = (self._ends(t, cells) for t in (self._heights, self._shares))
        rises = np.take_along_axis(self._rises, cells, 1)
        rises[np.abs(rises) < 1e-100] = 1e-100
        part = ((shares - start) / np.maximum(stop - start, 1e-300)).clip(0, 1)
        with np.errstate(divide="ignore"):
            part = (np.log1p(part * np.expm1(rises)) / rises).clip(0, 1)
        wanted = low + part * (high - low)
        lines = np.arange(len(shares)).repeat(shares.shape[1])
        brackets = (*self._ends(self._nodes, cells), low - wanted, high - wanted)
        # A small cell asks for more, so that the tails keep their digits.
        allowed = np.minimum(tolerance, 1e3 * tolerance * (high - low)) + 2e-16 * np.abs(wanted)
        unit = self._solve(lines, *(a.flatten() for a in (wanted, allowed, *brackets)))
        return self.column.from_unit(unit).reshape(shares.shape)

    def _solve(
        self,
        lines: Ints,
        wanted: Floats,
        allowed: Floats,
        far: Floats,
        near: Floats,
        far_miss: Floats,
        miss: Floats,
    ) -> Floats:
        """Where the base's function has the wanted values, by Anderson and Björck's method."""
        own = np.flatnonzero(miss > 0)
        for step in range(_MOST_STEPS):
            if not len(own):
                break
            a, b, at_a, at_b = far[own], near[own], far_miss[own], miss[own]
            # Secants crawl where the function is nearly flat, as between two clusters.
            halving = step >= _PLAIN_STEPS and step % 2
            trial = a + (b - a) * (0.5 if halving else at_a / (at_a - at_b))
            found = self._below(trial[:, None], lines[own])[:, 0] - wanted[own]
            crossed, shrink = (found < 0) != (at_b < 0), 1 - found / at_b
            far[own] = np.where(crossed, b, a)
            far_miss[own] = np.where(crossed, at_b, at_a * np.where(shrink > 0, shrink, 0.5))
            near[own], miss[own] = trial, found
            own = own[(np.abs(found) > allowed[own]) & (np.abs(trial - far[own]) > 4e-16 * trial)]
        return near

    def lumps(self) -> tuple[Floats, Floats]:
        """Values as they would be recorded, and masses that stand for the law: (lines, lumps)."""
        if isinstance(coding := self.column.coding, Levels):
            values, edges = (np.tile(own, (len(self._nodes), 1)) for own in coding.runs())
            return values, np.diff(self.cdf(edges))
        edges = _stretched(self._nodes)
        widths = np.maximum(np.diff(edges), 1e-12)
        logs = np.log(self._masses / widths)
        # At the inner edges. A narrow cell tells more of the density there than a wide one.
        inner = logs[:, :-1] + np.diff(logs) * widths[:, :-1] / (widths[:, :-1] + widths[:, 1:])
        # An end cell may be vast. Its density falls as fast as it must to hold the cell's mass.
        falls = np.expm1(inner[:, [0, -1]] - logs[:, [0, -1]])
        rises = np.c_[falls[:, 0], np.diff(inner), -falls[:, 1]].clip(-1e9, 1e9)
        # Nearly the mean of e^(rise · t) on (−½, ½), whether the rise is small or large.
        shifts = rises * (3 + np.abs(rises)) / (36 + 10 * np.abs(rises) + 2 * rises**2)
        centres = edges[:, :-1] + widths * (0.5 + shifts)
        values = self.column.decode(self.column.from_unit(expit(centres).ravel()))
        return values.reshape(centres.shape), self._masses

    def mean(self) -> Floats:
        """Of an angle, the circular mean."""
        return self.column.kind.mean(*self.lumps())

"""Quadrature against the uniform measure on the cells of one grid of hats, adapted to each u.

So Newton's method has no fixed rule whose error it could steer into. The density's masses are
kept as the stencil of S_ij = ∫ f φ_i φ_j.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, reduce

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats, Ints
from mpimap.errors import SteepnessError
from mpimap.grids.basis import HATS, Basis
from mpimap.grids.levels import Level, active_axes
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import Matrix, apply_axes, dense_if_small
from mpimap.quadrature.cell_kernels import add_cells, multiply_lines, rough_masses
from mpimap.quadrature.cell_points import gauss_table
from mpimap.quadrature.rule import Parts, Ranks

MOST_AXES = 6
_MOST_LINES = 2**22
_MOST_CELL_WORK = 3e8
CELL_INTEGRALS_ERROR = 1e-4  # relative, in the sum of what `cell_integrals` returns


def cell_work(level: Level) -> int:
    """About the lines along which a cell rule on this grid integrates, at most."""
    return 2 ** sum(level) * 6 ** (len(HATS.shape(level)) - 1)


def cell_rule_fits(level: Level, memory: float) -> bool:
    """Whether one rank could hold the rule. More ranks must not change which rule a fit gets."""
    shape = HATS.shape(level)
    # Three stencils, and about 25 arrays over the nodes or cells.
    gigabytes = (24 * math.prod(2 * nodes - 1 for nodes in shape) + 200 * math.prod(shape)) / 1e9
    return gigabytes <= memory and cell_work(level) <= _MOST_CELL_WORK and len(shape) <= MOST_AXES


def _offsets(ranges: list[range], strides: list[int]) -> Ints:
    steps = (
        np.array(along, np.int64) * stride for along, stride in zip(ranges, strides, strict=True)
    )
    return reduce(lambda a, b: np.add.outer(a, b).ravel(), steps)


def _turned_offsets(count: int, strides: list[int]) -> Ints:
    """Offsets within a cell: a row for each choice of the axis that varies fastest."""
    turned = ([*strides[:a], *strides[a + 1 :], strides[a]] for a in range(len(strides)))
    return np.array([_offsets([range(count)] * len(strides), order) for order in turned])


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@lru_cache(maxsize=2)
def _layout(shape: tuple[int, ...]) -> tuple[Ints, Ints, Ints, Ints]:
    """Where each cell starts among nodes and in the stencil, and the offsets from there."""
    cells = [range(nodes - 1) for nodes in shape]
    nodal, paired = _strides(shape), _strides([2 * nodes - 1 for nodes in shape])
    starts = _offsets(cells, nodal), 2 * _offsets(cells, paired)
    return *starts, _turned_offsets(2, nodal), _turned_offsets(3, paired)


def cell_integrals(u: Floats, shape: tuple[int, ...], cells: Ints) -> Floats:
    """∫ e^u over some cells of a grid of this shape, where a cell has volume 1 and u is ≤ 0."""
    firsts = np.ravel_multi_index(np.unravel_index(cells, [n - 1 for n in shape]), shape)
    corners = _turned_offsets(2, _strides(shape))
    kept, tops, rough = rough_masses(u, firsts, corners[-1], u.max())
    masses = rough * np.exp(tops)
    digits = np.maximum(np.log(np.sqrt(masses / masses.sum()) / CELL_INTEGRALS_ERROR), 2)
    # In a cell's stencil, a product of two different hats stands for two entries, on each axis.
    # So the entries are added up by their number k of such axes, and then count 2^k times.
    mixed = reduce(np.add.outer, [np.array([0, 1, 0])] * len(shape)).ravel()
    sums, entries = np.zeros((len(cells), len(shape) + 1)), np.tile(mixed, (len(shape), 1))
    own = firsts[kept], kept * sums.shape[1], tops, np.exp(tops), digits, rough
    if not add_cells(u, *own, corners, entries, gauss_table(), _MOST_LINES, sums.ravel()):
        raise SteepnessError("the density is too steep for its grid; try a larger alpha")
    return sums @ 2.0 ** np.arange(sums.shape[1])


@lru_cache(maxsize=32)
def _neighbours(shape: tuple[int, ...]) -> tuple[Ints, Ints, Ints]:
    """The row, the column and the place in the stencil of each entry of a grid's matrix."""
    rows = columns = places = np.zeros(1, np.int32)
    for nodes in shape:
        entry = np.arange(1, 3 * nodes - 1, dtype=np.int32)
        row = entry // 3
        column = row + entry % 3 - 1
        rows = np.add.outer(rows * nodes, row).ravel()
        columns = np.add.outer(columns * nodes, column).ravel()
        places = np.add.outer(places * (2 * nodes - 1), row + column).ravel()
    return rows, columns, places


def _multiplier(shape: tuple[int, ...], stencil: Floats) -> Callable[[Floats], Floats]:
    """Multiplication by a stencil's matrix. It skips the lines where a density has no mass."""
    lines = stencil.reshape(-1, 2 * shape[-1] - 1)
    rows, columns, places = _neighbours(shape[:-1])
    live = lines.any(1)[places]
    entries = rows[live], columns[live], places[live]

    def multiply(values: Floats) -> Floats:
        out = np.zeros(len(values))
        multiply_lines(*entries, lines, values.reshape(-1, shape[-1]), out.reshape(-1, shape[-1]))
        return out

    return multiply


@cache
def _row_sums(nodes: int) -> Matrix:
    """From a stencil on one axis to its matrix's row sums."""
    rows, _, places = _neighbours((nodes,))
    return dense_if_small(sparse.csr_array((np.ones(len(rows)), (rows, places))))


@cache
def _coarsening(fine: int, coarse: int) -> Matrix:
    """From a stencil on one axis to that of a coarser level."""
    if not coarse:
        return np.resize([1.0, 2.0], (1, 2 ** (fine + 1) + 1))
    ratio, entry = 2 ** (fine - coarse), np.arange(2 ** (fine + 1) + 1)
    cell = np.minimum(entry // (2 * ratio), 2**coarse - 1)
    # The entry belongs to the fine hats at s and t. An odd one has two, and counts twice.
    s, t = ((entry + odd) // 2 / ratio - cell for odd in (0, 1))
    parts = np.array([(1 - s) * (1 - t), (s + t) / 2 - s * t, s * t]) * (1 + entry % 2)
    rows = 2 * cell + np.arange(3)[:, None]
    return dense_if_small(sparse.csr_array((parts.ravel(), (rows.ravel(), np.tile(entry, 3)))))


@dataclass(frozen=True)
class CellRule:
    """Ranks share it by slabs of the first active axis.

    A cell of mass m may err by √(slack · m), which moves Newton's decrement by about `slack`.
    """

    level: Level
    slack: float = 1e-11
    negligible: float = 1e-11  # a cell with less mass is skipped
    rank: int = 0
    size: int = 1

    @classmethod
    def under(cls, strength: float, level: Level) -> "CellRule":
        """For a prior: a skipped cell's mass must be small beside the prior's gradient there."""
        return cls(level, negligible=min(max(strength / 100, 1e-18), cls.negligible))

    @property
    def noise(self) -> float:
        return math.sqrt(self.slack) / 3

    def share(self, rank: int, size: int) -> "CellRule":
        return replace(self, rank=rank, size=size)

    def loosened(self, decrement: float) -> "CellRule":
        """The slack stays below the next decrement, which is expected near this one's 1.5th power.

        On up to three axes a cell has so few points that fewer would save nothing.
        """
        slack = min(max(decrement, 0), 1e-2) ** 1.5 / 100
        return replace(self, slack=slack) if slack > self.slack and len(self._shape) > 3 else self

    def finer_log_integral(self, exponent: Floats, ranks: Ranks) -> float:
        finer = replace(self, slack=min(self.slack / 100, 1e-16), negligible=self.negligible * 1e-3)
        return finer.weigh(exponent, ranks)[1]

    @cached_property
    def rows(self) -> slice:
        cells = HATS.shape(self.level)[0] - 1
        return slice(cells * self.rank // self.size, cells * (self.rank + 1) // self.size + 1)

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return (self.rows.stop - self.rows.start, *HATS.shape(self.level)[1:])

    def carriers(self, grids: Grids) -> Grids:
        return Grids([self.level], HATS)

    def evaluate(self, carriers: Grids, values: Floats) -> Floats:
        return values

    def weigh(self, exponent: Floats, ranks: Ranks) -> tuple[Floats, float]:
        firsts, places, corners, entries = _layout(self._shape)
        stencil = np.zeros(math.prod(2 * nodes - 1 for nodes in self._shape))
        peak = float(ranks.max(np.array([exponent.max()]))[0])
        cells, tops, rough = rough_masses(exponent, firsts, corners[-1], peak)
        scales = np.exp(tops - peak)
        rough_total = ranks.sum(np.array([rough @ scales]))[0]
        scales /= rough_total
        kept = np.flatnonzero(rough * scales > self.negligible)
        cells, tops, scales, rough = cells[kept], tops[kept], scales[kept], rough[kept]
        digits = np.maximum(np.log(rough * scales / self.slack) / 2, 1)
        own = firsts[cells], places[cells], tops, scales, digits, rough
        done = add_cells(exponent, *own, corners, entries, gauss_table(), _MOST_LINES, stencil)
        total = ranks.sum(
            np.array([self._on([0] * len(self._shape), stencil)[0] if done else np.nan])
        )[0]
        if not total > 0:
            return stencil, math.inf
        stencil *= 1 / total
        return stencil, peak + math.log(total * rough_total) - sum(self.level) * math.log(2)

    def moments(self, carriers: Grids, masses: Floats) -> Floats:
        return apply_axes([_row_sums(nodes) for nodes in self._shape], masses)

    def second_moments(self, carriers: Grids, masses: Floats) -> Callable[[Floats], Floats]:
        return _multiplier(self._shape, masses)

    def products(self, basis: Basis, parts: Parts, ranks: Ranks) -> None:
        return None

    def stencil(self, basis: Basis, level: Level, masses: Floats, ranks: Ranks) -> Floats:
        if level == self.level and self.size == 1:
            return masses
        return ranks.sum(self._on([level[axis] for axis in active_axes(self.level)], masses))

    def _on(self, entries: list[int], stencil: Floats) -> Floats:
        first, *rest = map(_coarsening, filter(None, self.level), entries)
        if self.size > 1:
            first = first[:, 2 * self.rows.start : 2 * self.rows.stop - 1]
        return apply_axes([first, *rest], stencil)

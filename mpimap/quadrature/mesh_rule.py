"""Quadrature on a tensor product of points, by sum factorisation and variable elimination.

Against a product measure it is exact in any number of columns, if the grids join them thinly. Any
other measure is one more table, over all its columns.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.basis import Basis, Pieces
from mpimap.grids.gauss import gauss_points
from mpimap.grids.levels import Level, active_axes, bounding
from mpimap.grids.scattered import Grids
from mpimap.grids.sparse_basis import EVERY_NODE
from mpimap.grids.tensor import RowMatrix, gathered, spread_out
from mpimap.quadrature.elimination import Beliefs, Table, buckets, table_entries
from mpimap.quadrature.rule import Parts, Products, Ranks

ORDER = 4  # Gauss points to a cell and axis
_FEWEST_CELLS = 3  # as a level: a smooth e^u can be narrow beside a coarse cell

Lines = Mapping[int, Floats]  # the points of each axis


def finer_order(order: int) -> int:
    return order + 1 + order // 4


def gauss_mesh(level: Level, order: int) -> tuple[dict[int, Floats], list[Table]]:
    """Gauss points in the cells of a grid's active axes, and the logs of their weights."""
    edges = {
        axis: np.linspace(0, 1, 2 ** max(level[axis], _FEWEST_CELLS) + 1)
        for axis in active_axes(level)
    }
    rules = {axis: gauss_points(own, order) for axis, own in edges.items()}
    weights: list[Table] = [((axis,), np.log(rule[1])) for axis, rule in rules.items()]
    return {axis: rule[0] for axis, rule in rules.items()}, weights


def mesh_entries(levels: Sequence[Level], order: int = ORDER) -> int:
    """The size of all tables together, when these grids are integrated on their Gauss mesh."""
    sizes = {k: order << max(entry, _FEWEST_CELLS) for k, entry in enumerate(bounding(levels))}
    return table_entries(buckets((tuple(active_axes(level)) for level in levels), sizes), sizes)


class Tabulation:
    """Takes functions on grids to tables on a mesh, and masses on it to integrals."""

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self._matrices: dict[tuple[Pieces, int, int], RowMatrix] = {}

    def matrices(self, pieces: Pieces, level: Level) -> list[RowMatrix]:
        keys = [(pieces, axis, level[axis]) for axis in active_axes(level)]
        for key in keys:
            if key not in self._matrices:
                self._matrices[key] = pieces.at(key[2], self.lines[key[1]])
        return [self._matrices[key] for key in keys]

    def tables(self, grids: Grids, values: Floats) -> list[Table]:
        return [
            (
                tuple(active_axes(level)),
                spread_out(self.matrices(grids.basis.functions, level), part),
            )
            for level, part in grids.parts(values)
        ]


class MeshRule:
    """For functions on `grids`. Every rank eliminates; the grids' integrals are dealt out."""

    rows = EVERY_NODE
    noise = 0.0

    def __init__(
        self,
        grids: Grids,
        lines: Lines,
        log_weights: Iterable[Table],
        finer: Callable[[], "MeshRule"] | None = None,
    ) -> None:
        self._grids, self._tabulation = grids, Tabulation(lines)
        self._log_weights, self._make_finer = list(log_weights), finer
        scopes = [tuple(active_axes(level)) for level in grids.levels]
        scopes += [scope for scope, _ in self._log_weights]
        self._order = buckets(scopes, {axis: len(line) for axis, line in lines.items()})
        self._rank, self._size = 0, 1

    @classmethod
    def uniform(cls, grids: Grids, order: int = ORDER) -> "MeshRule":
        mesh = gauss_mesh(bounding(grids.levels), order)
        return cls(grids, *mesh, lambda: cls.uniform(grids, finer_order(order)))

    def share(self, rank: int, size: int) -> "MeshRule":
        own = copy(self)
        own._rank, own._size = rank, size
        return own

    def loosened(self, decrement: float) -> "MeshRule":
        return self

    def carriers(self, grids: Grids) -> Grids:
        return self._grids

    def evaluate(self, carriers: Grids, values: Floats) -> Floats:
        return values

    def weigh(self, exponent: Floats, ranks: Ranks) -> tuple[Beliefs, float]:
        tables = self._tabulation.tables(self._grids, exponent)
        beliefs = Beliefs(self._order, self._log_weights + tables)
        return beliefs, beliefs.log_total

    @cached_property
    def _finer(self) -> "MeshRule | None":
        return self._make_finer() if self._make_finer else None

    def finer_log_integral(self, exponent: Floats, ranks: Ranks) -> float | None:
        return self._finer.weigh(exponent, ranks)[1] if self._finer else None

    def _integrals(self, pieces: Pieces, level: Level, masses: Floats) -> Floats:
        return gathered(self._tabulation.matrices(pieces, level), masses)

    def _tested(self, beliefs: Beliefs, tables: list[Floats]) -> Floats:
        loads = np.zeros(self._grids.size)
        for level, load in self._grids.parts(loads)[self._rank :: self._size]:
            masses = beliefs.on(tuple(active_axes(level)), tables)
            load[:] = self._integrals(self._grids.basis.functions, level, masses)
        return loads

    def moments(self, carriers: Grids, masses: Beliefs) -> Floats:
        return self._tested(masses, masses.masses)

    def second_moments(self, carriers: Grids, masses: Beliefs) -> Callable[[Floats], Floats]:
        return lambda values: self._tested(
            masses, masses.weighted(self._tabulation.tables(self._grids, values))
        )

    def products(self, basis: Basis, parts: Parts, ranks: Ranks) -> Products | None:
        if len(self._grids.levels) == 1:
            return None
        grids = Grids([level for level, _ in parts], basis)
        values = np.hstack([part for _, part in parts])
        return lambda masses: masses.products(self._tabulation.tables(grids, values))

    def stencil(self, basis: Basis, level: Level, masses: Beliefs, ranks: Ranks) -> Floats:
        own = masses.on(tuple(active_axes(level)), masses.masses)
        return self._integrals(basis.products, level, own)

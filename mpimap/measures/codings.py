"""Columns whose values are not all points: whole numbers, categories and point masses.

Each such value owns a *cell*, which is an interval of a continuous *latent* column. A model is a
density of the latent columns, and a value's mass is the mass of its cell.
"""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mpimap.arrays import Flags, Floats
from mpimap.measures.kinds import Continuous, Interval
from mpimap.trees import ANY, Tree, array, number, require

Category = str | bool | int | float

_MOST_STRETCH = 1.1


@dataclass(frozen=True, eq=False)
class Levels:
    """A column in which every value has a cell. The cells are numbered in latent order.

    Cell k runs from the image of k − ½ to that of k + ½, under the broken line through
    (`knots`, `edges`). So a long run of rare counts needs only two knots.
    """

    knots: Floats
    edges: Floats  # the first and the last cell go on for ever
    log_unseen: float  # what a value without a cell scores
    bounds: Interval  # past which it scores −inf
    origin: float = 0.0  # cell k holds origin + k · step,
    step: float = 1.0
    table: Floats | None = None  # or else table[k]
    categories: tuple[Category, ...] | None = None  # the names of the table's values, when sorted

    @property
    def name(self) -> str:
        return "category" if self.categories else "integer" if self.table is None else "continuous"

    @property
    def latent_kind(self) -> Continuous:
        return Continuous()

    @property
    def atoms(self) -> tuple[float, ...]:
        return () if self.table is None or self.categories else tuple(self.table.tolist())

    @cached_property
    def _sorted(self) -> tuple[Floats, Floats]:
        assert self.table is not None
        return np.sort(self.table), np.argsort(self.table)

    def _edge(self, places: Floats) -> Floats:
        inner = np.interp(places, self.knots, self.edges)
        return np.select(
            [places <= self.knots[0], places >= self.knots[-1]], [-np.inf, np.inf], inner
        )

    def _count_below(self, values: Floats, inclusive: bool) -> Floats:
        """Of a column that has an order."""
        if self.table is not None:
            return np.searchsorted(self.table, values, "right" if inclusive else "left")
        places = (values - self.origin) / self.step
        return np.floor(places) + 1 if inclusive else np.ceil(places)

    def edge(self, values: Floats, above: bool) -> Floats:
        """Where the latent column passes each value, just `above` it or just below."""
        return self._edge(self._count_below(values, above) - 0.5)

    def cells(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Each value's lower and upper end, and what is to be added to its log mass.

        A value that the rows never showed tells nothing of the other columns.
        """
        if self.table is None:
            places = (values - self.origin) / self.step
            known = (
                (places == np.rint(places)) & (self.knots[0] < places) & (places < self.knots[-1])
            )
            # There is no end of such numbers, and together they must still score next to nothing.
            distances = np.abs(places - places.clip(*self.knots[[0, -1]]))
            logs = 2 * (self.log_unseen - np.log1p(distances))
            logs[values != np.rint(values)] = -np.inf
        else:
            found = np.searchsorted(self._sorted[0][:-1], values)
            places, known = self._sorted[1][found], self._sorted[0][found] == values
            logs = np.full(len(values), self.log_unseen)
        logs[(values < self.bounds[0]) | (values > self.bounds[1])] = -np.inf
        low, high = self._edge(places - 0.5), self._edge(places + 0.5)
        return (
            np.where(known, low, -np.inf),
            np.where(known, high, np.inf),
            np.where(known, 0, logs),
        )

    def decode(self, latent: Floats) -> Floats:
        places = np.rint(np.interp(latent, self.edges, self.knots))
        places = places.clip(self.knots[0] + 0.5, self.knots[-1] - 0.5)
        return (
            self.origin + self.step * places
            if self.table is None
            else self.table[places.astype(int)]
        )

    def runs(self) -> tuple[Floats, Floats]:
        """The mean value between each knot and the next, and the edges of those runs."""
        middles = self.origin + self.step * (self.knots[1:] + self.knots[:-1]) / 2
        return middles if self.table is None else self.table, self._edge(self.knots)

    def numbers(self) -> Floats:
        """Those that stand for the categories."""
        return self._sorted[0]

    def with_edges(self, moved: Floats) -> "Levels":
        """With other inner edges."""
        reach = np.diff(self.edges)[[0, -1]]
        return replace(self, edges=np.r_[moved[0] - reach[0], moved, moved[-1] + reach[1]])

    def tree(self) -> Tree:
        names = json.dumps(self.categories) if self.categories else None
        values = {
            "origin": self.origin,
            "step": self.step,
            "table": self.table,
            "categories": names,
        }
        return {"form": "levels", **_line_tree(self), **values, "log_unseen": self.log_unseen}

    @classmethod
    def of_tree(cls, tree: Tree) -> "Levels":
        knots, edges, bounds = _broken_line(tree)
        table = array(tree, "table", len(knots) - 1) if "table" in tree else None
        names = tuple(json.loads(tree["categories"])) if "categories" in tree else None
        numbered = np.array_equal(knots, np.arange(len(knots)) - 0.5)
        require(table is None or numbered, "a table of levels needs a knot for each")
        require(not names or (table is not None and len(names) == len(table)), "categories differ")
        lattice = number(tree, "origin"), number(tree, "step", above=0)
        return cls(knots, edges, number(tree, "log_unseen"), bounds, *lattice, table, names)


@dataclass(frozen=True, eq=False)
class Atoms:
    """A continuous column with point masses. The latent column is the broken line through
    (`knots`, `edges`), in which each point mass is a knot that occurs twice.

    Past its ends the line has slope 1, unless it ends in a point mass, whose cell goes on for ever.
    """

    knots: Floats
    edges: Floats
    bounds: Interval
    name = "continuous"
    categories = None

    @cached_property
    def _upright(self) -> Flags:
        return np.diff(self.knots) == 0

    @property
    def atoms(self) -> tuple[float, ...]:
        return tuple(self.knots[1:][self._upright].tolist())

    @property
    def latent_kind(self) -> Continuous:
        low, high = self.bounds
        return Continuous(
            self.edge(np.array(low), False).item(), self.edge(np.array(high), True).item()
        )

    def edge(self, values: Floats, above: bool) -> Floats:
        """Where the latent column passes each value, just `above` it or just below."""
        sign, within = 1 if above else -1, values.clip(*self.knots[[0, -1]])
        # Of two equal knots, `interp` takes the later.
        line = sign * np.interp(sign * within, sign * self.knots[::sign], sign * self.edges[::sign])
        under = self._upright[0] & (values < self.knots[0] if above else values <= self.knots[0])
        over = self._upright[-1] & (values >= self.knots[-1] if above else values > self.knots[-1])
        return np.select([under, over], [-np.inf, np.inf], line + (values - within))

    def cells(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """As `Levels.cells`. Any other value is a point, with the log slope for its density."""
        slopes = np.r_[1, np.diff(self.edges) / np.where(self._upright, 1, np.diff(self.knots)), 1]
        within = values.clip(*self.bounds)
        low, high = self.edge(within, False), self.edge(within, True)
        atom = np.isin(within, self.atoms)
        logs = np.where(atom, 0, np.log(slopes)[np.searchsorted(self.knots, within)])
        return low, np.where(atom, high, low), np.where(within == values, logs, -np.inf)

    def decode(self, latent: Floats) -> Floats:
        beyond = latent - latent.clip(*self.edges[[0, -1]])
        return (np.interp(latent, self.edges, self.knots) + beyond).clip(*self.bounds)

    def with_edges(self, moved: Floats) -> "Atoms":
        edges = np.r_[self.edges[0], moved, self.edges[-1]]
        for end, inner in ((0, 1), (-1, -2)):
            if self._upright[end]:
                edges[end] += edges[inner] - self.edges[inner]
        return replace(self, edges=edges) if (np.diff(edges) > 0).all() else self

    def stretched(self, latent: Floats, masses: Floats, excess: tuple[float, float]) -> "Atoms":
        """Scaled a little on each open side, until these lumps lie past the outermost point mass
        by the given mean `excess`. An inner cell swamps the latent moments, which the fit holds."""
        edges = self.edges.copy()
        for end, inner, sign in ((0, 1, -1), (-1, -2, 1)):
            if excess[end] and np.isinf(self.bounds[end]):
                found = np.maximum(sign * (self.decode(latent) - self.knots[inner]), 0) @ masses
                factor = np.clip(found / excess[end], 1 / _MOST_STRETCH, _MOST_STRETCH)
                edges[end] = edges[inner] + factor * (edges[end] - edges[inner])
        return replace(self, edges=edges)

    def tree(self) -> Tree:
        return {"form": "atoms", **_line_tree(self)}

    @classmethod
    def of_tree(cls, tree: Tree) -> "Atoms":
        return cls(*_broken_line(tree))


Coding = Levels | Atoms


@dataclass(frozen=True)
class Aims:
    """Where a coding's edges should lie in a fitted latent column."""

    shares: Floats  # of the mass, below each
    slack: float = 0.0  # by which a share may miss
    reach: float = np.inf  # how far an edge may move for it, unless it misses by twice that
    excess: tuple[float, float] = (0.0, 0.0)  # see `Atoms.stretched`


def _line_tree(coding: Coding) -> Tree:
    low, high = coding.bounds
    return {"knots": coding.knots, "edges": coding.edges, "low": low, "high": high}


def _broken_line(tree: Tree) -> tuple[Floats, Floats, Interval]:
    knots = array(tree, "knots", ANY)
    edges = array(tree, "edges", len(knots))
    rises = (np.diff(knots) >= 0).all() and (np.diff(edges) > 0).all()
    require(len(knots) > 2 and rises, "a column's cells are out of order")
    return knots, edges, (float(tree["low"]), float(tree["high"]))


def coding_of_tree(tree: Tree) -> Coding:
    forms: dict[str, Any] = {"levels": Levels, "atoms": Atoms}
    return forms[tree["form"]].of_tree(tree)


def cells_of(
    coding: Coding | None, latent: Continuous, values: Floats
) -> tuple[Floats, Floats, Floats]:
    """`Levels.cells` for any column. A point's ends are equal, and NaN owns the whole column."""
    empty = np.isnan(values)
    known = np.where(empty, 0, values)
    low, high, logs = coding.cells(known) if coding else (known, known, np.zeros(len(values)))
    return (
        np.where(empty, latent.low, low),
        np.where(empty, latent.high, high),
        np.where(empty, 0, logs),
    )

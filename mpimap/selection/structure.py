"""A thin graph of the columns that holds most of a pilot density's dependence.

It is a tree of greatest mutual information (Chow and Liu), in which neighbouring links are then
joined into triples where that pays. Gains are those of the pilot's marginals on held-out rows.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.measures.folds import floored
from mpimap.measures.measure import Measure

Axes = tuple[int, ...]

_SIGNIFICANCE = 3.0  # standard errors
_FEWEST_ROWS, _MOST_ROWS, _MOST_SCORES = 2**12, 2**14, 2**21


@dataclass(frozen=True)
class Structure:
    cliques: list[Axes]
    loss: float  # of the pilot's mean held-out log density, when it is cut down to the graph
    loss_error: float


def mean_and_error(values: Floats, weights: Floats, worth: float) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    return mean, float(np.sqrt(np.average((values - mean) ** 2, weights=weights) / worth))


class _Scores:
    def __init__(self, pilot: Measure, points: Floats, weights: Floats, worth: float) -> None:
        # Every pair is scored on every row, so many columns get fewer rows.
        own = slice(int(np.clip(_MOST_SCORES / len(points) ** 2, _FEWEST_ROWS, _MOST_ROWS)))
        self._pilot, self._points = pilot, points[:, own]
        self._weights = weights[own] / weights[own].sum()
        self._worth = worth * len(self._weights) / len(weights)
        self.logs: dict[Axes, Floats] = {(): np.zeros(len(self._weights))}

    def add(self, wanted: list[Axes], pool: Pool) -> None:
        def marginal(axes: Axes, _: Pool) -> Floats:
            logs = self._pilot.select(axes).logpdf(self._points[list(axes)])
            return floored(logs).astype(np.float32)

        wanted = [axes for axes in wanted if axes not in self.logs]
        self.logs |= zip(wanted, pool.map(marginal, wanted), strict=True)

    def change(self, first: Axes, second: Axes) -> Floats:
        """What each row gains if the two sets of columns become one."""
        union, common = (tuple(sorted(s)) for s in ({*first, *second}, {*first} & {*second}))
        return self.logs[union] - self.logs[first] - self.logs[second] + self.logs[common]

    def mean(self, changes: Floats) -> tuple[float, float]:
        return mean_and_error(changes, self._weights, self._worth)

    def gain(self, first: Axes, second: Axes) -> float:
        """Less its likely error."""
        mean, error = self.mean(self.change(first, second))
        return mean - _SIGNIFICANCE * error


def _forest(scores: _Scores, dimension: int) -> list[tuple[Axes, Axes]]:
    """By Kruskal's method."""
    links = list(combinations(((axis,) for axis in range(dimension)), 2))
    tree_of = np.arange(dimension)
    chosen: list[tuple[Axes, Axes]] = []
    for gain, (first, second) in sorted(
        ((scores.gain(*link), link) for link in links), reverse=True
    ):
        if gain > 0 and tree_of[first] != tree_of[second]:
            tree_of[tree_of == tree_of[second]] = tree_of[first]
            chosen.append((first, second))
    return chosen


def _joinable(pairs: set[Axes], triples: set[Axes]) -> list[tuple[Axes, Axes]]:
    """Two pairs that meet in one column, if no chain of triples joins them there.

    The graph then stays chordal, with no clique of four.
    """
    joinable = []
    for axis in sorted({axis for pair in pairs for axis in pair}):
        meeting = sorted(pair for pair in pairs if axis in pair)
        group = {pair: pair for pair in meeting}
        for triple in sorted(triple for triple in triples if axis in triple):
            kept, gone = (group[pair] for pair in combinations(triple, 2) if axis in pair)
            group = {pair: kept if own == gone else own for pair, own in group.items()}
        joinable += [(a, b) for a, b in combinations(meeting, 2) if group[a] != group[b]]
    return joinable


def find_structure(
    pilot: Measure, points: Floats, weights: Floats, worth: float, pool: Pool
) -> Structure:
    """From rows that the pilot has not seen, which are worth so many. Collective."""
    d, scores = len(points), _Scores(pilot, points, weights, worth)
    singles = [(axis,) for axis in range(d)]
    scores.add([*singles, *combinations(range(d), 2), tuple(range(d))], pool)
    joins = _forest(scores, d)
    pairs: set[Axes] = {first + second for first, second in joins}
    triples: set[Axes] = set()
    while options := _joinable(pairs, triples):
        unions = [tuple(sorted({*first, *second})) for first, second in options]
        scores.add(unions, pool)
        gains = [scores.gain(*option) for option in options]
        if max(gains) <= 0:
            break
        joins.append(options[np.argmax(gains)])
        triples.add(unions[np.argmax(gains)])
        pairs.update(combinations(unions[np.argmax(gains)], 2))
    thin = sum(scores.logs[axes] for axes in singles) + sum(scores.change(*join) for join in joins)
    sets = [*sorted(triples), *sorted(pairs), *singles]
    cliques = [axes for axes in sets if not any(set(axes) < set(other) for other in sets)]
    return Structure(cliques, *scores.mean(scores.logs[tuple(range(d))] - thin))

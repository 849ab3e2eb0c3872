"""Index sets. A level has one entry per column; 0 means "constant along this axis"."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product

Level = tuple[int, ...]


def active_axes(level: Level) -> list[int]:
    return [axis for axis, entry in enumerate(level) if entry]


def cell_count(level: Level) -> int:
    return 2 ** sum(level)


def covers(fine: Level, coarse: Level) -> bool:
    return all(a >= b for a, b in zip(fine, coarse, strict=True))


def bounding(levels: Iterable[Level]) -> Level:
    return tuple(map(max, zip(*levels, strict=True)))


def below(level: Level) -> Iterator[Level]:
    """Every level that this one covers, itself included."""
    return product(*(range(entry + 1) for entry in level))


def just_below(level: Level) -> list[Level]:
    """The levels that are one lower on one axis."""
    return [(*level[:axis], level[axis] - 1, *level[axis + 1 :]) for axis in active_axes(level)]


def maximal(levels: Iterable[Level]) -> list[Level]:
    """The levels that no other covers, in a fixed order."""
    kept: list[Level] = []
    for level in sorted(set(levels), key=lambda level: (-sum(level), level)):
        if not any(covers(other, level) for other in kept):
            kept.append(level)
    return kept


def on_axes(dimension: int, axes: Sequence[int], entries: Sequence[int]) -> Level:
    placed = dict(zip(axes, entries, strict=True))
    return tuple(placed.get(axis, 0) for axis in range(dimension))


def regular_scheme(dimension: int, level: int) -> list[Level]:
    """The finest grids of the published scheme: every entry >= 1, and their sum n + d - 1."""
    total = level + dimension - 1
    return [
        tuple(b - a for a, b in zip((0, *cuts), (*cuts, total), strict=True))
        for cuts in combinations(range(1, total), dimension - 1)
    ]


def pairwise_scheme(dimension: int, level: int) -> list[Level]:
    """The published two-dimensional scheme on every pair of columns."""
    return [
        on_axes(dimension, pair, entries)
        for pair in combinations(range(dimension), 2)
        for entries in regular_scheme(2, level)
    ]


def combination_coefficients(levels: Iterable[Level]) -> dict[Level, int]:
    """The nonzero coefficients of the downward closure of `levels`, by inclusion and exclusion."""
    coefficients: Counter[Level] = Counter()
    for level in maximal(levels):
        for other, weight in list(coefficients.items()):
            if weight:
                coefficients[tuple(map(min, other, level))] -= weight
        coefficients[level] += 1
    # The constant grid drops out when the density is normalised.
    return {level: weight for level, weight in coefficients.items() if weight and any(level)}

"""Values that far more rows hold than their neighbours: round numbers, or converted units.

Some rows were recorded more coarsely than the rest. So the k-th row at a value is spread as far as
the next values that have k rows. Heaps among heaps, as at tens among fives, then go further.
The small heaps between them lie unevenly, so no row is spread less than the rows around it are.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.special import pdtrc

from mpimap.arrays import Flags, Floats, Ints
from mpimap.data.hashes import hashed_uniforms

_FEWEST_HEAPS = 4  # fewer are modes or point masses
_LIMIT = 3  # times any count among the tenth of the rows beside it: an end that is a limit
_FALSE_SHARE = 0.05
_NEARBY = 11
_VOID = 10  # times the gaps nearby; one random gap in a thousand is wider
_PARTS = 16  # of a column, in each of which the usual width is worked out
_TIER = 1.1  # the ratio between the counts at which widths are worked out


@dataclass(frozen=True)
class Heaps:
    values: Floats  # those that several rows hold
    counts: Floats
    floors: Floats  # the count at which each tier starts
    widths: Floats  # (tiers, values)
    knots: Floats  # from one end of the column to the other, past which nothing is spread
    usual: Floats  # over the rows around each knot, the mean of their heaps' greatest widths
    fixed: Floats  # the values that stay

    @property
    def resolution(self) -> float:
        """How many values can still be told apart, if the whole column is like its usual part."""
        return 2 * _PARTS / max(np.median(self.usual[1:] / np.diff(self.knots)), 1e-300)

    def spread(self, values: Floats, keys: Ints, stream: int) -> Floats:
        """The values, moved by a hash of their keys."""
        height, up, down = (hashed_uniforms(keys, stream + 2**36 * k) for k in (1, 2, 3))
        places = np.searchsorted(self.values[:-1], values)
        tiers = np.searchsorted(self.floors, height * self.counts[places]) - 1
        own = self.widths[tiers, places] * (self.values[places] == values)
        widths = np.maximum(own, np.interp(values, self.knots, self.usual))
        # Triangles, unlike boxes, still add up to a smooth whole where the gaps are uneven.
        moved, ends = values + widths * (up - down), self.knots[[0, -1]]
        mirrored = (2 * moved.clip(*ends) - moved).clip(*ends)
        return np.where(np.isin(values, self.fixed), values, mirrored)


def standing_apart(counts: Ints, most: int) -> Flags:
    """Up to `most` counts that are several times as large as all others: those of point masses."""
    top = np.sort(counts)[::-1][: most + 1]
    gaps = np.flatnonzero(top[:-1] > 4 * top[1:])
    return counts >= (top[gaps[-1]] if len(gaps) else np.inf)


def towering(counts: Ints, most: int) -> Flags:
    """Among a column's rising values: those that stand apart, and the limits of its scale."""
    found = standing_apart(counts, most)
    for end, inward in ((0, counts[1:]), (-1, counts[-2::-1])):
        beside = inward[: 1 + np.searchsorted(np.cumsum(inward), counts.sum() / 10)]
        found[end] |= counts[end] > _LIMIT * beside.max()
    return found


def is_comb(counts: Ints, repeated: bool = False) -> bool:
    """Whether several of the counts rise above both of their neighbours by more than chance.

    `repeated` allows for rows that were copied, as a sampler copies one until it next moves.
    """
    own, left, right = counts[1:-1], counts[:-2], counts[2:]
    # Beside a cliff, the top is the edge of a mode.
    lone = np.flatnonzero(own - np.maximum(left, right) > 2 * np.abs(left - right))
    if len(lone) < _FEWEST_HEAPS:
        return False
    usual = np.maximum(median_filter(counts, _NEARBY)[1:-1], (left + right) / 2)[lone]
    if repeated:
        chances = 0.5 ** ((own[lone] - 1) / usual)
    else:
        chances = pdtrc(own[lone] - 1, usual) / -np.expm1(-usual)  # unseen values are not counted
    # Benjamini and Hochberg's rule.
    passing = np.sort(chances) <= _FALSE_SHARE * np.arange(1, len(lone) + 1) / len(own)
    return bool(passing[_FEWEST_HEAPS - 1 :].any())


def _tiers(values: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """The count at which each tier starts, and the gaps between the values that reach it."""
    floors, widths = [0.0], [np.zeros(len(values))]
    widest = 0.0
    while (reaching := counts > (floor := max(_TIER * floors[-1], 1))).sum() > 1:
        gaps = np.diff(values[reaching])
        # A spacing repeats. One wide gap, at an end too, leads to another mode.
        past = np.minimum(gaps[[0, -1]], 2 * gaps.min())
        gaps = median_filter(np.r_[past[0], gaps, past[1]], 3)[1:-1]
        between = (np.r_[gaps[0], gaps] + np.r_[gaps, gaps[-1]]) / 2
        width = widths[-1].copy()
        if len(between) >= _FEWEST_HEAPS:
            widest = 2 * np.maximum(width[reaching], between).max()
        between = between.clip(max=widest)  # the last few may be the tops of separate modes
        width[reaching] = np.maximum(width[reaching], between)
        floors.append(floor)
        widths.append(width)
    return np.array(floors), np.array(widths)


def _without_voids(distinct: Floats) -> Floats:
    """The values, with the empty stretches between separate clusters closed up."""
    gaps = np.diff(distinct)
    return np.r_[0, np.minimum(gaps, _VOID * median_filter(gaps, _NEARBY, mode="mirror")).cumsum()]


def find_heaps(column: Floats, step_at: Callable[[Floats], Floats]) -> Heaps | None:
    """`step_at` gives the recording steps, over which values are spread in any case."""
    distinct, counts = np.unique(column, return_counts=True)
    if not is_comb(counts):
        return None
    fixed = towering(counts, _FEWEST_HEAPS - 1)
    counts, heaped = np.where(fixed, 1, counts), (counts > 1) & ~fixed
    if heaped.sum() < _FEWEST_HEAPS:
        return None
    values, heights, ranks = distinct[heaped], counts[heaped], np.cumsum(counts) - counts / 2
    floors, widths = _tiers(_without_voids(distinct)[heaped], heights)
    # Among ten times as many other rows a heap is lost to sight, and need go no further.
    below, above = (np.interp(ranks[heaped] + k * heights, ranks, distinct) for k in (-5, 5))
    widths = np.minimum(widths, (above - below) / 2).clip(1e-300)
    widths *= np.sqrt(1 - (np.minimum(step_at(values), widths) / widths) ** 2)

    sums = np.zeros(len(distinct))
    sums[heaped] = heights * widths[-1]
    marks = np.linspace(ranks[0], ranks[-1], _PARTS + 1)
    means = np.diff(np.interp(marks, ranks, np.cumsum(sums) - sums / 2)) / np.diff(marks)
    # A width that changed from one heap to the next would itself make ripples.
    usual = gaussian_filter1d(np.r_[means[0], means] + np.r_[means, means[-1]], 2) / 2
    knots = np.interp(marks, ranks, distinct)
    return Heaps(values, heights, floors, widths, knots, usual, distinct[fixed])

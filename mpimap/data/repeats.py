"""Copies of a row: repeats of one draw, or draws of their own that happen to agree.

Repeats, as from resampling, are one heavy row. Draws agree where the values are coarse, or at a
point mass, and then each counts.
"""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Flags, Floats, Ints
from mpimap.data.heaps import is_comb, standing_apart
from mpimap.data.ties import Steps


def lexical_order(points: Floats) -> Ints:
    """Stable. Later columns are sorted only where earlier ones tie."""
    order = np.argsort(points[0])
    lead = points[0, order]
    same = lead[1:] == lead[:-1]
    tied = np.flatnonzero(np.r_[False, same] | np.r_[same, False])
    rows = np.sort(order[tied])
    order[tied] = rows[np.lexsort(points[::-1, rows])]
    return order


@dataclass(frozen=True)
class Distinct:
    """The distinct rows, in lexical order."""

    points: Floats
    weights: Floats
    counts: Ints  # of the copies of each
    members: Ints  # the copies of the first in reading order, then those of the second, and so on

    @classmethod
    def of(cls, points: Floats, weights: Floats) -> "Distinct":
        order = lexical_order(points)
        points = points.take(order, 1)
        starts = np.flatnonzero(np.r_[True, (points[:, 1:] != points[:, :-1]).any(0)])
        counts = np.diff(starts, append=len(order))
        return cls(points.take(starts, 1), np.add.reduceat(weights[order], starts), counts, order)


def agree_by_chance(rows: Distinct, steps: list[Steps | None]) -> bool:
    """Whether coarse values explain the copies, as they do if near copies are common too."""
    points, shares = rows.points, rows.weights / rows.weights.sum()
    if len(points) == 1 and is_comb(rows.counts, repeated=True):
        return True
    if not all(steps) or not (last := steps[-1]):
        return False
    same_line = (points[:-1, 1:] == points[:-1, :-1]).all(0)
    adjacent = same_line & (points[-1, 1:] < points[-1, :-1] + 1.5 * last.at(points[-1, 1:])[0])
    if shares[np.r_[False, adjacent] | np.r_[adjacent, False]].sum() >= 0.3:
        return True
    # On heaps the next cell is empty. But different rows then agree in single columns so often
    # that agreement in all of them is to be expected.
    same_row, in_all = shares @ shares, 1.0
    for values in points:
        masses = np.bincount(np.unique(values, return_inverse=True)[1], shares)
        in_all *= masses @ masses - same_row
    return bool(in_all >= 0.3 * same_row)


def point_masses(rows: Distinct, steps: list[Steps | None]) -> Flags:
    """The rows with too many copies to be repeats like those of the others.

    Resampling by uneven weights also copies some rows often. But it leaves no gap below their
    counts, and its rows do not agree in single columns.
    """
    common = rows.counts > (10 * np.median(rows.counts) if any(steps) else np.inf)
    return common | standing_apart(rows.counts, len(rows.counts) // 10 + 1)


def draws_of(rows: Distinct) -> Ints | None:
    """How many draws each row of a table of frequencies stands for. None if it is no such table."""
    weights, most = rows.weights, 2**17 + len(rows.members)
    # Euclid's algorithm finds one draw's weight, however the weights were scaled.
    unit, finest = weights.min(), weights.sum() / most
    while unit > finest:
        rests = np.abs(weights - unit * np.rint(weights / unit))
        if not (uneven := rests > 1e-7 * weights).any():
            return np.rint(weights / unit).astype(np.intp)
        unit = rests[uneven].min()
    if len(rows.members) > len(weights):  # such a table names each cell once
        return None
    return np.ceil(weights / weights.sum() * min(most, 20 * len(weights))).astype(np.intp)

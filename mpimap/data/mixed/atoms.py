"""Point masses in a continuous column, and the room that each gets in the latent column."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from mpimap.arrays import Floats
from mpimap.data.heaps import towering
from mpimap.measures.codings import Aims, Atoms
from mpimap.measures.kinds import Interval

_LEAST_SHARE, _FEWEST_ROWS = 0.005, 8
_EVERY_SHARE = 0.05  # a rounded measurement has some rarer values, in its tails
_FEWEST_OTHERS = 5  # distinct values, which the continuous part needs
_MOST = 10
_MOST_SHIFT = 0.1  # of the other values' spread
_DEPTH = 6.0  # of a retreat's centre within its cell, in its standard deviations
_SCORES = np.linspace(-3.5, 3.5, 29)


def find_atoms(values: Floats) -> tuple[Floats, bool]:
    """Among a column's separate draws: the point masses, and whether they are all that it has."""
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() < _FEWEST_ROWS:
        return distinct[:0], False
    atoms = towering(counts, _MOST) & (counts >= max(_FEWEST_ROWS, _LEAST_SHARE * len(values)))
    common = counts.min() >= max(_FEWEST_ROWS, _EVERY_SHARE * len(values))
    if common or (atoms.any() and np.count_nonzero(~atoms) < _FEWEST_OTHERS):
        return distinct, True
    return distinct[atoms], False


def _beside(atom: float, others: Floats, weights: Floats) -> tuple[float, bool]:
    """The density of the rows nearest to the atom, and whether it falls by half towards it."""
    order = np.argsort(distances := np.abs(others - atom))[: int(len(others) ** 0.6) + 1]
    sides, reach = 1 + (others.min() < atom < others.max()), distances[order[-1]]
    mean = np.average(distances[order], weights=weights[order]) / reach
    falls = mean > 7 / 12 + (12 * len(order)) ** -0.5  # by a standard error
    return float(weights[order].sum() / reach / sides), bool(falls)


@dataclass(frozen=True)
class Retreat:
    """Takes the latent values in a cell away from its edges, into a small normal law.

    Where the other rows keep their distance from an atom, a fit would smooth its mass over them.
    """

    cell: Interval
    drawn: Floats  # quantiles of the values as they are drawn,
    moved: Floats  # and where those go

    def __call__(self, latent: Floats) -> Floats:
        within = (self.cell[0] <= latent) & (latent <= self.cell[1])
        return np.where(within, np.interp(latent, self.drawn, self.moved), latent)


class PointMasses:
    """Those of one column, which has these values where it is not empty."""

    def __init__(self, atoms: Floats, values: Floats, weights: Floats, bounds: Interval) -> None:
        self._atoms, self._values, rest = atoms, values, ~np.isin(values, atoms)
        others, masses = values[rest], np.array([weights[values == a].sum() for a in atoms])
        spread = np.ptp(np.quantile(others, [0.16, 0.84])) / 2 or np.ptp(others) / 2
        heights, self._apart = np.transpose(
            [_beside(atom, others, weights[rest]) for atom in atoms]
        )
        self._reach = _MOST_SHIFT * spread
        # A cell of this width makes the latent density level across its edges.
        self._widths = np.minimum(masses / heights, 8 * spread)
        self._widths[self._apart > 0] = _DEPTH * spread
        least, most = values.min(), values.max()
        # An inner cell that is far wider than that would draw the empty cells into itself.
        inner, widest = (least < atoms) & (atoms < most), 4 * spread * masses / weights[rest].sum()
        self._widths[inner] = np.minimum(self._widths, widest)[inner]
        low = least if atoms[0] == least else bounds[0]
        high = most if atoms[-1] == most else bounds[1]
        anchors = [low if low > -np.inf else least, high if high < np.inf else most]
        knots = np.sort(np.r_[atoms, np.union1d(atoms, anchors)])
        rises = np.zeros(len(knots))
        rises[1:][np.diff(knots) == 0] = self._widths
        self.coding = Atoms(knots, knots + np.cumsum(rises), (float(low), float(high)))

    def guess(self, uniforms: Floats) -> Floats:
        """Latent values: even in a closed cell, and falling off in an open one."""
        start, stop, _ = self.coding.cells(self._values)
        widths = self._widths[np.searchsorted(self._atoms[:-1], self._values)]
        inward = -widths * np.sqrt(2 / np.pi) * ndtri(uniforms / 2)
        choices = [stop - inward, start + inward, start + widths * uniforms]
        return np.select([np.isinf(start), np.isinf(stop), start < stop], choices, start)

    def aims(self, latent: Floats, weights: Floats, shares: Floats, worth: float) -> Aims:
        """From completed rows. Moving an edge shifts the other values, so it moves little."""
        values = self.coding.decode(latent)
        beyond = np.maximum([self._atoms[0] - values, values - self._atoms[-1]], 0)
        below, above = beyond @ weights / weights.sum() * beyond.any(1).all()
        slack = np.sqrt(np.diff(shares)[np.diff(self.coding.knots) == 0].min() / worth) / 3
        return Aims(shares, slack, self._reach, (below, above))

    def retreats(self, latent: Floats) -> Iterator[Retreat]:
        for atom, width in zip(
            self._atoms[self._apart > 0], self._widths[self._apart > 0], strict=True
        ):
            start, stop = (end.item() for end in self.coding.cells(np.array([atom]))[:2])
            middle = start + width / 2 if start > -np.inf else stop - width / 2
            drawn = np.quantile(latent[(start <= latent) & (latent <= stop)], ndtr(_SCORES))
            yield Retreat((start, stop), drawn, middle + _SCORES * width / (2 * _DEPTH))

"""Draws from Student distributions, one axis after another.

Each axis is Student given the earlier ones, with one degree of freedom more than the last.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, stdtrit

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import kernel
from mpimap.measures.student.mixture import Mixture, from_local, to_local

_REACH, _CELLS = 7.0, 1024
_SCORES = np.linspace(0, _REACH, _CELLS + 1).clip(1e-3)


@lru_cache(maxsize=2048)
def _stretches(dof: float) -> Floats:
    """Student's quantiles over normal ones. Exact ones would cost far more than all else."""
    return -stdtrit(dof, ndtr(-_SCORES)) / _SCORES


@lru_cache(maxsize=512)
def _tables(dofs: tuple[float, ...], axis: int) -> Floats:
    return np.array([_stretches(dof + axis) / math.sqrt(dof + axis) for dof in dofs])


@kernel
def _centres(chosen: Ints, means: Floats, slopes: Floats, white: Floats) -> Floats:
    centres = np.empty(len(chosen))
    for i in range(len(chosen)):
        centres[i] = means[np.uint64(chosen[i])]
    for earlier in range(len(white)):
        slope, along = slopes[earlier], white[earlier]
        for i in range(len(chosen)):
            centres[i] += slope[np.uint64(chosen[i])] * along[i]
    return centres


@kernel
def _stretch(normals: Floats, kinds: Ints, tables: Floats, squares: Floats, out: Floats) -> None:
    for i in range(len(normals)):
        place = min(abs(normals[i]) / _REACH, 0.99999) * _CELLS
        kind, cell = np.uint64(kinds[i]), np.uint64(place)
        low, high = tables[kind, cell], tables[kind, cell + np.uint64(1)]
        out[i] = normals[i] * (low + (place - cell) * (high - low)) * math.sqrt(squares[i])


class Conditionals:
    """Point i comes from component chosen[i]. Values are as `Mixture` takes its points.

    `give`, `from_normals` and `from_scores` each settle the next axis.
    """

    def __init__(self, mixture: Mixture, chosen: Ints) -> None:
        self._mixture, self._chosen, self.axis = mixture, chosen, -1
        self._white = np.empty((len(mixture.circular), len(chosen)))
        self._squares, self._kinds = mixture.dofs[chosen], mixture.tails[1][chosen]
        self._advance()

    def _advance(self) -> None:
        if self.axis >= 0:
            self._squares += self._white[self.axis] ** 2
        self.axis = axis = self.axis + 1
        if axis < len(self._white):
            roots, means = self._mixture.roots_by_axis[axis], self._mixture.means[:, axis].copy()
            self._centres = _centres(self._chosen, means, roots, self._white[:axis])
            self._widths = roots[axis][self._chosen]

    def _poles(self) -> Floats:
        return self._mixture.poles[:, self.axis][self._chosen]

    def _whitened(self, values: Floats) -> Floats:
        if self._mixture.circular[self.axis]:
            values = to_local(values, self._poles())
        return (values - self._centres) / self._widths

    def _drawn(self) -> Floats:
        values = self._centres + self._widths * self._white[self.axis]
        if self._mixture.circular[self.axis]:
            values = from_local(values, self._poles())
        self._advance()
        return values

    def _spread(self) -> Floats:
        return np.sqrt(self._squares / (self._mixture.dofs[self._chosen] + self.axis))

    def give(self, values: Floats) -> None:
        self._white[self.axis] = self._whitened(values)
        self._advance()

    def scores(self, values: Floats) -> Floats:
        """Values of the next axis, as those of a standard Student distribution."""
        return self._whitened(values) / self._spread()

    def from_scores(self, scores: Floats) -> Floats:
        self._white[self.axis] = scores * self._spread()
        return self._drawn()

    def from_normals(self, normals: Floats) -> Floats:
        tables = _tables(self._mixture.tails[0], self.axis)
        _stretch(normals, self._kinds, tables, self._squares, self._white[self.axis])
        return self._drawn()

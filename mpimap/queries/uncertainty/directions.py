"""The ways in which a fit's log density could have come out otherwise.

Each *direction* is a function whose coefficient has a variance of 1 / rows, independently of the
others. They show the detail that is too fine for a histogram, such as the place of a thin ridge.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.basis import HATS, Basis
from mpimap.grids.levels import Level, active_axes
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import outer
from mpimap.measures.columns import to_unit
from mpimap.queries.uncertainty.draws import Draws
from mpimap.queries.view import View

_MOST_OF_THE_BASE, _MOST_OF_A_GRID = 6000, 2000
_FINEST = 9
_HEIGHT_LEVELS = 12  # summed over the axes of the grid on which the draws are binned
_BLOCK = 2**8


@lru_cache(maxsize=32)
def _modes(basis: Basis, level: int, beta: float, order: int, end: str) -> tuple[Floats, ...]:
    """Functions of one axis that are orthonormal under the prior, and orthogonal under the
    integral: their integrated squares, their integrals and their coefficients."""
    (axis,) = Prior(1.0, beta, (end,), basis, order).orthonormal((level,))
    mass = basis.matrix(level, basis.stencil(level, 0))
    squares, turns = np.linalg.eigh(axis.values.T @ (mass @ axis.values))
    functions = axis.values @ turns
    return squares.clip(0), mass.sum(0) @ functions, functions


class _OfGrid:
    """Those of Laplace's approximation, if the density were everywhere as high as at the point."""

    def __init__(self, axes: tuple[int, ...], level: Level, prior: Prior, draws: Draws) -> None:
        self._prior, self._levels = prior, {axis: min(level[axis], _FINEST) for axis in axes}
        modes = [
            _modes(prior.basis, own, prior.beta, prior.order, prior.ends[axis])
            for axis, own in self._levels.items()
        ]
        squares, integrals, functions = zip(*modes, strict=True)
        products = outer(squares)
        if "zero" in prior.ends:  # no constant function is there to take up the means
            products = (products - outer(integrals) ** 2).clip(0)
        chosen = np.argsort(-products)[:_MOST_OF_A_GRID]
        factors = np.unravel_index(chosen, [len(own) for own in squares])
        self._squares = products[chosen, None]
        self._factors = list(zip(functions, factors, strict=True))

        coarse = tuple(min(own, _HEIGHT_LEVELS // len(axes)) for own in self._levels.values())
        self._grid = Grids([tuple(max(own, 1) for own in coarse)], HATS)
        volumes = outer(
            [HATS.matrix(own, HATS.stencil(own, 0)).sum(1) for own in self._grid.levels[0]]
        )
        unit = np.array([draws.unit[axis] for axis in axes])
        self._heights = self._grid.bin(unit, draws.weights.copy()) / volumes

    def __call__(self, places: Mapping[int, Floats]) -> Floats:
        heights = self._grid.evaluate(self._heights, np.array([places[k] for k in self._levels]))
        values = 1 / np.sqrt(self._squares * heights + self._prior.strength)
        for (axis, level), (functions, own) in zip(
            self._levels.items(), self._factors, strict=True
        ):
            along = self._prior.basis.tabulate(level, places[axis]) @ functions
            values *= np.ascontiguousarray(along.T)[own]
        return values


class Directions:
    """Those of u, then those of the base's components, at points of a view's kept axes."""

    def __init__(self, view: View, priors: Mapping[Level, Prior], draws: Draws) -> None:
        self._view, self._known = view, [*view.given, *view.kept]
        self._base = view.model.base.select(self._known)
        self._of_base = self._base.sensitivities(_MOST_OF_THE_BASE)
        seen = {}  # of grids that have the same axes here, the finest
        for level in sorted(priors, key=lambda level: sum(level[axis] for axis in self._known)):
            if any(level[axis] for axis in view.kept):
                seen[tuple(axis for axis in active_axes(level) if axis in self._known)] = level
        self._of_grids = [_OfGrid(axes, own, priors[own], draws) for axes, own in seen.items()]

    def _blocks(self, points: Floats) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, points.shape[1], _BLOCK):
            known = self._view.known(points[:, start : start + _BLOCK])
            places = dict(zip(self._known, to_unit(self._base.columns, known)[0], strict=True))
            parts = [known[:0], *(own(places) for own in self._of_grids)]
            if self._of_base.cost:
                # A mixture grows until its bias is no larger than its noise, so both count.
                parts.append(self._of_base.at(known) * np.sqrt(2))
            yield slice(start, start + _BLOCK), np.vstack(parts)

    def mean(self, points: Floats, weights: Floats) -> Floats:
        """Of each direction, under weights that sum to 1."""
        return np.sum([values @ weights[own] for own, values in self._blocks(points)], 0)

    def squared(self, changes: Floats, lightness: Floats | float) -> Floats:
        """The sum over the directions. The base's have seen rows as the base has its mass, which
        is `lightness` times as the density has."""
        squares, first = changes**2, len(changes) - self._of_base.cost
        return squares[:first].sum(0) + lightness * squares[first:].sum(0)

    def log_base(self, points: Floats) -> Floats:
        return self._base.logpdf(self._view.known(points))

    def variances(self, points: Floats, centre: Floats, lightness: Floats) -> Floats:
        """Of the log density at points, times the rows. The `centre` is the directions' mean."""
        changes = ((own, values - centre[:, None]) for own, values in self._blocks(points))
        return np.hstack([self.squared(change, lightness[own]) for own, change in changes])

"""The ways in which a fit's log density could have come out otherwise, on some of its axes.

Each *direction* is a function, scaled so that its coefficient has a prior variance of 1 / rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.grids.levels import bounding, maximal, on_axes
from mpimap.grids.prior import Prior, axis_size
from mpimap.grids.tensor import outer, tabulate
from mpimap.measures.columns import to_unit
from mpimap.model.model import Model

_GRID_FREEDOM = 4.0  # times the fit's own prior variance; set by the measured coverage of bands
_MOST, _MOST_OF_THE_BASE = 1000, 600
_FINEST, _PAIR_LEVEL = 8, 4
_LEAST_VARIANCE = 0.01  # a direction with less prior variance changes no band


class _GridDirections:
    """The smoothest products of the prior's orthonormal functions that the grids hold."""

    def __init__(self, table: Ints, prior: Prior, most: int) -> None:
        d, levels = table.shape[1], list(map(tuple, np.minimum(table, _FINEST).tolist()))
        if "zero" not in prior.ends:  # the search may have passed over a pair that matters
            levels += [on_axes(d, pair, (_PAIR_LEVEL,) * 2) for pair in combinations(range(d), 2)]
        self._finest = tuple(max(level, 1) for level in bounding(levels))
        self._bases = [basis.values for basis in prior.bases(self._finest)]
        self._scale = np.sqrt(_GRID_FREEDOM / prior.strength)
        squares = [(values**2).mean(0) for values in self._bases]
        variances: dict[tuple[int, ...], float] = {}
        for level in maximal(levels):
            sizes = [axis_size(*axis) for axis in zip(level, prior.ends, strict=True)]
            own = outer([square[:size] for square, size in zip(squares, sizes, strict=True)])
            best = np.argsort(-own)[:most]
            products = zip(*np.unravel_index(best, sizes), strict=True)
            variances.update(zip(products, own[best] * self._scale**2, strict=True))
        ranked = sorted(variances, key=lambda product: -variances[product])[:most]
        chosen = [product for product in ranked if variances[product] > _LEAST_VARIANCE]
        self._products = np.transpose(chosen or ranked[:1])

    def __call__(self, unit: Floats) -> Floats:
        values = np.full((self._products.shape[1], unit.shape[1]), self._scale)
        for axis, own in enumerate(self._products):
            along = tabulate(self._finest[axis], unit[axis]) @ self._bases[axis]
            values *= np.ascontiguousarray(along.T)[own]
        return values


class Directions:
    """Those of the base's parameters, and those of u."""

    def __init__(self, model: Model, axes: Sequence[int], prior: Prior) -> None:
        self._base = model.base.select(axes)
        self._of_base = self._base.sensitivities(_MOST_OF_THE_BASE)
        self._of_grids = _GridDirections(
            model.levels[:, axes],
            replace(prior, ends=tuple(prior.ends[axis] for axis in axes)),
            _MOST - self._of_base.cost,
        )

    def __call__(self, points: Floats) -> Floats:
        """(directions, count)."""
        unit = to_unit(self._base.columns, points)[0]
        return np.vstack([self._of_grids(unit), self._of_base.at(points)])

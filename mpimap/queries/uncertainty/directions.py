"""The ways in which a fit's log density could have come out otherwise, on some of its axes.

Each *direction* is a function, scaled so that its coefficient has a prior variance of 1 / rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.levels import Level, bounding, maximal, on_axes
from mpimap.grids.prior import Prior
from mpimap.grids.tensor import outer
from mpimap.measures.columns import to_unit
from mpimap.model.model import Model

_GRID_FREEDOM = 4.0  # times the fit's own prior variance; set by the measured coverage of bands
_MOST, _MOST_OF_THE_BASE = 1000, 600
_FINEST, _PAIR_LEVEL = 8, 4
_LEAST_VARIANCE = 0.01  # a direction with less prior variance changes no band


class _GridDirections:
    """The smoothest products of one prior's orthonormal functions that some grids hold."""

    def __init__(self, levels: list[Level], prior: Prior, most: int) -> None:
        self._finest = tuple(max(level, 1) for level in bounding(levels))
        self._basis, self._scale = prior.basis, np.sqrt(_GRID_FREEDOM / prior.strength)
        self._functions = [axis.values for axis in prior.orthonormal(self._finest)]
        squares = [(values**2).mean(0) for values in self._functions]
        variances: dict[tuple[int, ...], float] = {}
        for level in maximal(levels):
            sizes = [prior.basis.dimension(*axis) for axis in zip(level, prior.ends, strict=True)]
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
            along = self._basis.tabulate(self._finest[axis], unit[axis]) @ self._functions[axis]
            values *= np.ascontiguousarray(along.T)[own]
        return values


def _seen_on(axes: Sequence[int], priors: Mapping[Level, Prior]) -> dict[Prior, list[Level]]:
    """The grids as these axes see them, by their priors."""
    groups: dict[Prior, list[Level]] = {}
    for level, prior in priors.items():
        own = replace(prior, ends=tuple(prior.ends[axis] for axis in axes))
        # Cubics stop at the level past which bias is as large as noise, so the next one counts too.
        finer = prior.basis.degree > 1
        seen = tuple(level[axis] and min(level[axis] + finer, _FINEST) for axis in axes)
        groups.setdefault(own, []).append(seen)
    groups = {prior: levels for prior, levels in groups.items() if any(map(any, levels))} or groups
    strongest, d = max(groups, key=lambda prior: prior.strength), len(axes)
    if "zero" not in strongest.ends:  # the search may have passed over a pair that matters
        groups[strongest] += [
            on_axes(d, pair, (_PAIR_LEVEL,) * 2) for pair in combinations(range(d), 2)
        ]
    return groups


class Directions:
    """Those of the base's parameters, and those of u."""

    def __init__(self, model: Model, axes: Sequence[int], priors: Mapping[Level, Prior]) -> None:
        self._base = model.base.select(axes)
        self._of_base = self._base.sensitivities(_MOST_OF_THE_BASE)
        groups = _seen_on(axes, priors)
        most = (_MOST - self._of_base.cost) // len(groups)
        self._of_grids = [_GridDirections(levels, prior, most) for prior, levels in groups.items()]

    def __call__(self, points: Floats) -> Floats:
        """(directions, count)."""
        unit = to_unit(self._base.columns, points)[0]
        return np.vstack([*(own(unit) for own in self._of_grids), self._of_base.at(points)])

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
from mpimap.measures.student import kernels as student
from mpimap.measures.student.blend import Chart, chart_points
from mpimap.measures.student.truncated import chart_terms
from mpimap.model.model import Model

# Prior variances stand for early stopping, averaging and bias, and are set by measured coverage.
_BASE_FREEDOM = 14.0  # times a parameter's variance, were each row's component known
_GRID_FREEDOM = 4.0  # times the fit's own prior
_MOST, _MOST_OF_MIXTURES, _FEWEST_TERMS = 1000, 600, 12
_FINEST, _PAIR_LEVEL = 8, 4
_SLIGHTEST = 0.01  # a direction with less prior variance changes no band


def hats(nodes: Floats, values: Floats) -> Floats:
    """(nodes, count): the piecewise linear basis on uneven nodes, level past the ends."""
    return np.array([np.interp(values, nodes, row) for row in np.eye(len(nodes))])


def _thinned(weights: Floats, most: int) -> tuple[Ints, Floats]:
    """A systematic sample of the components that favours slight ones, and their chances."""
    chances = np.sqrt(weights)
    for _ in range(8):
        chances = np.minimum(chances / chances.sum() * most, 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(np.r_[0.5, chances]))))
    return chosen, chances[chosen]


def _scores(chart: Chart, chosen: Ints, points: Floats) -> Floats:
    """Components' scores for weight, mean and scale, of variance about 1: (kind, chosen, count)."""
    mixture, d = chart.mixture.keep(chosen), len(points)
    images = chart_points(chart.warps, mixture.circular, points)[0][None].repeat(len(chosen), 0)
    for axis in np.flatnonzero(mixture.circular):
        halves = np.arctan(images[0, axis]) - np.arctan(mixture.poles[:, axis, None])
        images[:, axis] = 2 * np.tan(halves)
    whiteners = student.factorise(mixture.scales, np.log(mixture.weights), mixture.dofs)[1]
    white = (whiteners @ (images - mixture.means[:, :, None])).transpose(1, 0, 2)
    dofs = mixture.dofs[:, None]
    pull = (dofs + d) / (1 + (white**2).sum(0))
    scores = [np.ones_like(pull), *(white * pull / np.sqrt(dofs))]
    for a in range(d):
        scores += [white[a] * white[b] * pull for b in range(a)]
        scores.append((white[a] ** 2 * pull - 1) / np.sqrt(2))
    return np.array(scores)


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
        chosen = [product for product in ranked if variances[product] > _SLIGHTEST]
        self._products = np.transpose(chosen or ranked[:1])

    def __call__(self, unit: Floats) -> Floats:
        values = np.full((self._products.shape[1], unit.shape[1]), self._scale)
        for axis, own in enumerate(self._products):
            along = tabulate(self._finest[axis], unit[axis]) @ self._bases[axis]
            values *= np.ascontiguousarray(along.T)[own]
        return values


class Directions:
    """Those of the mixtures' parameters, of the knots of the columns' maps, and of u."""

    def __init__(self, model: Model, axes: Sequence[int], prior: Prior) -> None:
        self._base = model.base.select(axes)
        each = (len(axes) + 1) * (len(axes) + 2) // 2
        weights = self._base.term_weights[1:]
        self._terms, chances = _thinned(weights, max(_MOST_OF_MIXTURES // each, _FEWEST_TERMS))
        self._term_scales = np.sqrt(_BASE_FREEDOM / weights[self._terms] / chances)
        self._of_grids = _GridDirections(
            model.levels[:, axes],
            replace(prior, ends=tuple(prior.ends[axis] for axis in axes)),
            _MOST - min(each * len(self._terms), _MOST_OF_MIXTURES),
        )

    def _of_knots(self, axis: int, unit: Floats, shares: Floats) -> Floats:
        """Hats between the knots, acting on the terms whose coordinates the knots bend."""
        knots = self._base.columns[axis].to_unit.values
        if len(knots) <= 2:
            return np.empty((0, len(unit)))
        bent = shares[0].copy()
        for chart, start, stop in chart_terms(self._base):
            if len(chart.warps[axis].knots) > 2:
                bent += shares[start:stop].sum(0)
        values, masses = hats(knots, unit), np.diff(np.r_[0, (knots[1:] + knots[:-1]) / 2, 1])
        if self._base.columns[axis].periodic:
            values = np.r_[values[:1] + values[-1:], values[1:-1]]
            masses = np.r_[masses[0] + masses[-1], masses[1:-1]]
        return values * bent * np.sqrt(_BASE_FREEDOM / masses)[:, None]

    def __call__(self, points: Floats) -> Floats:
        """(directions, count)."""
        logs = self._base.log_terms(points)
        shares = np.exp(np.maximum(logs - logs.max(0), -40))
        shares /= shares.sum(0)
        unit, terms = to_unit(self._base.columns, points)[0], self._terms + 1
        parts = [self._of_grids(unit)]
        parts += [self._of_knots(axis, row, shares) for axis, row in enumerate(unit)]
        for chart, start, stop in chart_terms(self._base):
            if (own := (start <= terms) & (terms < stop)).any():
                scores = _scores(chart, terms[own] - start, points)
                scores *= shares[terms[own]] * self._term_scales[own, None]
                parts.append(scores.reshape(-1, points.shape[1]))
        return np.vstack(parts)

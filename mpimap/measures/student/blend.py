"""The base measure μ: the product of the columns' maps, plus mixtures in a few charts.

A mixture may put mass outside the bounds. That mass does not count, so μ need not be normalised.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.measures.columns import Column, apply_warps, to_unit
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.student.normal import normal_quantiles
from mpimap.measures.warp import Warp


def chart_points(warps: Sequence[Warp], circular: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Points as a mixture takes them, and the log Jacobian. A circular axis's warp gives angles."""
    images, log_jacobian = apply_warps(warps, points)
    images[circular] = np.tan(images[circular] / 2)
    return images, log_jacobian


def log_add(a: Floats, b: Floats) -> Floats:
    """log(e^a + e^b) for finite terms, several times faster than `np.logaddexp`."""
    gap = np.maximum(-np.abs(a - b), -50)
    return np.maximum(a, b) + np.log(1 + np.exp(gap, out=gap))


@dataclass(frozen=True, eq=False)
class Chart:
    """A mixture in coordinates that warp each column."""

    warps: tuple[Warp, ...]
    mixture: Mixture

    def logpdf(self, points: Floats) -> Floats:
        images, log_jacobian = chart_points(self.warps, self.mixture.circular, points)
        return self.mixture.logpdf(images) + log_jacobian

    def log_terms(self, points: Floats) -> Floats:
        images, log_jacobian = chart_points(self.warps, self.mixture.circular, points)
        return self.mixture.log_terms(images) + log_jacobian

    def select(self, axes: Sequence[int]) -> "Chart":
        return Chart(tuple(self.warps[axis] for axis in axes), self.mixture.select(axes))

    def draw(self, chosen: Ints, uniforms: Floats, given: Floats) -> Floats:
        lead, circular = len(given), self.mixture.circular
        known = chart_points(self.warps[:lead], circular[:lead], given)[0]
        draws = self.mixture.draw(chosen, normal_quantiles(uniforms), known)
        draws[circular[lead:]] = 2 * np.arctan(draws[circular[lead:]])
        for warp, row in zip(self.warps[lead:], draws, strict=True):
            row[:] = warp.inverse(row)
        return draws


@dataclass(frozen=True, eq=False)
class Base:
    """Its *terms* are the product, then each chart's components in turn."""

    columns: tuple[Column, ...]
    product_weight: float = 1.0
    charts: tuple[Chart, ...] = ()

    @cached_property
    def term_weights(self) -> Floats:
        return np.concatenate([[self.product_weight], *(c.mixture.weights for c in self.charts)])

    def locate(self, points: Floats) -> tuple[Floats, Floats]:
        """Points of the support in the unit cube, and the log density (or one for all)."""
        unit, log_jacobian = to_unit(self.columns, points)
        product = log_jacobian + np.log(self.product_weight)
        return unit, reduce(log_add, (chart.logpdf(points) for chart in self.charts), product)

    def logpdf(self, points: Floats) -> Floats:
        return np.broadcast_to(self.locate(points)[1], points.shape[1])

    def log_terms(self, points: Floats) -> Floats:
        """The log of each weighted term at each point: (terms, count)."""
        product = Base(self.columns, self.product_weight).logpdf(points)
        return np.vstack([product, *(chart.log_terms(points) for chart in self.charts)])

    def select(self, axes: Sequence[int]) -> "Base":
        """The marginal on these axes, in this order, with the other columns' bounds ignored."""
        columns = tuple(self.columns[axis] for axis in axes)
        return Base(columns, self.product_weight, tuple(c.select(axes) for c in self.charts))

    def reweighted(self, term_weights: Floats) -> "Base":
        sizes = [1, *(len(chart.mixture.weights) for chart in self.charts)]
        product, *parts = np.split(term_weights, np.cumsum(sizes)[:-1])
        pairs = zip(self.charts, parts, strict=True)
        charts = (Chart(chart.warps, replace(chart.mixture, weights=own)) for chart, own in pairs)
        return Base(self.columns, float(product[0]), tuple(charts))

    def draw(self, terms: Ints, uniforms: Floats, given: Floats | None = None) -> Floats:
        """Draws of the trailing columns from the chosen terms, given the leading columns.

        `uniforms` has a row for each trailing column.
        """
        given = np.empty((0, len(terms))) if given is None else given
        draws = np.empty(uniforms.shape)
        own = np.flatnonzero(terms == 0)
        for column, row, along in zip(self.columns[len(given) :], draws, uniforms, strict=True):
            row[own] = column.to_unit.inverse(along[own]).clip(column.low, column.high)
        first = 1
        for chart in self.charts:
            start, first = first, first + len(chart.mixture.weights)
            if not len(own := np.flatnonzero((start <= terms) & (terms < first))):
                continue
            part = chart.draw(terms[own] - start, uniforms.take(own, 1), given.take(own, 1))
            for row, values in zip(draws, part, strict=True):
                row[own] = values
        return draws


def choose(weights: Floats, uniforms: Floats) -> Ints:
    """Indices drawn in proportion to the weights."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges[:-1], uniforms * edges[-1])

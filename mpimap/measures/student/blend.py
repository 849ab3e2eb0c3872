"""The base measure that is the product of the columns' maps, plus mixtures in a few charts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.halton import Halton
from mpimap.measures.columns import Column, inside
from mpimap.measures.margins import Margin
from mpimap.measures.measure import CellSlices, Lines, Sensitivities, Slice
from mpimap.measures.product import Product
from mpimap.measures.student.chart import Chart
from mpimap.measures.student.edges import find_edges
from mpimap.measures.student.gradient import gradient
from mpimap.measures.student.lines import BlendLines
from mpimap.measures.student.scores import sensitivities
from mpimap.measures.student.slices import BlendCells, BlendSlice, draw_at_each
from mpimap.measures.student.tails import with_held_tails
from mpimap.trees import Tree, listed, number, numbered

_BLOCK = 2**12
_ISLAND_DRAWS = 2**8  # from each component
_FLOOR_DRAWS = 2**14
_MOST_FACTOR = 100.0  # rules draw from the base, so an island must stay a small part of it


def log_add(a: Floats, b: Floats) -> Floats:
    """log(e^a + e^b) for finite terms, several times faster than `np.logaddexp`."""
    gap = np.maximum(-np.abs(a - b), -50)
    return np.maximum(a, b) + np.log(1 + np.exp(gap, out=gap))


@dataclass(frozen=True, eq=False)
class Blend:
    """Its *terms* are the product, then each chart's components in turn."""

    columns: tuple[Column, ...]
    product_weight: float
    charts: tuple[Chart, ...]

    @property
    def product(self) -> Product:
        return Product(self.columns)

    @cached_property
    def term_weights(self) -> Floats:
        return np.concatenate([[self.product_weight], *(c.mixture.weights for c in self.charts)])

    @cached_property
    def leading(self) -> "Blend":
        """The marginal on all columns but the last."""
        return self.select(range(len(self.columns) - 1))

    def chart_terms(self) -> Iterator[tuple[Chart, int, int]]:
        """Each chart, and where its components start and stop among the terms."""
        stop = 1
        for chart in self.charts:
            start, stop = stop, stop + len(chart.mixture.weights)
            yield chart, start, stop

    def locate(self, points: Floats) -> tuple[Floats, Floats]:
        unit, log_jacobian = self.product.locate(points)
        product = log_jacobian + np.log(self.product_weight)
        return unit, reduce(log_add, (chart.logpdf(points) for chart in self.charts), product)

    def logpdf(self, points: Floats) -> Floats:
        return self.locate(points)[1]

    def log_terms(self, points: Floats) -> Floats:
        """The log of each weighted term at each point: (terms, count)."""
        product = self.product.logpdf(points) + np.log(self.product_weight)
        return np.vstack([product, *(chart.log_terms(points) for chart in self.charts)])

    def with_islands_kept(self, factor: Callable[[Floats], Floats]) -> "Blend":
        """The blend whose islands have their present masses once it is multiplied by `factor`.

        A correction is too smooth to tell an island from the rows that share some of its columns.
        """
        sequence = Halton(len(self.columns), _ISLAND_DRAWS, (0, 10)).points(0, _ISLAND_DRAWS)

        def kept(chart: Chart) -> Chart:
            count = len(chart.mixture.weights)
            uniforms = np.tile(sequence, count)
            points = chart.draw(np.arange(count).repeat(_ISLAND_DRAWS), uniforms, uniforms[:0])
            within = inside(self.columns, points).reshape(count, -1)
            means = (factor(points).reshape(count, -1) * within).sum(1) / within.sum(1).clip(1)
            return chart.with_weights(
                chart.mixture.weights / means.clip(1 / _MOST_FACTOR, _MOST_FACTOR)
            )

        return replace(self, charts=tuple(kept(own) if own.apart else own for own in self.charts))

    def with_floor_kept(self, factor: Callable[[Floats], Floats]) -> "Blend":
        """The blend whose product has no more than its present mass once multiplied by `factor`,
        a function on the unit cube. The product reaches corners where no row holds u down."""
        count = _FLOOR_DRAWS
        mean = factor(Halton(len(self.columns), count, (0, 11)).points(0, count)).mean()
        return replace(self, product_weight=self.product_weight / float(np.clip(mean, 1, 1e30)))

    def with_tails_held(
        self, margins: Sequence[Margin], factors: Mapping[int, Callable[[Floats], Floats]]
    ) -> "Blend":
        """The blend that has the rows' tails once some marginals are multiplied by `factors`.

        One with islands stays as it is, since their rows are no tail.
        """
        if not factors or any(chart.apart for chart in self.charts):
            return self
        edges = [edge for axis in factors for edge in find_edges(axis, margins[axis])]
        return replace(
            self, charts=tuple(with_held_tails(list(self.charts), margins, edges, factors))
        )

    def select(self, axes: Sequence[int]) -> "Blend":
        charts = tuple(chart.select(axes) for chart in self.charts)
        return Blend(self.product.select(axes).columns, self.product_weight, charts)

    def slice(self, given: Floats) -> Slice:
        return BlendSlice(self, given)

    def draw_at_each(self, given: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
        return draw_at_each(self, given, uniforms)

    def in_cells(self, given: Floats, low: Floats, high: Floats) -> CellSlices:
        return BlendCells(self, given, low, high)

    def with_columns(self, columns: tuple[Column, ...]) -> "Blend":
        return replace(self, columns=columns)

    def lines(self, given: Floats) -> Lines:
        return BlendLines(self, given)

    def gradient(self, points: Floats) -> Floats:
        return gradient(self, points)

    def sensitivities(self, budget: int) -> Sensitivities:
        return sensitivities(self, budget)

    def draw_terms(self, terms: Ints, uniforms: Floats, given: Floats) -> Floats:
        """Draws of the trailing columns from the chosen terms, given the leading columns.

        `uniforms` has a row for each trailing column.
        """
        draws = np.empty(uniforms.shape)
        if not len(draws):
            return draws
        own = np.flatnonzero(terms == 0)
        for column, row, along in zip(self.columns[len(given) :], draws, uniforms, strict=True):
            row[own] = column.from_unit(along[own])
        for chart, start, stop in self.chart_terms():
            if len(own := np.flatnonzero((start <= terms) & (terms < stop))):
                part = chart.draw(terms[own] - start, uniforms.take(own, 1), given.take(own, 1))
                for row, values in zip(draws, part, strict=True):
                    row[own] = values
        return draws

    def tree(self) -> Tree:
        charts = numbered(chart.tree() for chart in self.charts)
        own = {"family": "student", "product_weight": self.product_weight, "charts": charts}
        return self.product.tree() | own

    @classmethod
    def of_tree(cls, tree: Tree) -> "Blend":
        columns = Product.of_tree(tree).columns
        periodic = [column.periodic for column in columns]
        charts = tuple(Chart.of_tree(chart, periodic) for chart in listed(tree["charts"]))
        return cls(columns, number(tree, "product_weight", above=0), charts)

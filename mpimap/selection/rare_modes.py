"""What grids do to the mass of small, separate clusters, which a held-out score hardly minds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.halton import Halton
from mpimap.measures.columns import inside
from mpimap.measures.measure import Measure
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.chart import Chart
from mpimap.solve.problem import Solution

_DRAWS = 2**8  # from each component
_MOST_FACTOR = 100.0  # rules draw from the base, so an island must stay a small part of it


def _means(base: Blend, chart: Chart, function: Callable[[Floats], Floats]) -> Floats:
    """Of a function of points, under each component."""
    count = len(chart.mixture.weights)
    uniforms = np.tile(Halton(len(base.columns), _DRAWS, (0, 10)).points(0, _DRAWS), count)
    points = chart.draw(np.arange(count).repeat(_DRAWS), uniforms, uniforms[:0])
    within = inside(base.columns, points).reshape(count, -1)
    return (function(points).reshape(count, -1) * within).sum(1) / within.sum(1).clip(1)


def with_islands_kept(base: Measure, correction: Solution) -> Measure:
    """The base whose islands have their present masses after this correction.

    A correction is too smooth to tell an island from the rows that share some of its columns.
    """
    if not isinstance(base, Blend):
        return base

    def factor(points: Floats) -> Floats:
        exponent = correction.grids.evaluate(correction.values, base.product.locate(points)[0])
        return np.exp(exponent - correction.log_normaliser)

    def kept(chart: Chart) -> Chart:
        factors = _means(base, chart, factor).clip(1 / _MOST_FACTOR, _MOST_FACTOR)
        return chart.with_weights(chart.mixture.weights / factors)

    return replace(base, charts=tuple(kept(own) if own.apart else own for own in base.charts))

"""A blend's distribution function along its last column, at many values of the other columns."""

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betaln, stdtr

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import exp_below_zero, kernel, log_above_zero
from mpimap.measures.columns import Column
from mpimap.measures.margins import interpolant
from mpimap.measures.student.chart import Chart, chart_points

if TYPE_CHECKING:
    from mpimap.measures.student.blend import Blend

_CELLS, _KNEE = 2048, 2.0
_LEAST_SHARE = 1e-6  # of a term in a line; leaving out fainter ones halves the work


@lru_cache(maxsize=1024)
def _student_table(dof: float) -> Floats:
    """P(T < t) at even steps of t / (_KNEE + |t|). Between them, a line errs by about 1e-6."""
    steps = np.linspace(-1, 1, _CELLS + 1)[1:-1]
    return np.r_[0, stdtr(dof, _KNEE * steps / (1 - np.abs(steps))), 1, 1]


@kernel
def _conditionals(
    known: Floats,
    log_totals: Floats,
    least: float,
    circular: Floats,
    shapes: tuple[Floats, ...],
    kinds: Ints,
) -> tuple[Ints, Floats, Ints]:
    """For each line, the terms that have a share in it. Each is a Student law along the last axis.

    The components lie along the last axis of each of the `shapes`. Returns where each line's terms
    start; their shares, poles, and the slopes and offsets that make a standard score; and where
    their tables start.
    """
    poles, means, whiteners, heights, dofs = shapes
    last, count, place = len(known), len(dofs), 0
    starts = np.zeros(len(log_totals) + 1, np.int64)
    terms = np.empty((4, count * len(log_totals)))
    tables, centred = np.empty(terms.shape[1], np.uint32), np.empty((last + 1, count))
    white, spread, share = np.empty(count), np.empty(count), np.empty(count)
    for line, log_total in enumerate(log_totals):
        for k in range(count):
            spread[k], share[k] = 1.0, heights[k] - log_total
        for a in range(last + 1):
            x, row = known[a, line] if a < last else 0.0, centred[a]
            if a < last and circular[a]:
                for k in range(count):
                    local = 2 * min(max((x - poles[a, k]) / (1 + x * poles[a, k]), -1e6), 1e6)
                    share[k] += log_above_zero(1 + local * local / 4)
                    row[k] = local - means[a, k]
            else:
                for k in range(count):
                    row[k] = x - means[a, k]
            white[:] = 0
            for b in range(a + 1):
                entries, row = whiteners[a, b], centred[b]
                for k in range(count):
                    white[k] += entries[k] * row[k]
            if a < last:
                for k in range(count):
                    spread[k] += white[k] * white[k]
        for k in range(count):
            log_share = share[k] - (dofs[k] + last) / 2 * log_above_zero(spread[k])
            share[k] = exp_below_zero(min(log_share, 0.0))
            spread[k] = np.sqrt((dofs[k] + last) / spread[k])
        for k in range(count):
            # A faint share fades out, since the result would jump at a plain cut.
            terms[0, place], terms[1, place] = min(share[k], 2 * (share[k] - least)), poles[last, k]
            terms[2, place] = whiteners[last, last, k] * spread[k]
            terms[3, place], tables[place] = white[k] * spread[k], kinds[k] * (_CELLS + 2)
            place += share[k] > least
        starts[line + 1] = place
    return starts, terms, tables


@kernel
def _add_below(
    images: Floats,
    lines: Ints,
    circular: bool,
    starts: Ints,
    terms: Floats,
    tables: Ints,
    table: Floats,
    out: Floats,
) -> None:
    places, one = np.empty(np.max(starts[1:] - starts[:-1])), np.uint32(1)
    for row, line in enumerate(lines):
        own = slice(starts[line], starts[line + 1])
        shares, poles, slopes, offsets = terms[0][own], terms[1][own], terms[2][own], terms[3][own]
        first = tables[own]
        for node, x in enumerate(images[row]):
            total = 0.0
            if circular:
                # Past the point opposite its pole, a term's score starts again from −∞.
                for k in range(len(shares)):
                    below = 1 + x * poles[k]
                    total += shares[k] * (below < 0)
                    ratio = (x - poles[k]) / (below if below != 0 else 1e-100)
                    places[k] = 2 * ratio * slopes[k] + offsets[k]
                total *= np.sign(x)
            else:
                for k in range(len(shares)):
                    places[k] = x * slopes[k] + offsets[k]
            for k in range(len(shares)):
                places[k] = (places[k] / (_KNEE + abs(places[k])) + 1) * (_CELLS / 2)
            for k in range(len(shares)):
                cell = np.int32(places[k])
                entry = np.uint32(first[k] + np.uint32(cell))
                low = table[entry]
                total += shares[k] * (low + (places[k] - cell) * (table[entry + one] - low))
            out[row, node] += total


class _ChartLines:
    def __init__(self, chart: Chart, given: Floats, log_totals: Floats, least: float) -> None:
        mixture, last = chart.mixture, len(given)
        self._warp, self._circular = chart.warps[last], bool(mixture.circular[last])
        dofs, kinds = np.unique(mixture.dofs, return_inverse=True)
        self._table = np.concatenate([_student_table(dof + last) for dof in dofs])
        poles, means, whiteners, heights, powers = mixture.packed(float)
        # The peak heights of the marginal on the given axes.
        heights = heights + betaln(powers - 0.5, 0.5) - np.log(whiteners[:, last, last])
        parts = (poles, means, whiteners, heights, mixture.dofs)
        shapes = tuple(np.ascontiguousarray(np.moveaxis(part, 0, -1)) for part in parts)
        known, log_jacobian = chart_points(chart.warps[:last], mixture.circular[:last], given)
        self._terms = _conditionals(
            known, log_totals - log_jacobian, least, mixture.circular, shapes, kinds
        )

    def add_below(self, values: Floats, lines: Ints, out: Floats) -> None:
        images = self._warp(values)[0].reshape(out.shape)
        if self._circular:
            images = np.tan(images.clip(-np.pi, np.pi) / 2)
        _add_below(images, lines, self._circular, *self._terms, self._table, out)


@lru_cache(maxsize=256)
def _roomy(column: Column) -> Column:
    """The column's own map may reach 1, to the last digit, where the mixtures still have mass.

    This one follows it out to its rare values. Where that ends abruptly, this one goes on.
    """
    half = np.r_[0, 4.0**-12, 4.0 ** np.arange(-10, -3), np.arange(1, 32) / 64]
    shares = np.r_[half, 0.5, 1 - half[::-1]]
    knots, reach = column.from_unit(shares), np.ptp(column.to_unit.knots) / 2
    if column.low == -np.inf:
        knots[1] = min(knots[1], knots[2] - reach)
    if column.high == np.inf:
        knots[-2] = max(knots[-2], knots[-3] + reach)
    knots[0], knots[-1] = column.low, column.high
    kept = np.isfinite(knots)
    return replace(column, to_unit=interpolant(knots[kept], shares[kept], not kept.all()))


class BlendLines:
    def __init__(self, blend: "Blend", given: Floats) -> None:
        logs, log_totals = np.zeros(1), np.log([blend.term_weights.sum()])
        if len(given):
            logs, log_totals = blend.leading.product.logpdf(given), blend.leading.logpdf(given)
        self._own, self.column = blend.columns[-1], _roomy(blend.columns[-1])
        self._product = blend.product_weight * np.exp(logs - log_totals)
        least = _LEAST_SHARE if len(given) else 0.0
        self._charts = [_ChartLines(chart, given, log_totals, least) for chart in blend.charts]

    def __call__(self, unit: Floats, lines: Ints) -> Floats:
        values = self.column.from_unit(unit.ravel())
        below = self._product[lines, None] * self._own.to_unit(values)[0].reshape(unit.shape)
        for chart in self._charts:
            chart.add_below(values, lines, below)
        return below

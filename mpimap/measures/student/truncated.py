"""Draws from the base's terms inside a box, one column after another (Genz and Bretz).

No draw misses the box, so a far tail is integrated to the same relative accuracy as the bulk.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betaln, stdtr, stdtrit

from mpimap.arrays import Floats, Ints
from mpimap.measures.product import draw_between
from mpimap.measures.student.chart import Chart
from mpimap.measures.warp import Warp

if TYPE_CHECKING:
    from mpimap.measures.student.blend import Blend

_LEAST_TAIL = 1e-100  # SciPy's quantile fails on much smaller ones
_KNOTS, _REACH = 1024, 12.0  # past sinh(_REACH), a tail is a power law


@lru_cache(maxsize=1024)
def _tail_table(dof: float) -> Warp:
    """−log P(T > t) against asinh t. SciPy's functions would be nine tenths of a draw's cost."""
    knots = np.linspace(0, min(np.arcsinh(-stdtrit(dof, _LEAST_TAIL)), _REACH), _KNOTS)
    t = np.sinh(knots)
    depths = -np.log(stdtr(dof, -t))
    logs = -(dof + 1) / 2 * np.log1p(t**2 / dof) - betaln(dof / 2, 0.5) - np.log(dof) / 2
    return Warp(knots, depths, np.exp(logs + depths) * np.cosh(knots))


def _student_between(
    dof: float, low: Floats, high: Floats, uniforms: Floats
) -> tuple[Floats, Floats]:
    """Draws and masses. If low > high, the interval passes through infinity, as an arc may.

    The distribution function is taken modulo 1, in (−½, ½], which keeps both tails' digits.
    """
    table, ends = _tail_table(dof), np.r_[low, high]
    beyond = np.exp(-np.minimum(table(np.arcsinh(np.abs(ends)))[0], 700)) * np.isfinite(ends)
    start, stop = np.where(ends > 0, -beyond, beyond).reshape(2, -1)
    turns = (high > 0).astype(int) - (low > 0) + (low > high)
    masses = np.maximum(stop - start + turns, 0)
    tails = start + uniforms * masses
    tails -= np.rint(tails)
    depths = -np.log(np.maximum(np.abs(tails), _LEAST_TAIL))
    return -np.sinh(table.inverse(depths)) * np.sign(tails), masses


def _of_each(table: Floats, own: Ints) -> Floats:
    return table if table.shape[1] == 1 else table.take(own, 1)


def _chart_in_box(
    chart: Chart, chosen: Ints, given: Floats, limits: tuple[Floats, Floats], uniforms: Floats
) -> tuple[Floats, Floats]:
    """The chosen components have the same degrees of freedom."""
    dof, conditionals = float(chart.mixture.dofs[chosen[0]]), chart.given(chosen, given)
    draws, masses = np.empty(uniforms.shape), np.ones(len(chosen))
    for axis, (row, along, *ends) in enumerate(
        zip(draws, uniforms, *limits, strict=True), len(given)
    ):
        images = (np.where(np.isfinite(end), chart.image(axis, end), end) for end in ends)
        low, high = map(conditionals.scores, images)
        scores, shares = _student_between(dof + axis, low, high, along)
        masses *= shares
        row[:] = chart.value(axis, conditionals.from_scores(scores)).clip(*ends)
    return draws, masses


def draw_in_box(
    base: "Blend", terms: Ints, given: Floats, low: Floats, high: Floats, uniforms: Floats
) -> tuple[Floats, Floats]:
    """Draws of the columns that follow the given ones, and weights whose mean is a term's mass.

    `given`, `low` and `high` have a row for each axis, with one value or one for each draw.
    """
    draws, masses = np.empty(uniforms.shape), np.ones(len(terms))
    own, columns = np.flatnonzero(terms == 0), base.columns[len(given) :][: len(low)]
    limits = _of_each(low, own), _of_each(high, own)
    draws[:, own], masses[own] = draw_between(columns, *limits, uniforms[:, own])
    for chart, start, stop in base.chart_terms():
        within = np.flatnonzero((start <= terms) & (terms < stop))
        dofs = chart.mixture.dofs[terms[within] - start]
        for dof in np.unique(dofs):
            own = within[dofs == dof]
            known, limits = _of_each(given, own), (_of_each(low, own), _of_each(high, own))
            parts = _chart_in_box(chart, terms[own] - start, known, limits, uniforms[:, own])
            draws[:, own], masses[own] = parts
    return draws, masses

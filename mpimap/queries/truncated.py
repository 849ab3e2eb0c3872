"""Draws from the base's terms inside a box, one column after another (Genz and Bretz).

No draw misses the box, so a far tail is integrated to the same relative accuracy as the bulk.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import stdtr, stdtrit

from mpimap.arrays import Floats, Ints
from mpimap.model import student
from mpimap.model.base import Base, Chart

Limits = Sequence[tuple[float, float]]
_LEAST_TAIL = 1e-100  # SciPy's quantile fails on much smaller ones


def chart_terms(base: Base) -> Iterator[tuple[Chart, int, int]]:
    """Each chart, and where its components start and stop among the base's terms."""
    stop = 1
    for chart in base.charts:
        start, stop = stop, stop + len(chart.mixture.weights)
        yield chart, start, stop


def _student_between(
    dofs: Floats, low: Floats, high: Floats, uniforms: Floats
) -> tuple[Floats, Floats]:
    """Draws and masses. If low > high, the interval passes through infinity, as an arc may.

    The distribution function is taken modulo 1, in (−½, ½], which keeps both tails' digits.
    """
    start, stop = (np.where(z > 0, -1, 1) * stdtr(dofs, -np.abs(z)) for z in (low, high))
    turns = (high > 0).astype(int) - (low > 0) + (low > high)
    masses = np.maximum(stop - start + turns, 0)
    tails = start + uniforms * masses
    tails -= np.rint(tails)
    return stdtrit(dofs, np.maximum(np.abs(tails), _LEAST_TAIL)) * np.sign(tails), masses


def _chart_in_box(
    chart: Chart, chosen: Ints, given: Floats, limits: Limits, uniforms: Floats
) -> tuple[Floats, Floats]:
    mixture = chart.mixture
    roots = student.factorise(mixture.scales, np.log(mixture.weights), mixture.dofs)[0]
    dofs, masses = mixture.dofs[chosen], np.ones(len(chosen))
    draws, square = np.empty((len(limits), len(chosen))), dofs
    whites: list[Floats] = []
    for axis, ends in enumerate([*given[:, None], *limits]):
        warp, poles = chart.warps[axis], mixture.poles[chosen, axis]
        images = np.where(np.isfinite(ends), warp(np.array(ends))[0], ends)[:, None]
        if mixture.circular[axis]:
            images = 2 * np.tan(images / 2 - np.arctan(poles))
        centres = mixture.means[chosen, axis]
        for earlier, white in enumerate(whites):
            centres += roots[chosen, axis, earlier] * white
        widths = roots[chosen, axis, axis]
        if (row := axis - len(given)) < 0:
            whites.append((images[0] - centres) / widths)
        else:
            stretch = np.sqrt(square / (dofs + axis))
            low, high = (images - centres) / (widths * stretch)
            scores, shares = _student_between(dofs + axis, low, high, uniforms[row])
            masses *= shares
            whites.append(scores * stretch)
            image = centres + widths * whites[-1]
            if mixture.circular[axis]:
                image = (2 * np.arctan(image / 2) + 2 * np.arctan(poles) + np.pi) % (
                    2 * np.pi
                ) - np.pi
            draws[row] = warp.inverse(image).clip(*ends)
        square = square + whites[-1] ** 2
    return draws, masses


def draw_in_box(
    base: Base, terms: Ints, given: Floats, limits: Limits, uniforms: Floats
) -> tuple[Floats, Floats]:
    """Draws of the columns that follow the given ones, and weights whose mean is a term's mass."""
    draws, masses = np.empty((len(limits), len(terms))), np.ones(len(terms))
    own = np.flatnonzero(terms == 0)
    for column, ends, row, along in zip(
        base.columns[len(given) :], limits, draws, uniforms, strict=False
    ):
        start, stop = column.to_unit(np.array(ends))[0].clip(0, 1)
        row[own] = column.to_unit.inverse(start + along[own] * (stop - start)).clip(*ends)
        masses[own] *= stop - start
    for chart, start, stop in chart_terms(base):
        own = np.flatnonzero((start <= terms) & (terms < stop))
        parts = _chart_in_box(chart, terms[own] - start, given, limits, uniforms[:, own])
        draws[:, own], masses[own] = parts
    return draws, masses

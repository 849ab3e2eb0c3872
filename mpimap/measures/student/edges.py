"""Data that end abruptly. A mixture is smooth there, and would dip to half their density.

So the chart's warp is stretched near the edge, until the mixture's tail lies inside it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from mpimap.arrays import Floats
from mpimap.measures.margins import Margin, interpolant
from mpimap.measures.student.chart import Chart
from mpimap.measures.warp import Warp

_FEWEST_ROWS = 40
_KNOTS = 100
_CUT = 0.03  # of the mass near a declared bound
_LINE = np.sinh(np.linspace(-16, 6, 4001)) / np.sinh(6)  # in units of the part near the edge


@dataclass(frozen=True)
class Edge:
    axis: int
    sign: int  # 1 at the lower end, −1 at the upper; sign · value rises into the data
    places: Floats  # sign · value at the edge, and at a third and at all of the rows near it
    beyond: float  # the mass that stays outside
    declared: bool


def find_edges(margin: Margin, axis: int) -> list[Edge]:
    """The ends of a column at which the density does not fade, at a declared bound or not."""
    edges = []
    share = min(max(margin.size ** (-1 / 3), _FEWEST_ROWS / margin.size), 0.25)
    near = min(3 * share, 0.45)
    for sign, bound in () if margin.periodic else ((1, margin.low), (-1, margin.high)):
        shares = np.array([0, share / 4, share, near / 3, near])
        least, quarter, whole, *inner = sign * margin.quantiles(0.5 + sign * (shares - 0.5))
        spacing = (whole - least) / (share * margin.size)
        declared = least - sign * bound < 6 * spacing
        edge = sign * bound if declared else least - spacing
        # A level density puts a quarter of these rows in a quarter of their span; a ramp, in half.
        level = quarter - edge < (0.45 if declared else 0.36) * (whole - edge)
        enough = margin.size >= (1 if declared else 4) * _FEWEST_ROWS
        if level and enough and edge < inner[0] < inner[1]:
            # Mass past a bound costs nothing, and a far tail says little of the other columns.
            beyond = near * _CUT if declared else max(1 / margin.size, 1e-5)
            edges.append(Edge(axis, sign, np.array([edge, *inner]), beyond, bool(declared)))
    return edges


def sharpened(chart: Chart, edge: Edge) -> Chart:
    """Near the edge, the marginal becomes a plain estimate that knows of it. The rest stays."""
    marginal, warp = chart.mixture.select([edge.axis]), chart.warps[edge.axis].mirrored(edge.sign)
    (start, _, joint), log_slopes = warp(edge.places)
    line = start + (joint - start) * _LINE
    heights = np.exp(marginal.logpdf(edge.sign * line[None])) / marginal.weights.sum()
    masses = np.r_[0, np.cumsum((heights[1:] + heights[:-1]) / 2 * np.diff(line))]
    if not 4 * edge.beyond < masses[-1] < 0.9:
        return chart
    target = interpolant(edge.places, edge.beyond + (masses[-1] - edge.beyond) * np.r_[0, 1 / 3, 1])
    target.slopes[0] *= min(target.slopes[0] / target.slopes[1], 2) ** 0.5  # half of a noisy trend
    target.slopes[-1] = heights[-1] * np.exp(log_slopes[-1])

    shares = ndtr(np.linspace(ndtri(edge.beyond), ndtri(masses[-1]), _KNOTS))
    knots, values = target.inverse(shares), np.interp(shares, masses, line)
    slopes = np.exp(target(knots)[1]) / np.interp(values, line, heights)
    if not ((np.diff(knots) > 0) & (np.diff(values) > 0)).all():
        return chart
    rest = warp.knots > 2 * knots[-1] - knots[-2]
    parts = zip((knots, values, slopes), (warp.knots, warp.values, warp.slopes), strict=True)
    joined = Warp(*(np.r_[new, old[rest]] for new, old in parts))
    return chart.with_warp(edge.axis, joined.mirrored(edge.sign))


def held_out_changes(chart: Chart, edge: Edge, points: Floats, weights: Floats) -> Floats:
    """What sharpening does to the weighted log density of each row near the edge.

    It can do harm, where another column follows this one closely.
    """
    near = edge.sign * points[edge.axis] < edge.places[-1]
    points = points.compress(near, 1)
    changes = sharpened(chart, edge).logpdf(points) - chart.logpdf(points) + _CUT * edge.declared
    return changes.clip(-8, 8) * weights[near]

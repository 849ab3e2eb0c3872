"""Data that end abruptly. A mixture is smooth there, and would dip to half their density.

So the chart's warp is stretched near the edge, until the mixture's tail lies inside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from mpimap.arrays import Floats
from mpimap.measures.margins import Margin, interpolant
from mpimap.measures.student.chart import Chart
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.warp import Warp

_FEWEST_ROWS = 40
_KNOTS = 100
_CUT = 0.01  # of the mass near a declared bound
_LINE = np.sinh(np.linspace(-16, 6, 4001)) / np.sinh(6)  # in units of the part near the edge
_WIDE_LINE = np.sinh(np.linspace(-5, 5, 4001)) / 4  # in units of the rows' range


@dataclass(frozen=True)
class Edge:
    axis: int
    sign: int  # 1 at the lower end, −1 at the upper; sign · value rises into the data
    places: Floats  # sign · value at the edge, and at a third and at all of the rows near it
    beyond: float  # the mass that stays outside
    declared: bool
    rows: float  # near it


def find_edges(axis: int, margin: Margin) -> list[Edge]:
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
            edges.append(
                Edge(
                    axis, sign, np.array([edge, *inner]), beyond, bool(declared), near * margin.size
                )
            )
    return edges


def _cumulated(marginal: Mixture, line: Floats, sign: int) -> tuple[Floats, Floats]:
    """The density and the distribution function of sign · value along a rising line."""
    heights = np.exp(marginal.logpdf(sign * line[None])) / marginal.weights.sum()
    return heights, np.r_[0, np.cumsum((heights[1:] + heights[:-1]) / 2 * np.diff(line))]


def _target(edge: Edge, mass: float, height: float) -> Warp:
    """The distribution function near the edge, which ends at this mass with this density.

    The density is a plain slope, unless the rows clearly say otherwise.
    """
    shares = edge.beyond + (mass - edge.beyond) * np.r_[0, 1 / 3, 1]
    mean = (mass - edge.beyond) / (edge.places[-1] - edge.places[0])
    plain = Warp(edge.places[::2].copy(), shares[::2].copy(), np.r_[mean**2 / height, height])
    noise = (mass - edge.beyond) * np.sqrt(2 / 9 / edge.rows)
    if abs(plain(edge.places)[0][1] - shares[1]) < 3 * noise:
        return plain
    target = interpolant(edge.places, shares)
    target.slopes[0] *= min(target.slopes[0] / target.slopes[1], 2) ** 0.5  # half of a noisy trend
    target.slopes[-1] = height
    return target


def _sharpened(chart: Chart, edge: Edge) -> Chart:
    """Near the edge, the marginal becomes a plain estimate that knows of it. The rest stays."""
    marginal, warp = chart.mixture.select([edge.axis]), chart.warps[edge.axis].mirrored(edge.sign)
    (start, _, joint), log_slopes = warp(edge.places)
    line = start + (joint - start) * _LINE
    heights, masses = _cumulated(marginal, line, edge.sign)
    if not 4 * edge.beyond < masses[-1] < 0.9:
        return chart
    target = _target(edge, masses[-1], heights[-1] * np.exp(log_slopes[-1]))

    shares = ndtr(np.linspace(ndtri(edge.beyond), ndtri(masses[-1]), _KNOTS))
    knots, values = target.inverse(shares), np.interp(shares, masses, line)
    slopes = np.exp(target(knots)[1]) / np.interp(values, line, heights)
    if not ((np.diff(knots) > 0) & (np.diff(values) > 0)).all():
        return chart
    if not edge.declared:
        # Rows can only suggest an edge, so half of the mass past it keeps the mixture's own tail.
        outer = np.interp(edge.beyond / 2, masses, line)
        knots = np.r_[knots[0] - 2 * (values[0] - outer) / slopes[0], knots]
        values, slopes = np.r_[outer, values], np.r_[min(np.exp(log_slopes[0]), slopes[0]), slopes]
    rest = warp.knots > 2 * knots[-1] - knots[-2]
    parts = zip((knots, values, slopes), (warp.knots, warp.values, warp.slopes), strict=True)
    joined = Warp(*(np.r_[new, old[rest]] for new, old in parts))
    return chart.with_warp(edge.axis, joined.mirrored(edge.sign))


def _levelled(chart: Chart, axis: int, scores: Warp) -> Chart:
    """With the marginal under which these are a column's normal scores.

    A few components over rows that end abruptly heap up in the middle, which this undoes.
    """
    marginal, ends = chart.mixture.select([axis]), chart.warps[axis](scores.knots[[0, -1]])[0]
    line = ends.mean() + np.ptp(ends) * _WIDE_LINE
    heights, masses = _cumulated(marginal, line, 1)
    shares, normal = ndtr(scores.values), np.exp(-(scores.values**2) / 2) / np.sqrt(2 * np.pi)
    values = np.interp(shares * masses[-1], masses, line)
    slopes = normal * scores.slopes * masses[-1] / np.interp(values, line, heights)
    if not (np.diff(values) > 0).all():
        return chart
    return chart.with_warp(axis, Warp(scores.knots, values, slopes))


@dataclass(frozen=True)
class Mend:
    """Sharpens an edge or, given the column's normal scores, levels its column.

    Either can do harm, where another column follows this one closely.
    """

    edge: Edge
    scores: Warp | None = None

    def __call__(self, chart: Chart) -> Chart:
        if self.scores:
            return _levelled(chart, self.edge.axis, self.scores)
        return _sharpened(chart, self.edge)

    @property
    def doubt(self) -> float:
        """The standard errors by which it may validate worse, and still be made."""
        return 1.0 if self.scores else 2.0

    def changes(self, old: Chart, new: Chart, points: Floats, weights: Floats) -> Floats:
        """What it does to the weighted log density of each row that it affects."""
        edge, cut = self.edge, 0.0
        if not self.scores:
            near = edge.sign * points[edge.axis] < edge.places[-1]
            points, weights, cut = points.compress(near, 1), weights[near], _CUT * edge.declared
        return (new.logpdf(points) - old.logpdf(points) + cut).clip(-8, 8) * weights


def mends_for(edges: list[Edge], scores: Sequence[Warp] | None) -> list[Mend]:
    """In the order in which to make them. `scores` is for a chart that is straight."""
    columns = {edge.axis: edge for edge in edges}.items()
    levelling = [
        Mend(edge, scores[axis]) for axis, edge in columns if scores and len(scores[axis].knots) > 2
    ]
    return levelling + list(map(Mend, edges))

"""A panel of two columns, of which at least one has values with masses of their own.

Each axis has *points*, which are drawn one by one, or a *span*, or both. Two spans make contours,
a point and a span a violin, and two points a box. Each part is shaded for its own mass, so the
shaded regions together hold the same shares of the whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection

from mpimap.arrays import Floats
from mpimap.frontends.axis import Axis
from mpimap.frontends.plots import panels
from mpimap.frontends.plots.layer import Layer
from mpimap.frontends.profiles import Discrete
from mpimap.frontends.surface import Surface

_MOST_POINTS = 12  # more numbers than these in view are drawn as a span
_SPAN_NODES = 48
_FINENESS = 0.6  # of a plain panel's nodes, since each one here takes an integral over a cell
_FILL = 0.45  # of a point's room, on each side of it


@dataclass(frozen=True)
class Side:
    """One axis of a panel, for one density."""

    axis: Axis
    points: Floats
    room: Floats
    largest: float  # the mass whose marks fill their room
    span: Floats  # its nodes, of which some may lie out of view
    step: float  # between the values of a span that are not continuous, or else 1

    @classmethod
    def of(cls, layer: Layer, axis: Axis) -> "Side":
        profile, none = layer.profiles[axis.name], np.empty(0)
        points, room = profile.points(axis), profile.room(axis)
        span = layer.nodes(axis, _FINENESS) if layer.reaches(axis) else none
        marks = profile.moved(axis, profile.quantiles((np.arange(_SPAN_NODES) + 0.5) / _SPAN_NODES))
        if not (profile.smooth or axis.levels) and len(points) > _MOST_POINTS:
            span = np.union1d(points[:: 1 + len(points) // _SPAN_NODES], [*marks, points[-1]])
            points = room = none
        elif len(span):  # the mass out of view counts in the heights of contours
            span = np.union1d(span, marks[(marks < span[0]) | (marks > span[-1])])
        largest = (
            1 if profile.smooth or not len(points) else np.exp(layer.masses(axis).values.max())
        )
        step = profile.step if isinstance(profile, Discrete) else 1.0
        return cls(axis, points, room, largest, span[span > 0] if axis.log else span, step)

    @property
    def unstretched(self) -> Axis:
        """For the points, since a mass is the same on a logarithmic axis."""
        return replace(self.axis, log=False)


def _heights(logs: Floats, places: Sequence[Floats], masses: Floats) -> Floats:
    """Those above which a table holds these shares of its own mass."""
    cells = np.exp(logs - logs.max())
    for widths in np.ix_(*map(np.gradient, places)):
        cells = cells * widths
    order = np.argsort(-logs, axis=None)
    held = np.cumsum(cells.ravel()[order])
    return logs.ravel()[order][np.searchsorted(held, masses * held[-1])]


@dataclass(frozen=True)
class Style:
    colour: str
    masses: Floats  # of the contours, falling
    number: int  # of the density, among `count`
    count: int


def draw_mixed(panel: Any, layer: Layer, across: Side, upward: Side, style: Style) -> None:
    logpdf = layer.density.marginal([across.axis.name, upward.axis.name]).logpdf

    def logs(axes: list[Axis], nodes: list[Floats]) -> Surface:
        return Surface.of_logs(logpdf, axes, nodes)

    if len(across.span) and len(upward.span):
        surface = logs([across.axis, upward.axis], [across.span, upward.span])
        heights = _heights(surface.values, surface.places, style.masses)
        panels.draw_contours(panel, surface, heights, style.colour, style.count == 1)
    if len(across.points) and len(upward.span):
        slices = logs([across.unstretched, upward.axis], [across.points, upward.span]).values
        _draw_violins(panel, slices, across, upward, style, upright=True)
    if len(across.span) and len(upward.points):
        slices = logs([across.axis, upward.unstretched], [across.span, upward.points]).values.T
        _draw_violins(panel, slices, upward, across, style, upright=False)
    if len(across.points) and len(upward.points):
        table = logs([across.unstretched, upward.unstretched], [across.points, upward.points])
        _draw_boxes(panel, np.exp(table.values), across, upward, style)


def _draw_violins(
    panel: Any, slices: Floats, at: Side, along: Side, style: Style, upright: bool
) -> None:
    """A violin's greatest width goes with the root of its mass."""
    room = at.room / style.count
    middles = at.points + 2 * _FILL * room * (style.number - (style.count - 1) / 2)
    coarse = along.axis.places(along.span)
    held = np.trapezoid(np.exp(slices), coarse) / along.step
    reaches = _FILL * room * np.sqrt(np.minimum(held / at.largest, 1))
    # Between the nodes too, so that a shade ends where it should.
    places = np.interp(np.arange(4 * len(coarse) - 3) / 4, np.arange(len(coarse)), coarse)
    nodes, shapes, faces = along.axis.values(places), [], []
    for coarse_logs, middle, reach in zip(slices, middles, reaches, strict=True):
        if not np.isfinite(coarse_logs.max()):
            continue
        logs = np.interp(places, coarse, coarse_logs.clip(coarse_logs.max() - 50))
        widths = reach * np.exp(logs - logs.max())
        shades = panels.shades(style.colour, len(style.masses))
        for height, shade in zip(_heights(logs, [places], style.masses), shades, strict=True):
            for run in np.ma.clump_unmasked(np.ma.masked_less(logs, height)):
                sides = np.r_[middle - widths[run], (middle + widths[run])[::-1]]
                shapes.append(np.c_[sides, np.r_[nodes[run], nodes[run][::-1]]])
                faces.append(shade)
    shapes = [shape if upright else shape[:, ::-1] for shape in shapes]
    marks = PolyCollection(
        shapes, facecolors=faces, edgecolors=style.colour, linewidths=0.6, zorder=1.6
    )
    panel.add_collection(marks, autolim=False)


def _draw_boxes(panel: Any, masses: Floats, across: Side, upward: Side, style: Style) -> None:
    """A box's area goes with its mass."""
    sizes = _FILL * np.sqrt(masses / min(across.largest, upward.largest))
    i, j = np.nonzero(sizes > 0.01)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    halves = sizes[i, j, None] * np.c_[across.room[i], upward.room[j]]
    shapes = np.c_[across.points[i], upward.points[j]][:, None] + corners * halves[:, None]
    face = panels.shades(style.colour, 2)[1:] if style.count == 1 else "none"
    marks = PolyCollection(
        list(shapes), facecolors=face, edgecolors=style.colour, linewidths=0.8, zorder=1.65
    )
    panel.add_collection(marks, autolim=False)

"""A corner plot's diagonal: each column's curve, bars or stems."""

from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.frontends.axis import Axis
from mpimap.frontends.plots import panels
from mpimap.frontends.plots.frame import Frame
from mpimap.frontends.plots.layer import Layer
from mpimap.frontends.plots.panels import COLOURS
from mpimap.frontends.plots.rows import Rows

# In kT. On a shorter scale, ripples that are nothing beside kT would look like basins.
_LEAST_TOP, _MOST_TOP = 5, 15


def top_energy(highest: float, kt: float, ceiling: float | None) -> float:
    return ceiling or float(np.clip(highest, _LEAST_TOP * kt, _MOST_TOP * kt))


def draw_diagonal(
    frame: Frame,
    layers: list[Layer],
    rows: Rows | None,
    confidence: float | None,
    kt: float | None,
    ceiling: float | None,
) -> None:
    for k, axis in enumerate(frame.axes):
        panel = frame.panels[k, k]
        for number, (layer, colour) in enumerate(zip(layers, COLOURS, strict=False)):
            if layer.has_points(axis):
                shares = (
                    rows.shares(k, layer.profiles[axis.name].points(axis))
                    if rows and not number
                    else None
                )
                _draw_points(panel, layer, axis, (number, len(layers)), shares, confidence, kt)
            if layer.reaches(axis):
                curve = layer.curve(axis, confidence).converted(kt)
                panels.draw_curve(panel, curve, colour)
                if rows and layer is layers[0]:
                    profile = layer.profiles[axis.name]
                    atoms = profile.points(axis)  # no bin may straddle one at the end
                    bins = rows.histogram(k, profile.cut(axis) if len(atoms) else axis, atoms)
                    panels.draw_histogram(panel, *bins, curve, kt)
    diagonal = [frame.panels[k, k] for k in range(len(frame.axes))]
    tops = [1.08 * panel.dataLim.y1 for panel in diagonal]
    for panel, top in zip(diagonal, tops, strict=True):
        if kt:  # one scale for all, with room beneath a curve that is flat
            panel.set_ylim(np.array([-0.03, 1]) * top_energy(max(tops), kt, ceiling))
        else:
            panel.set_ylim(0, top if top > 0 else 1)


def _draw_points(
    panel: Any,
    layer: Layer,
    axis: Axis,
    turn: tuple[int, int],
    shares: Floats | None,
    confidence: float | None,
    kt: float | None,
) -> None:
    """The masses of single values, and their `shares` of any rows."""
    profile, logs, colour = (
        layer.profiles[axis.name],
        layer.masses(axis, confidence),
        COLOURS[turn[0]],
    )
    if profile.smooth:
        panels.draw_stems(panel, logs.converted(None), colour, turn)
    elif kt:
        panels.draw_energy_levels(panel, logs.converted(kt), profile.room(axis), colour)
    else:
        panels.draw_bars(panel, logs.converted(None), profile.room(axis), colour, turn)
    if shares is not None:
        points, heights = logs.nodes[0][shares > 0], shares[shares > 0]
        if kt and not profile.smooth:
            heights = kt * (logs.values.max() - np.log(heights))
        panels.draw_shares(panel, points, heights, of_panel=profile.smooth)

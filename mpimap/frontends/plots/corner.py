"""The corner plot: each column's marginal on the diagonal, and each pair's below it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.frontends.axis import Axis, Profile, checked
from mpimap.frontends.plots import panels
from mpimap.frontends.plots.figures import formula, label, style
from mpimap.frontends.plots.frame import Frame
from mpimap.frontends.plots.key import add_colour_bar, add_legend
from mpimap.frontends.plots.layer import Layer
from mpimap.frontends.plots.panels import COLOURS
from mpimap.frontends.plots.rows import Rows
from mpimap.frontends.plots.titles import add_titles
from mpimap.frontends.surface import check_size
from mpimap.io.readers.table import listing
from mpimap.io.source import Bounds
from mpimap.queries import arguments
from mpimap.queries.density import Density

LEVELS = (0.68, 0.95)
_MOST_COLUMNS = 32  # whose picture is 9,000 pixels wide
# In kT. On a shorter scale, ripples that are nothing beside kT would look like basins.
_LEAST_TOP, _MOST_TOP = 5, 15


def corner(
    density: Density | Sequence[Density],
    *,
    labels: Sequence[str] | None = None,
    levels: Any = LEVELS,
    titles: bool = False,
    log: Any = (),
    latex: Mapping[Any, str] | None = None,
    rows: Rows | None = None,
    confidence: float | None = None,
    kt: float | None = None,
    ceiling: float | None = None,
    ranges: Mapping[str, Bounds] | None = None,
    points: int | None = None,
) -> Figure:
    """Of one density, or of several that `labels` name in a legend. The first sets the columns.

    Contours enclose the masses in `levels`. With a `kt`, it shows free energies up to `ceiling`;
    with a `confidence`, bands.
    """
    densities = _densities(density)
    legend, names = _legend_names(labels, len(densities)), densities[0].columns
    masses = np.unique(arguments.shares(levels, "each level"))[::-1]
    if not len(masses):
        raise InputError("a plot needs at least one level")
    if len(names) > _MOST_COLUMNS:
        raise InputError(
            f"the plot has {len(names)} columns, and the limit is {_MOST_COLUMNS}: choose some"
        )
    check_size(points or 1, min(len(names), 2))
    layers = [Layer(part, points, tails=bool(kt)) for part in _parts(densities, legend)]
    # A rare state far from the rest is what a free energy is drawn for.
    core, logs = None if kt else max(masses[0], *LEVELS), _named(names, log)
    sides = ranges or {}
    axes = [_shared_axis(layers, name, sides.get(name), name in logs, core) for name in names]
    rows = rows and _beneath(rows, layers[0], axes)
    height = _energy(kt) if kt else None
    landscapes = kt and len(layers) == 1
    with style():
        texts = _texts(densities, latex or {})
        frame = Frame(axes, texts, height or (_density(axes[0]) if len(axes) == 1 else None))
        _draw_diagonal(frame, layers, rows, confidence, kt, ceiling)
        if kt and landscapes:
            _draw_landscapes(frame, layers[0], masses, kt, ceiling)
        else:
            _draw_contours(frame, layers, masses)
        if rows:
            dots = rows.dots()
            for j, i in combinations(range(len(axes)), 2):
                panels.draw_dots(frame.panels[i, j], dots[j], dots[i])
        if titles:
            add_titles(frame, [layer.density for layer in layers])
        drawn = masses[:0] if landscapes or len(axes) == 1 else masses
        add_legend(frame, legend, drawn, confidence, rows is not None)
        return frame.finished()


def _densities(given: Any) -> list[Density]:
    densities = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(density, Density) for density in densities):
        raise InputError("a plot needs a Density, such as a fit's density_, or a list of them")
    if not 0 < len(densities) <= len(COLOURS):
        raise InputError(f"a plot shows 1 to {len(COLOURS)} densities, not {len(densities)}")
    return densities


def _legend_names(labels: Sequence[str] | None, count: int) -> list[str]:
    if labels is None:
        return [f"density {k + 1}" for k in range(count)] if count > 1 else []
    names = [labels] if isinstance(labels, str) else list(map(str, labels))
    if len(names) != count:
        raise InputError(f"give one label for each density: {count}, not {len(names)}")
    return names


def _named(names: Sequence[str], keys: Any) -> list[str]:
    return [names[place] for place in arguments.places(names, keys)]


def _parts(densities: list[Density], legend: list[str]) -> list[Density]:
    """Each density's marginal on the columns that it shares with the first."""
    parts, names = densities[:1], densities[0].columns
    for density, called in zip(densities[1:], legend[1:], strict=True):
        if not (shared := [name for name in names if name in density.columns]):
            raise InputError(f"{called} has none of the columns {listing(names)}")
        parts.append(density.marginal(shared))
    return parts


def _shared_axis(
    layers: list[Layer], name: str, sides: Bounds | None, log: bool, core: float | None
) -> Axis:
    """It holds each density's own axis, or is one period. A picture has both of its edges."""
    profiles = [layer.profiles[name] for layer in layers if name in layer.profiles]
    profiles = [profile for profile in profiles if profile.periodic][:1] or profiles
    own = [profile.axis(sides, log, core) for profile in profiles]
    low, high = min(axis.low for axis in own), max(axis.high for axis in own)
    return checked(Axis(name, low, high, False, log))


def _beneath(rows: Rows, layer: Layer, axes: list[Axis]) -> Rows:
    if len(rows.points) != len(axes):
        raise InputError(f"the rows have {len(rows.points)} columns, and the plot has {len(axes)}")
    moved = map(Profile.moved, layer.profiles.values(), axes, rows.points)
    return replace(rows, points=np.array(list(moved)))


def _texts(densities: list[Density], latex: Mapping[Any, str]) -> dict[str, str]:
    """For each column, the first label that can be drawn, or else its name."""
    texts = dict(
        zip(_named(densities[0].columns, latex), map(formula, latex.values()), strict=True)
    )
    for density in densities:
        for name, text in zip(density.columns, density.labels, strict=True):
            texts[name] = texts.get(name) or formula(text)
    return {name: text or label(name) for name, text in texts.items()}


def _energy(kt: float) -> str:
    return "free energy / kT" if kt == 1 else f"free energy (kT = {kt:.4g})"


def _density(axis: Axis) -> str:
    return "density of the logarithm" if axis.log else "density"


def _top(highest: float, kt: float, ceiling: float | None) -> float:
    return ceiling or float(np.clip(highest, _LEAST_TOP * kt, _MOST_TOP * kt))


def _draw_diagonal(
    frame: Frame,
    layers: list[Layer],
    rows: Rows | None,
    confidence: float | None,
    kt: float | None,
    ceiling: float | None,
) -> None:
    for k, axis in enumerate(frame.axes):
        panel = frame.panels[k, k]
        for layer, colour in zip(layers, COLOURS, strict=False):
            if layer.reaches(axis):
                curve = layer.curve(axis, confidence).converted(kt)
                panels.draw_curve(panel, curve, colour)
                if rows and layer is layers[0]:
                    panels.draw_histogram(panel, *rows.histogram(k, axis), curve, kt)
    diagonal = [frame.panels[k, k] for k in range(len(frame.axes))]
    tops = [1.08 * panel.dataLim.y1 for panel in diagonal]
    for panel, top in zip(diagonal, tops, strict=True):
        if kt:  # one scale for all, with room beneath a curve that is flat
            panel.set_ylim(np.array([-0.03, 1]) * _top(max(tops), kt, ceiling))
        else:
            panel.set_ylim(0, top if top > 0 else 1)


def _draw_contours(frame: Frame, layers: list[Layer], masses: Floats) -> None:
    for j, i in combinations(range(len(frame.axes)), 2):
        axes = [frame.axes[j], frame.axes[i]]
        for layer, colour in zip(layers, COLOURS, strict=False):
            if layer.reaches(*axes):
                logs, heights = layer.pair(axes, masses)
                panels.draw_contours(frame.panels[i, j], logs, heights, colour, len(layers) == 1)
                panels.draw_specks(frame.panels[i, j], logs, heights[0], colour)


def _draw_landscapes(
    frame: Frame, layer: Layer, masses: Floats, kt: float, ceiling: float | None
) -> None:
    energies = {}
    for j, i in combinations(range(len(frame.axes)), 2):
        logs, heights = layer.pair([frame.axes[j], frame.axes[i]], masses)
        panels.draw_specks(frame.panels[i, j], logs, heights[0], panels.DEEPEST)
        energies[i, j] = logs.converted(kt)
    if energies:
        top = _top(max(energy.values.max() for energy in energies.values()), kt, ceiling)
        filled = [panels.draw_landscape(frame.panels[at], e, top) for at, e in energies.items()]
        add_colour_bar(frame, filled[0], _energy(kt))

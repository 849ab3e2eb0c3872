"""The corner plot: each column's marginal on the diagonal, and each pair's below it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.frontends.axis import Axis
from mpimap.frontends.plots import panels
from mpimap.frontends.plots.diagonal import draw_diagonal, top_energy
from mpimap.frontends.plots.figures import formula, label, style
from mpimap.frontends.plots.frame import Frame
from mpimap.frontends.plots.key import add_colour_bar, add_legend
from mpimap.frontends.plots.layer import Layer
from mpimap.frontends.plots.mixed import Side, Style, draw_mixed
from mpimap.frontends.plots.panels import COLOURS
from mpimap.frontends.plots.rows import Rows
from mpimap.frontends.plots.shared import level_count, shared_axis
from mpimap.frontends.plots.titles import add_titles
from mpimap.frontends.surface import check_size
from mpimap.io.readers.table import listing
from mpimap.io.source import Bounds
from mpimap.queries import arguments
from mpimap.queries.density import Density

LEVELS = (0.68, 0.95)
_MOST_COLUMNS = 32  # whose picture is 9,000 pixels wide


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
    axes = [shared_axis(layers, name, sides.get(name), name in logs, core) for name in names]
    rows = rows and _beneath(rows, layers[0], axes)
    height = _energy(kt) if kt else None
    landscapes = kt and len(layers) == 1
    with style():
        texts = _texts(densities, latex or {})
        for axis in axes:
            if axis.levels and len(axis.levels) < (count := level_count(layers, axis.name)):
                texts[axis.name] += f" (top {len(axis.levels)} of {count})"
        frame = Frame(
            axes, texts, height or (_density(axes[0], layers[0]) if len(axes) == 1 else None)
        )
        draw_diagonal(frame, layers, rows, confidence, kt, ceiling)
        if kt and landscapes:
            _draw_landscapes(frame, layers[0], masses, kt, ceiling)
        else:
            _draw_contours(frame, layers, masses)
        shaded = _draw_mixed(frame, layers, masses)
        if rows:
            dots = _scattered(rows.dots(), layers[0], axes)
            for j, i in combinations(range(len(axes)), 2):
                panels.draw_dots(frame.panels[i, j], dots[j], dots[i])
        if titles:
            add_titles(frame, [layer.density for layer in layers])
        shaded |= not landscapes and any(map(layers[0].is_plain, axes))
        drawn = masses if shaded and len(axes) > 1 else masses[:0]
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


def _scattered(dots: Floats, layer: Layer, axes: list[Axis]) -> Floats:
    """Rows at one point are spread over its room, or they would hide each other."""
    rng = np.random.default_rng(0)
    for values, axis in zip(dots, axes, strict=True):
        profile = layer.profiles[axis.name]
        own = np.isin(values, points := profile.points(axis))
        room = profile.room(axis)[np.searchsorted(points, values[own])]
        values[own] += room * rng.uniform(-0.3, 0.3, len(room))
    return dots


def _beneath(rows: Rows, layer: Layer, axes: list[Axis]) -> Rows:
    if len(rows.points) != len(axes):
        raise InputError(f"the rows have {len(rows.points)} columns, and the plot has {len(axes)}")
    moved = [layer.profiles[a.name].moved(a, own) for a, own in zip(axes, rows.points, strict=True)]
    return replace(rows, points=np.array(moved))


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


def _density(axis: Axis, layer: Layer) -> str:
    if not layer.profiles[axis.name].smooth:
        return "probability"
    return "density of the logarithm" if axis.log else "density"


def _draw_mixed(frame: Frame, layers: list[Layer], masses: Floats) -> bool:
    """Returns whether it shaded any region, which boxes alone do not."""
    side, shaded = cache(Side.of), False
    for j, i in combinations(range(len(frame.axes)), 2):
        axes = [frame.axes[j], frame.axes[i]]
        for number, layer in enumerate(layers):
            if all(axis.name in layer.profiles for axis in axes) and not layer.is_plain(*axes):
                style = Style(COLOURS[number], masses, number, len(layers))
                across, upward = (side(layer, axis) for axis in axes)
                draw_mixed(frame.panels[i, j], layer, across, upward, style)
                shaded |= len(across.span) + len(upward.span) > 0
    return shaded


def _draw_contours(frame: Frame, layers: list[Layer], masses: Floats) -> None:
    for j, i in combinations(range(len(frame.axes)), 2):
        axes = [frame.axes[j], frame.axes[i]]
        for layer, colour in zip(layers, COLOURS, strict=False):
            if layer.is_plain(*axes) and layer.reaches(*axes):
                logs, heights = layer.pair(axes, masses)
                panels.draw_contours(frame.panels[i, j], logs, heights, colour, len(layers) == 1)
                panels.draw_specks(frame.panels[i, j], logs, heights[0], colour)


def _draw_landscapes(
    frame: Frame, layer: Layer, masses: Floats, kt: float, ceiling: float | None
) -> None:
    energies = {}
    for j, i in combinations(range(len(frame.axes)), 2):
        if not layer.is_plain(*(axes := [frame.axes[j], frame.axes[i]])):
            continue
        logs, heights = layer.pair(axes, masses)
        panels.draw_specks(frame.panels[i, j], logs, heights[0], panels.DEEPEST)
        energies[i, j] = logs.converted(kt)
    if energies:
        top = top_energy(max(energy.values.max() for energy in energies.values()), kt, ceiling)
        filled = [panels.draw_landscape(frame.panels[at], e, top) for at, e in energies.items()]
        add_colour_bar(frame, filled[0], _energy(kt))

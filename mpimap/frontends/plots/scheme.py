"""A fit's component grids and their coefficients."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from mpimap.arrays import Floats, Ints
from mpimap.errors import InputError
from mpimap.frontends.plots.figures import INK, WARM, label, style
from mpimap.model.report import Report

_SIDE = 0.66  # of a grid's picture, in levels
_MOST_NUMBERED = 60


def scheme(report: Report) -> Figure:
    if not report.get("components"):
        raise InputError(f"this fit, by the method {report['method']}, has no component grids")
    levels = np.array([component["levels"] for component in report["components"]])
    coefficients = np.array([component["coefficient"] for component in report["components"]])
    draw = _tableau if levels.shape[1] == 2 else _matrix
    with style():
        return draw(levels, coefficients, [label(name) for name in report["columns"]])


def _colour(coefficient: float) -> str:
    return INK if coefficient >= 0 else WARM


def _tableau(levels: Ints, coefficients: Floats, names: list[str]) -> Figure:
    """Each grid is drawn at the place of its two levels."""
    low, high = levels.min(0) - 0.6, levels.max(0) + 0.6
    figure = Figure(figsize=tuple(0.7 * (high - low) + 1), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    for level, coefficient in zip(levels, coefficients, strict=True):
        (left, bottom), colour = level + (0, 0.08) - _SIDE / 2, _colour(coefficient)
        for axis, entry in enumerate(level.clip(max=6)):  # finer lines would merge
            cuts = np.linspace(0, _SIDE, 2**entry + 1)
            lines = np.stack(np.broadcast_arrays(cuts[:, None], [0, _SIDE]), axis=-1)
            lines = (lines[..., ::-1] if axis else lines) + (left, bottom)
            axes.add_collection(LineCollection(list(lines), colors=colour, linewidths=0.3))
        axes.add_patch(Rectangle((left, bottom), _SIDE, _SIDE, fill=False, color=colour, lw=0.8))
        axes.text(level[0], bottom - 0.04, f"{coefficient:+.3g}", ha="center", va="top", size=7)
    for ruler, name in zip((axes.xaxis, axes.yaxis), names, strict=True):
        ruler.set_major_locator(MaxNLocator(24, integer=True, min_n_ticks=1))
        ruler.set_label_text(f"level along {name}")
    return figure


def _matrix(levels: Ints, coefficients: Floats, names: list[str]) -> Figure:
    """One column for each grid: its coefficient above, and its levels below."""
    count, d = levels.shape
    size = (2 + 0.2 * min(max(count, 6), _MOST_NUMBERED), 2 + 0.25 * d)
    figure = Figure(figsize=size, layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(1.2, 0.25 * d))
    above.bar(range(count), coefficients, color=[_colour(value) for value in coefficients])
    above.axhline(0, color="black", linewidth=0.5)
    above.set_ylabel("coefficient")
    shades = np.ma.masked_equal(levels.T, 0)
    image = below.imshow(shades, "Blues", aspect="auto", vmin=0, vmax=1.6 * levels.max() + 1)
    below.set_yticks(range(d), names)
    below.set(xticks=[], xlabel="levels of each component grid")
    if count > _MOST_NUMBERED:
        figure.colorbar(image, label="level", boundaries=np.arange(0.5, levels.max() + 1.5))
        return figure
    below.vlines(np.arange(count - 1) + 0.5, -0.5, d - 0.5, "white", linewidth=3)
    for grid, axis in np.argwhere(levels):
        below.text(grid, axis, str(levels[grid, axis]), ha="center", va="center", size=7)
    return figure

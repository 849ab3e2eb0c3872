"""The marks in a corner plot's panels."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from mpimap.arrays import Floats
from mpimap.frontends.surface import Surface

COLOURS = ("#1f6fb8", "#d9541e", "#1b9e77", "#7b4fa3", "#c79a00", "#5f5f5f", "#d6589f", "#3fb0d8")
DEEPEST = "#440154"  # of a free energy's colours
BAND_OPACITY = 0.3
_GREY = "#d4d4d4"
_OVERLAID_OPACITY = 0.7
_SPECK_SIDE, _SPECK_MASS = 0.02, 0.005  # of an axis, at most; of the mass, at least


def shades(colour: str, count: int) -> Floats:
    """From pale to strong, for the regions from the largest to the smallest."""
    strengths = np.linspace(0, 0.72, count + 1)[1:, None] ** 1.3 + 0.02
    return 1 - strengths * (1 - np.array(to_rgb(colour)))


def draw_curve(panel: Any, curve: Surface, colour: str) -> None:
    if curve.band:
        panel.fill_between(*curve.nodes, *curve.band, color=colour, alpha=BAND_OPACITY, linewidth=0)
    panel.plot(*curve.nodes, curve.values, color=colour, linewidth=1.4)


def draw_histogram(
    panel: Any, heights: Floats, edges: Floats, curve: Surface, kt: float | None
) -> None:
    if not kt:
        panel.stairs(heights, edges, fill=True, color=_GREY, zorder=0.5)
        return
    # On the curve's own scale, whose zero is the highest density in view.
    (axis,), seen = curve.axes, heights > 0
    sides, area = axis.places(edges), np.trapezoid(np.exp(-curve.values / kt), curve.places[0])
    energies = kt * np.log(heights @ np.diff(sides) / area / heights[seen])
    middles = axis.values((sides[1:] + sides[:-1])[seen] / 2)
    panel.plot(middles, energies, ".", color="0.35", ms=2.5, zorder=3)


def draw_contours(panel: Any, logs: Surface, heights: Floats, colour: str, alone: bool) -> None:
    """The contours of the logarithm are the same, and bend less between the nodes."""
    # On a plateau the heights coincide, and Matplotlib needs them to rise.
    levels, values = heights - 1e-6 * np.arange(len(heights), 0, -1), logs.values.T
    top, opacity = max(values.max(), levels[-1]) + 1, 1 if alone else _OVERLAID_OPACITY
    panel.contourf(
        *logs.nodes, values, [*levels, top], colors=shades(colour, len(levels)), alpha=opacity
    )
    # Outlines lie above every fill, so that no density hides another.
    panel.contour(
        *logs.nodes, values, levels, colors=colour, linewidths=0.8, linestyles="-", zorder=1.5
    )


def draw_specks(panel: Any, logs: Surface, level: float, colour: str) -> None:
    """A dot on each region above a level that holds mass, and yet is too small to be seen."""
    regions, count = ndimage.label(logs.values > level)
    masses = np.exp(logs.values) * np.outer(*map(np.gradient, logs.places))
    held = ndimage.sum_labels(masses, regions, range(1, count + 1))
    peaks = []
    for number, box in enumerate(ndimage.find_objects(regions)):
        sides = [
            np.ptp(along[own]) / np.ptp(along) for along, own in zip(logs.places, box, strict=True)
        ]
        if max(sides) < _SPECK_SIDE and held[number] > _SPECK_MASS:
            peak = ndimage.maximum_position(logs.values, regions, number + 1)
            peaks.append([nodes[k] for nodes, k in zip(logs.nodes, peak, strict=True)])
    if peaks:
        panel.plot(*np.transpose(peaks), "o", color=colour, markersize=4)


def draw_landscape(panel: Any, energy: Surface, top: float) -> Any:
    levels = MaxNLocator(15, steps=[1, 2, 2.5, 5, 10]).tick_values(0, top)
    panel.contour(*energy.nodes, energy.values.T, levels[1:], colors="white", linewidths=0.25)
    return panel.contourf(*energy.nodes, energy.values.T, levels, cmap="viridis")


def draw_dots(panel: Any, x: Floats, y: Floats) -> None:
    area = np.clip(1200 / max(len(x), 1), 0.7, 5)
    panel.scatter(x, y, area, "black", alpha=0.4, linewidths=0, zorder=1.2, rasterized=True)

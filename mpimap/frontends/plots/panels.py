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
_MOST_WRITTEN = 3  # point masses whose shares stand beside them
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


def draw_bars(
    panel: Any, masses: Surface, room: Floats, colour: str, turn: tuple[int, int]
) -> None:
    """Those of the densities stand side by side: `turn` has this one's number, and their count."""
    width = 0.8 * room / turn[1]
    middles = masses.nodes[0] + width * (turn[0] - (turn[1] - 1) / 2)
    edges = np.c_[middles - width / 2, middles + width / 2].ravel()
    heights = np.c_[masses.values, np.zeros(len(middles))].ravel()[:-1]
    panel.stairs(heights, edges, fill=True, color=shades(colour, 1)[0], linewidth=0)
    if masses.band:
        panel.vlines(middles, *masses.band, color=colour, linewidth=1.2)


def draw_energy_levels(panel: Any, energies: Surface, room: Floats, colour: str) -> None:
    ends = energies.nodes[0] - 0.4 * room, energies.nodes[0] + 0.4 * room
    panel.hlines(energies.values, *ends, color=colour, linewidth=1.8)
    if energies.band:
        lower, upper = energies.band
        panel.bar(*energies.nodes, upper - lower, 0.8 * room, lower, color=(colour, BAND_OPACITY))


def draw_stems(panel: Any, masses: Surface, colour: str, turn: tuple[int, int]) -> None:
    """A point mass has no height on a density's scale, so the panel's height stands for 1."""
    (points,), scale = masses.nodes, panel.get_xaxis_transform()
    panel.vlines(points, 0, masses.values, color=colour, linewidth=1.8, transform=scale)
    panel.plot(points, masses.values, "o", color=colour, markersize=4, transform=scale)
    if masses.band:
        paint = {"color": (colour, BAND_OPACITY), "linewidth": 6, "transform": scale}
        panel.vlines(points, *masses.band, **paint)
    for k in np.argsort(-masses.values)[:_MOST_WRITTEN]:
        side = 1 if points[k] < np.mean(panel.get_xlim()) else -1
        panel.annotate(
            f"{100 * masses.values[k]:.2g}%".replace("1e+02", "> 99"),
            (points[k], min(masses.values[k], 0.85) if turn[1] == 1 else 0.05),
            (4 * side, 2 + 10 * turn[0]),
            scale,
            "offset points",
            ha="left" if side > 0 else "right",
            color=colour,
            size=8,
            bbox={"fc": "white", "lw": 0, "pad": 0.5, "alpha": 0.8},
        )


def draw_shares(panel: Any, points: Floats, heights: Floats, of_panel: bool) -> None:
    scale = panel.get_xaxis_transform() if of_panel else panel.transData
    panel.plot(points, heights, ".", color="0.2", ms=3.5, zorder=3, transform=scale)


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
    panel.scatter(x, y, area, "black", alpha=0.4, linewidths=0, zorder=1.7, rasterized=True)

"""A corner plot's legend and colour bar, which stand in its empty corner."""

from collections.abc import Sequence
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mpimap.arrays import Floats
from mpimap.frontends.plots.figures import label
from mpimap.frontends.plots.frame import Frame
from mpimap.frontends.plots.panels import BAND_OPACITY, COLOURS, shades


def _beside(d: int) -> float:
    """In widths of the first panel. What starts here has room to grow to the right."""
    return 1.1 + 0.53 * (d - 2) if d > 1 else 1.02


def add_legend(
    frame: Frame, names: Sequence[str], masses: Floats, confidence: float | None, rows: bool
) -> None:
    """`names` are those of the densities, and `masses` those of the contours, falling."""
    entries: list[tuple[Any, str]] = [
        (Line2D([], [], color=colour, linewidth=2.5), label(name))
        for name, colour in zip(names, COLOURS, strict=False)
    ]
    colour = COLOURS[0] if len(names) < 2 else "0.35"
    for shade, mass in reversed(list(zip(shades(colour, len(masses)), masses, strict=True))):
        entries.append((Patch(fc=shade, ec=colour, lw=0.8), f"{100 * mass:.6g}% of the mass"))
    if confidence:
        band = Patch(fc=(colour, BAND_OPACITY), lw=0)
        entries.append((band, f"{100 * confidence:g}% confidence band"))
    if rows:
        entries.append((Line2D([], [], ls="", marker=".", ms=4, color="0.35"), "data"))
    if not entries:
        return
    d = len(frame.axes)
    legend = frame.figure.legend(
        [handle for handle, _ in entries],
        ["?"] * len(entries),  # Matplotlib would drop a name that starts with an underscore
        loc="upper left",
        bbox_to_anchor=(_beside(d), 1),
        bbox_transform=frame.panels[0, 0].transAxes,
        borderaxespad=0,
        fontsize=8 + 0.7 * d,
    )
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)
    frame.make_way(legend)


def add_colour_bar(frame: Frame, filled: Any, name: str) -> None:
    d = len(frame.axes)
    place = frame.panels[0, 0].inset_axes((_beside(d) + 0.1, 0.55, 0.2 + 0.3 * d, 0.06))
    frame.figure.colorbar(filled, place, orientation="horizontal", label=name)

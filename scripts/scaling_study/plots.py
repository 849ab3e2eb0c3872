"""The pictures of the scaling study."""

from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

_COLOURS = colormaps["tab10"].colors  # type: ignore[attr-defined]
Curve = dict[int, float]  # speed-up by the number of ranks


def draw_speed_ups(curves: dict[str, tuple[Curve, Curve]], weak: bool, path: Path) -> None:
    """Each title has a measured and a predicted curve, either of which may be empty."""
    figure = Figure((10, 4.6), layout="constrained")
    speed_up, efficiency = figure.subplots(1, 2)
    styles: list[dict[str, Any]] = [
        {"marker": "o", "zorder": 3},
        {"marker": "o", "markerfacecolor": "white", "linestyle": "--", "linewidth": 1},
    ]
    handles: list[Any] = []
    for (title, pair), colour in zip(curves.items(), _COLOURS, strict=False):
        handles.append(Patch(color=colour, label=title))
        for curve, style in zip(pair, styles, strict=True):
            speed_up.plot(list(curve), list(curve.values()), color=colour, **style)
            percent = [100 * gain / ranks for ranks, gain in curve.items()]
            efficiency.plot(list(curve), percent, color=colour, **style)
    for label, style in zip(("measured", "predicted"), styles[: 2 - weak], strict=False):
        handles.append(Line2D([], [], color="0.3", label=label, **style))
    counts = sorted({ranks for pair in curves.values() for curve in pair for ranks in curve})
    speed_up.plot(counts, counts, color="0.7", linewidth=1, zorder=0)
    speed_up.set(ylabel="scaled speed-up" if weak else "speed-up", yscale="log")
    speed_up.set_yticks(counts, map(str, counts))
    efficiency.axhline(100, color="0.7", linewidth=1, zorder=0)
    efficiency.set(ylabel="efficiency, %", ylim=(0, None))
    for axes in (speed_up, efficiency):
        axes.set(xlabel="ranks", xscale="log")
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def draw_timelines(runs: dict[str, list[dict[str, Any]]], path: Path) -> None:
    """For each title, every rank's phases, with its waits in black beneath them."""
    figure = Figure((10, 0.8 + 1.3 * len(runs)), layout="constrained")
    by_length = sorted(runs.values(), key=lambda ranks: -len(ranks[0]["phases"]))
    names = dict.fromkeys(phase["name"] for ranks in by_length for phase in ranks[0]["phases"])
    colours = dict(zip(names, _COLOURS * 2, strict=False))
    panels = figure.subplots(len(runs), squeeze=False)[:, 0]
    for axes, (title, ranks) in zip(panels, runs.items(), strict=True):
        for rank, own in enumerate(ranks):
            spans = [(phase["start"], phase["seconds"]) for phase in own["phases"]]
            fills = [colours[phase["name"]] for phase in own["phases"]]
            axes.broken_barh(spans, (rank - 0.45, 0.6), facecolors=fills, linewidth=0)
            axes.broken_barh(own["waits"], (rank + 0.15, 0.25), facecolors="black", linewidth=0)
        axes.set_title(title, loc="left", fontsize="medium")
        axes.set(xlim=(0, ranks[0]["seconds"]), ylim=(len(ranks) - 0.5, -0.55), ylabel="rank")
        axes.set_yticks(range(0, len(ranks), max(len(ranks) // 4, 1)))
    panels[-1].set_xlabel("seconds")
    handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
    handles.append(Patch(color="black", label="waiting"))
    figure.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)

"""The methods' objectives, errors and times against the level."""

from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from mpimap.frontends.plots.figures import INK, MIDDLE, WARM, style
from mpimap.studies.comparison import METHODS, Comparison, Entry

_LOOKS = {
    "full": {"color": "black", "marker": "s", "linestyle": "--", "markerfacecolor": "none"},
    "best_component": {"color": "grey", "marker": "v"},
    "combination": {"color": WARM, "marker": "^"},
    "opticom": {"color": MIDDLE, "marker": "D"},
    "sparse": {"color": INK, "marker": "o"},
}


def draw_by_level(
    axes: Any, comparison: Comparison, value: Callable[[Entry], float | None], title: str
) -> None:
    """A line for each method, through the entries that have a value."""
    for method in METHODS:
        own = [
            (entry.level, value(entry)) for entry in comparison.entries if entry.method == method
        ]
        if points := [point for point in own if point[1] is not None]:
            name = method.replace("_", " ")
            axes.plot(*zip(*points, strict=True), label=name, markersize=4, **_LOOKS[method])
    levels = sorted({entry.level for entry in comparison.entries})
    axes.set(xlabel="level", xticks=levels, xlim=(levels[0] - 0.2, levels[-1] + 0.2), title=title)


def comparison_figure(comparison: Comparison) -> Figure:
    def percent(entry: Entry) -> float | None:
        error = comparison.relative_error(entry)
        return 100 * error if error and error > 1e-9 else None  # the axis is logarithmic

    with style():
        figure = Figure((9, 3.3), layout="constrained")
        objectives, errors, times = figure.subplots(1, 3)
        draw_by_level(objectives, comparison, lambda entry: entry.objective, "objective j")
        draw_by_level(errors, comparison, percent, "error, % of |j(full)|")
        draw_by_level(times, comparison, lambda entry: entry.seconds, "seconds")
        times.set_yscale("log")
        if errors.lines:
            errors.set_yscale("log")
        else:
            solved = any(entry.method == "full" for entry in comparison.entries)
            remark = "no method is above the full grid" if solved else "no full grid was solved"
            errors.text(0.5, 0.5, remark, ha="center", transform=errors.transAxes)
            errors.set_yticks([])
        figure.suptitle(
            f"base {comparison.base}, β = {comparison.beta:.3g}"
            + (f", α = {comparison.alpha:.3g}" if comparison.alpha else "")
        )
        figure.legend(handles=list(objectives.lines), loc="outside lower center", ncols=5)
    return figure

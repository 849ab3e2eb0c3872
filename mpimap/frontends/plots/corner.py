"""The corner plot: each column's marginal on the diagonal, and each pair's below it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mpimap.arrays import Floats, kish
from mpimap.frontends.plots.figures import INK, MIDDLE, PALE, label, style
from mpimap.frontends.surface import Axis, Surface, axes_of
from mpimap.io.source import Bounds
from mpimap.measures.kinds import Periodic
from mpimap.queries.density import Density

_MOST_DOTS = 3000
_CEILING = 15  # in kT
_GREY = "#d4d4d4"


@dataclass(frozen=True)
class Rows:
    points: Floats  # (columns, count)
    weights: Floats

    def wrapped(self, density: Density, spans: list[Axis]) -> "Rows":
        """Angles moved by whole periods, so that they start where the view does."""
        points = self.points.copy()
        for k in np.flatnonzero(density.periodic):
            period = np.ptp(np.array(density.bounds[k]))
            points[k] = Periodic(spans[k].low, spans[k].low + period).wrap(points[k])
        return replace(self, points=points)

    def dots(self) -> Floats:
        """Rows kept with a chance in proportion to their weight."""
        chances = self.weights * min(kish(self.weights), _MOST_DOTS) / self.weights.sum()
        return self.points[:, np.random.default_rng(0).random(len(chances)) < chances]

    def histogram(self, k: int, axis: Axis) -> tuple[Floats, Floats]:
        """Rows outside the view still count towards the total."""
        count = int(np.clip(3 * kish(self.weights) ** (1 / 3), 10, 60))
        edges = np.linspace(axis.low, axis.high, count + 1)
        sums = np.histogram(self.points[k], edges, weights=self.weights)[0]
        return sums / self.weights.sum() / np.diff(edges), edges


def corner(
    density: Density,
    *,
    rows: Rows | None = None,
    confidence: float | None = None,
    kt: float | None = None,
    ceiling: float | None = None,
    ranges: Mapping[str, Bounds] | None = None,
    points: int | None = None,
) -> Figure:
    """With a `kt`, it shows free energies up to `ceiling`; with a `confidence`, bands."""
    # A rare state far from the rest is what a free energy is drawn for.
    spans = axes_of(density, ranges or {}, np.inf if kt else 1.0)
    spans = [replace(span, periodic=False) for span in spans]  # a picture has both of its edges
    d, points = len(spans), points or 100
    rows = rows and rows.wrapped(density, spans)
    dots = rows.dots() if rows else None
    pairs = {
        (i, j): _pair(density.marginal([j, i]), [spans[j], spans[i]], points, kt)
        for j, i in combinations(range(d), 2)
    }
    top = ceiling or (_CEILING * kt if kt else np.inf)
    with style():
        side = 1.5 + max(1.5 * d, 2.6)
        figure = Figure(figsize=(side, side if d > 1 else 0.7 * side))
        grid = figure.add_gridspec(d, d, wspace=0.07, hspace=0.07)
        panels = {(i, j): figure.add_subplot(grid[i, j]) for i in range(d) for j in range(i + 1)}
        for k, span in enumerate(spans):
            line = Surface.of_logs(density.marginal([k]), [span], 3 * points, confidence)
            histogram = rows.histogram(k, span) if rows else None
            _diagonal(panels[k, k], line.converted(kt), histogram, kt)
            panels[k, k].set_ylim(0, min(1.06 * panels[k, k].dataLim.y1, top) or None)
        if kt and pairs:
            highest = max(energy.values.max() for energy, _ in pairs.values())
            levels = MaxNLocator(12).tick_values(0, ceiling or min(highest, top) or top)
            spare = figure.add_subplot(grid[0, -1], frame_on=False, xticks=[], yticks=[])
            filled = [_landscape(panels[at], pair[0], levels) for at, pair in pairs.items()]
            place = spare.inset_axes((0.1, 0.25, 0.85, 0.06))
            figure.colorbar(filled[0], place, orientation="horizontal", label=_energy(kt))
        for (i, j), (surface, heights) in pairs.items():
            if heights is not None:
                _contours(panels[i, j], surface, heights)
            if dots is not None:
                _scatter(panels[i, j], dots[j], dots[i])
        for (i, j), axes in panels.items():
            _frame(axes, spans, i, j, kt)
        figure.align_labels()
        _legend(figure, d, rows is not None, confidence, kt)
    return figure


def _pair(
    pair: Density, spans: list[Axis], points: int, kt: float | None
) -> tuple[Surface, Floats | None]:
    """The free energy; or the log density, with the heights of its contours."""
    logs = Surface.of_logs(pair, spans, points)
    return (logs.converted(kt), None) if kt else (logs, pair.levels([0.95, 0.68]))


def _energy(kt: float) -> str:
    return "free energy / kT" if kt == 1 else f"free energy (kT = {kt:.4g})"


def _diagonal(
    axes: Any, line: Surface, histogram: tuple[Floats, Floats] | None, kt: float | None
) -> None:
    (x,) = line.nodes
    if histogram and kt:
        heights, edges = histogram
        # On the curve's own scale, whose zero is the highest density in view.
        peak = heights.sum() * (edges[1] - edges[0]) / np.trapezoid(np.exp(-line.values / kt), x)
        seen = heights > 0
        middles = (edges[1:] + edges[:-1])[seen] / 2
        axes.plot(middles, kt * np.log(peak / heights[seen]), ".", color="0.35", ms=2.5, zorder=3)
    elif histogram:
        axes.stairs(*histogram, fill=True, color=_GREY)
    if line.band:
        axes.fill_between(x, *line.band, color=MIDDLE, alpha=0.45, linewidth=0)
    axes.plot(x, line.values, color=INK, linewidth=1.2)


def _contours(axes: Any, logs: Surface, heights: Floats) -> None:
    """The contours of the logarithm are the same, and bend less between the nodes."""
    levels, values = np.log(heights), logs.values.T
    levels[1] = max(levels[1], levels[0] + 1e-9)  # on a plateau they coincide
    top = max(values.max(), levels[1]) + 1
    axes.contourf(*logs.nodes, values, [*levels, top], colors=[PALE, MIDDLE], alpha=0.75)
    axes.contour(*logs.nodes, values, levels, colors=INK, linewidths=0.8, linestyles="-", zorder=3)


def _landscape(axes: Any, energy: Surface, levels: Any) -> Any:
    axes.contour(*energy.nodes, energy.values.T, levels, colors="white", linewidths=0.25)
    return axes.contourf(*energy.nodes, energy.values.T, levels, cmap="viridis")


def _scatter(axes: Any, x: Floats, y: Floats) -> None:
    area = np.clip(1200 / max(len(x), 1), 0.7, 5)
    axes.scatter(x, y, area, "black", alpha=0.4, linewidths=0, zorder=2, rasterized=True)


def _frame(axes: Any, spans: list[Axis], i: int, j: int, kt: float | None) -> None:
    """Labels stand on the outer panels only."""
    d = len(spans)
    axes.set_xlim(spans[j].low, spans[j].high)
    for ruler in (axes.xaxis, axes.yaxis):
        ruler.set_major_locator(
            MaxNLocator(5 if d < 3 else 4, steps=[1, 2, 2.5, 5, 10], prune="both")
        )
    if i == j:
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], prune="upper"))
    axes.tick_params(direction="in", top=i != j, right=i != j, length=3)
    axes.tick_params(labelbottom=i == d - 1, labelleft=j == 0)
    if i == d - 1:
        _name(axes.xaxis, spans[j].name)
        axes.tick_params("x", labelrotation=45 if d > 2 else 0)
    if i != j:
        axes.set_ylim(spans[i].low, spans[i].high)
        if j == 0:
            _name(axes.yaxis, spans[i].name)
    elif d == 1 or (kt and i == 0):
        axes.set_ylabel(_energy(kt) if kt else "density")
    elif kt:
        axes.tick_params(left=False, right=True, labelright=True)
    else:
        axes.set_yticks([])
    axes.xaxis.offsetText.set_visible(False)
    axes.yaxis.offsetText.set_visible(i == j == 0)


def _name(ruler: Any, name: str) -> None:
    """The ticks' common factor and offset go under the name, since panels leave them no room."""
    formatter = ruler.get_major_formatter()
    formatter.set_locs(ruler.get_majorticklocs())
    scale = formatter.get_offset()
    times = "× " if scale[:1].isdigit() else ""
    ruler.set_label_text(label(name) + (f"\n({times}{scale})" if scale else ""))


def _legend(figure: Figure, d: int, rows: bool, confidence: float | None, kt: float | None) -> None:
    handles: list[Any] = []
    if d > 1 and not kt:
        for colour, mass in ((MIDDLE, 68), (PALE, 95)):
            handles.append(Patch(fc=(colour, 0.75), ec=INK, lw=0.8, label=f"{mass}% of the mass"))
    if confidence:
        name = f"{100 * confidence:g}% confidence band"
        handles.append(Patch(fc=(MIDDLE, 0.45), lw=0, label=name))
    if rows:
        handles.append(Line2D([], [], ls="", marker=".", ms=4, color="0.35", label="data"))
    if handles and d == 1:
        figure.legend(handles=handles, loc="lower right", bbox_to_anchor=(0.92, 0.87), ncols=2)
    elif handles:
        figure.legend(handles=handles, loc="upper right", bbox_to_anchor=(0.9, 0.88), fontsize=8)

"""The empty panels of a corner plot: their places, ticks and names."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox, offset_copy

from mpimap.arrays import Floats
from mpimap.frontends.axis import Axis
from mpimap.frontends.plots.figures import label

_GAP = 0.05  # of a panel's side
_NAME_SIZE = 12  # in points; a long name is made smaller, to fit its panel
_MARGIN, _NAME_GAP = 0.08, 0.12  # in inches
_LETTER_WIDTH = 0.065  # of a tick's label, in inches
_LONGEST_LABEL = 24


@lru_cache
def _inner_ticks(low: float, high: float, count: int, whole: bool) -> Floats:
    room = (0 if whole else 0.04) * (high - low)  # bars leave room at the ends
    locator = MaxNLocator(count, steps=[1, 2, 2.5, 5, 10], integer=whole, min_n_ticks=2 - whole)
    ticks = np.array(locator.tick_values(low + room, high - room))
    return ticks[(ticks - low - room) * (high - room - ticks) >= 0]


class _InnerTicks(Locator):
    """None stands so near an end that its label would meet that of the next panel."""

    def __init__(self, count: int, whole: bool = False) -> None:
        self._count, self._whole = count, whole

    def __call__(self) -> Any:
        assert self.axis
        return _inner_ticks(*self.axis.get_view_interval(), self._count, self._whole).copy()


class Frame:
    """`panels[i, j]` has axis j across and, below the diagonal, axis i upward."""

    def __init__(self, axes: Sequence[Axis], texts: Mapping[str, str], height: str | None) -> None:
        """`texts` names each column. `height` names the diagonal's scale, if that is shown."""
        self.axes, self.texts, d = axes, texts, len(axes)
        side = max(1.4 * d + 0.4, 3.8)
        self.figure = Figure(figsize=(side, side if d > 1 else 0.7 * side))
        self.figure.subplots_adjust(0, 0, 1, 1, _GAP, _GAP)
        self._gauge = RendererAgg(1, 1, self.figure.dpi)  # or each text is measured on a new canvas
        grid = self.figure.add_gridspec(d, d)
        places = [(i, j) for i in range(d) for j in range(i + 1)]
        self.panels: dict[tuple[int, int], Any] = {
            place: self.figure.add_subplot(grid[place]) for place in places
        }
        for i, j in places:
            self._mark(i, j, height)

    def _mark(self, i: int, j: int, height: str | None) -> None:
        """Labels stand on the outer panels only."""
        panel, across, upward = self.panels[i, j], self.axes[j], self.axes[i]
        d = len(self.axes)
        sides = {"top": i != j, "right": i != j, "labelbottom": i == d - 1, "labelleft": j == 0}
        panel.tick_params(which="both", direction="in", **sides)
        if i == d - 1 and d > 2 and not across.log:
            panel.tick_params("x", labelrotation=45)
        self._rule(panel.xaxis, across, named=i == d - 1)
        if i != j:
            self._rule(panel.yaxis, upward, named=j == 0)
        elif not height:
            panel.set_yticks([])
        else:
            panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], prune="upper"))
            panel.tick_params(left=i == 0, right=i > 0, labelright=i > 0)
            panel.set_ylabel(height if i == 0 else "")

    def _rule(self, ruler: Any, axis: Axis, named: bool) -> None:
        count, letter = 5 if len(self.axes) < 3 else 4, ruler.axis_name
        scale = {f"{letter}scale": "log"} if axis.log else {}
        ruler.axes.set(**scale, **{f"{letter}lim": (axis.low, axis.high)})
        if axis.levels:
            self._list(
                ruler, [label(f"{v:g}" if type(v) is float else str(v)) for v in axis.levels]
            )
        elif not axis.log:
            ruler.set_major_locator(_InnerTicks(count, axis.whole))
        elif math.log10(axis.high / axis.low) >= 2:
            ruler.set_major_locator(LogLocator(numticks=count + 1))
        else:  # too few powers of ten are in view to mark the axis alone
            wide = axis.high > 10 * axis.low
            ruler.set_major_locator(LogLocator(subs=(1, 2, 5)) if wide else _InnerTicks(count))
            ruler.set_major_formatter("{x:g}")
        ruler.set_minor_formatter(NullFormatter())
        ruler.offsetText.set_visible(False)
        if named:
            self._name(ruler, self.texts[axis.name])
        else:
            ruler.set_label_coords(0, 0)  # or Matplotlib would seek a place for the empty label

    def _list(self, ruler: Any, labels: Sequence[str]) -> None:
        """A category's ticks."""
        texts = [t if len(t) <= _LONGEST_LABEL else t[: _LONGEST_LABEL - 1] + "…" for t in labels]
        ruler.set_ticks(range(len(texts)), texts)
        letters = len(texts) * (1 + max(map(len, texts)))
        if ruler.axis_name == "x":
            fits = letters * _LETTER_WIDTH < ruler.axes.bbox.width / self.figure.dpi
            ruler.set_tick_params(labelrotation=0 if fits else 90)

    def _name(self, ruler: Any, text: str) -> None:
        """The ticks' common factor and offset go under the name: panels leave them no room."""
        formatter = ruler.get_major_formatter()
        formatter.set_locs(ruler.get_majorticklocs())
        scale = formatter.get_offset()
        times = "× " if scale[:1].isdigit() else ""
        ruler.set_label_text(text + (f"\n({times}{scale})" if scale else ""), fontsize=_NAME_SIZE)
        room = max(ruler.axes.bbox.size) / max(*ruler.label.get_window_extent(self._gauge).size, 1)
        ruler.label.set_fontsize(_NAME_SIZE * np.clip(room, 0.5, 1))

    def make_way(self, legend: Any) -> None:
        """Move a legend to the right, past any panel or title that it covers."""
        for k in range(1, len(self.axes)):
            panel = self.panels[k, k]
            taken, box = panel.get_tightbbox(self._gauge), legend.get_window_extent(self._gauge)
            if box.overlaps(taken):
                place = panel.transAxes.inverted().transform((taken.x1, box.y1)) + (_GAP, 0)
                legend.set_bbox_to_anchor(tuple(place), panel.transAxes)

    def _align(self, rulers: list[Any], across: bool) -> None:
        """Set names in one line. `Figure.align_labels` would measure all ticks for each of them."""
        boxes = [
            text.get_window_extent(self._gauge) for own in rulers for text in own.get_ticklabels()
        ]
        depth = max((box.height if across else box.width for box in boxes), default=0)
        direction = np.array([0, -1] if across else [-1, 0])
        inches = direction * (depth / self.figure.dpi + _NAME_GAP)
        for ruler in rulers:
            moved = offset_copy(ruler.axes.transAxes, self.figure, *inches)
            ruler.set_label_coords(*(1 + direction) / 2, moved)

    def finished(self) -> Figure:
        """The figure, with margins that just hold all that is written around the panels."""
        figure, last = self.figure, len(self.axes) - 1
        self._align([self.panels[last, k].xaxis for k in range(last + 1)], across=True)
        self._align([self.panels[k, 0].yaxis for k in range(last + 1)], across=False)
        outer = [own for (i, j), own in self.panels.items() if j in (0, i) or i == last]
        boxes: list[Any] = [
            artist.get_tightbbox(self._gauge) for artist in (*outer, *figure.legends)
        ]
        whole = Bbox.union(boxes).transformed(figure.dpi_scale_trans.inverted()).padded(_MARGIN)
        corners = (np.array([(0, 0), figure.get_size_inches()]) - whole.p0) / whole.size
        figure.set_size_inches(*whole.size)
        figure.subplots_adjust(*corners.ravel())
        return figure

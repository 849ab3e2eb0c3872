"""Each column's limits, above its panel. They are those of `Density.summary`."""

import math
from collections.abc import Sequence
from typing import Any

from mpimap.frontends.plots.figures import label
from mpimap.frontends.plots.frame import Frame
from mpimap.frontends.plots.panels import COLOURS
from mpimap.queries.density import Density
from mpimap.queries.summary import Facts, in_latex, rounded

_SIZE, _LINE, _PAD = 9, 16, 7  # in points
_ALIKE = 0.1  # distances that differ by less are written as one


def limits_text(facts: Facts, period: float = math.inf, whole: bool = False) -> str:
    """The median and its distances from the 68% limits, or else a one-sided limit."""
    low, median, high = facts["lower_68"], facts["median"], facts["upper_68"]
    if low == high == median:  # one value holds that much
        return in_latex(f"= {median:.10g}") + " (68%)"
    if low is not None and high is not None:
        gaps = [(high - median) % period, (median - low) % period]
        scale = max(min(gaps), max(gaps) / 100)
        scale = 10 if whole else scale or facts["sd"]  # the second digit of 10 is the unit
        centre, above, below = (rounded(value, scale) for value in (median, *gaps))
        if math.isclose(*gaps, rel_tol=_ALIKE):
            return in_latex(rf"= {centre} \pm {rounded(sum(gaps) / 2, scale)}")
        return in_latex(f"= {{{centre}}}^{{+{above}}}_{{-{below}}}")
    for mass, lower, upper in ((95, facts["lower_95"], facts["upper_95"]), (68, low, high)):
        for sign, side in ((">", lower), ("<", upper)):
            if side is not None and None in (lower, upper):
                scale = 10 if whole else min(facts["sd"], abs(side - median) or math.inf)
                sign = {">": r"\geq", "<": r"\leq"}[sign] if whole else sign
                return in_latex(f"{sign} {rounded(side, scale)}") + f" ({mass}%)"
    return " has no limit"


def _commonest(facts: Any) -> str | None:
    if not (shares := facts.get("shares")):
        return None
    level = max(shares, key=shares.get)
    return f": {shares[level]:.0%} " + label(f"{level:g}" if type(level) is float else str(level))


def add_titles(frame: Frame, densities: Sequence[Density]) -> None:
    """A line for each density, in its colour if there are several."""
    lines: dict[str, list[tuple[str, str]]] = {axis.name: [] for axis in frame.axes}
    for density, colour in zip(densities, COLOURS if densities[1:] else ["black"], strict=False):
        columns = zip(density.summary().items(), density.bounds, density.periodic, strict=True)
        for (name, facts), (low, high), periodic in columns:
            period = high - low if periodic and low is not None and high is not None else math.inf
            text = _commonest(facts) or limits_text(facts, period, density.kinds[name] == "integer")
            lines[name].append((frame.texts[name] + text, colour))
    for k, own in enumerate(lines.values()):
        # They start at the panel's left edge, since only the right has room for a long one.
        panel, (text, colour) = frame.panels[k, k], own.pop()
        panel.set_title(text, x=0, ha="left", pad=_PAD, color=colour, fontsize=_SIZE)
        for number, (text, colour) in enumerate(reversed(own), 1):
            offset = (0, _PAD + number * _LINE)
            panel.annotate(
                text, (0, 1), offset, "axes fraction", "offset points", color=colour, size=_SIZE
            )

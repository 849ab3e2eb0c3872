"""Each column's mean, spread and limits, and the tables that show them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.halton import Halton
from mpimap.measures.codings import Category, Levels
from mpimap.measures.columns import Column, decoded
from mpimap.model.model import Model
from mpimap.queries.distribution import limits
from mpimap.queries.distribution.laws import Laws
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.summaries import normalised
from mpimap.queries.view import View

_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, [ and * would be read as its options
    "*": "{*}",
} | {sign: "\\" + sign for sign in "#$%&_{}"}
_QUICK_DRAWS = 2**14
_LISTED_LEVELS = 8
_HEADS = ("mean", "sd", "median", "68%", "95%")


class Facts(TypedDict):
    """A limit is None on a side where the column is piled against its bound."""

    mean: float
    sd: float
    median: float
    lower_68: float | None
    upper_68: float | None
    lower_95: float | None
    upper_95: float | None
    shares: NotRequired[dict[Category, float]]  # of a category, whose other facts are NaN


def _mean_and_sd(column: Column, values: Floats, weights: Floats) -> tuple[float, float]:
    mean = float(column.kind.mean(values, weights))
    return mean, math.sqrt(column.kind.offsets(values, mean) ** 2 @ weights)


def facts_of(law: Laws) -> Facts:
    values, masses = map(np.ravel, law.lumps())
    mean, sd = _mean_and_sd(law.column, values, masses)
    inner, outer = limits.limits(law, 0.68), limits.limits(law, 0.95)
    facts = Facts(
        mean=mean,
        sd=sd,
        median=limits.median(law),
        lower_68=inner[0],
        upper_68=inner[1],
        lower_95=outer[0],
        upper_95=outer[1],
    )
    if names := law.column.categories:
        facts["mean"] = facts["sd"] = math.nan
        facts["shares"] = dict(zip(names, masses[np.argsort(values)].tolist(), strict=True))
    return facts


def rounded(value: float, scale: float) -> str:
    """To the second significant digit of `scale`."""
    place = int(f"{scale:.1e}".partition("e")[2]) - 1
    value = round(value, -place) + 0.0
    if -7 <= place <= 4:
        return f"{value:.{max(-place, 0)}f}"
    power = int(f"{value:e}".partition("e")[2])
    return f"{value:.{max(power - place, 0)}e}" if value else "0"


def _cells(facts: Facts) -> list[str]:
    """The digits follow the narrower of two spreads, since a long tail can swell the sd."""
    sides = [(facts["lower_68"], facts["upper_68"]), (facts["lower_95"], facts["upper_95"])]
    gaps = [abs(side - facts["median"]) for side in sides[0] if side is not None]
    scale = min(facts["sd"], max(gaps, default=0) or math.inf) or 1.0
    cells = [rounded(value, scale) for value in (facts["mean"], facts["sd"], facts["median"])]
    for pair in sides:
        low, high = (None if side is None else rounded(side, scale) for side in pair)
        one_sided = f"> {low}" if low else f"< {high}" if high else "no limit"
        cells.append(f"[{low}, {high}]" if low and high else one_sided)
    return cells


def _commonest(name: str, shares: Mapping[Category, float], width: int) -> list[list[str]]:
    """A category's rows in a table. A level's share is the mean of its indicator."""
    listed = sorted(shares, key=lambda level: -shares[level])[:_LISTED_LEVELS]
    rows = [[f"{name} = {level}", f"{shares[level]:#.3g}"] for level in listed]
    if others := len(shares) - len(listed):
        rest = sum(shares.values()) - sum(shares[level] for level in listed)
        rows.append([f"{name}: {others} more", f"{rest:#.3g}"])
    return [row + [""] * (width - 1) for row in rows]


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    """Names on the left, and the other cells on the right."""
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in rows
    )


def _escaped(text: str) -> str:
    return "".join(_ESCAPES.get(sign, sign) for sign in " ".join(text.split()))


def in_latex(cell: str) -> str:
    if cell in ("no limit", ""):
        return cell and "---"
    return "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", cell) + "$"


class Summary(dict[str, Facts]):
    """The facts of each column, by its name. It prints as a table."""

    def __init__(
        self, names: Sequence[str], facts: Sequence[Facts], labels: Sequence[str | None]
    ) -> None:
        super().__init__(zip(names, facts, strict=True))
        self._labels = dict(zip(names, labels, strict=True))

    def _rows(self, name: str) -> list[list[str]]:
        if shares := self[name].get("shares"):
            return _commonest(name, shares, len(_HEADS))
        return [[name, *_cells(self[name])]]

    def __repr__(self) -> str:
        return _aligned([["column", *_HEADS], *(row for name in self for row in self._rows(name))])

    def latex(self) -> str:
        """A `tabular`. A column's label is set as mathematics, and a plain name as text."""
        rows = [[_escaped(head) for head in ("column", *_HEADS)]]
        for title, *cells in (row for name in self for row in self._rows(name)):
            title = f"${label}$" if (label := self._labels.get(title)) else _escaped(title)
            rows.append([title, *map(in_latex, cells)])
        head, *body = (" & ".join(row) + r" \\" for row in rows)
        lines = [r"\begin{tabular}{lrrrrr}", r"\hline", head, r"\hline", *body, r"\hline"]
        return "\n".join([*lines, r"\end{tabular}"])


def spreads(model: Model) -> str:
    """A table of means and sds alone, from few enough draws to end any fit with."""
    view = View(model, tuple(range(len(model.base.columns))))
    uniforms = Halton(view.dimension + 1, _QUICK_DRAWS, [0]).points(0, _QUICK_DRAWS)
    points, weights = normalised(*Integrals(view).proposal.draw(uniforms))
    rows = [["column", *_HEADS[:2]]]
    for column, values in zip(view.columns, decoded(view.columns, points), strict=True):
        if isinstance(coding := column.coding, Levels) and (names := coding.categories):
            masses = np.bincount(np.searchsorted(coding.numbers(), values), weights, len(names))
            rows += _commonest(column.name, dict(zip(names, masses, strict=True)), 2)
            continue
        mean, sd = _mean_and_sd(column, values, weights)
        rows.append([column.name, rounded(mean, sd), rounded(sd, sd)])
    return _aligned(rows)

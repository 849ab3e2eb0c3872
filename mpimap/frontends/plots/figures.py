"""The style of every picture, and its file."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from mpimap.errors import InputError
from mpimap.frontends.outputs import check_output
from mpimap.io.atomic import replacing
from mpimap.io.readers.table import listing

INK, MIDDLE, PALE, WARM = "#17497d", "#5b93c7", "#c3daee", "#c8553d"
_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "tif", "tiff")
_STYLE: Any = {
    "font.size": 9,
    "axes.titley": 1.0,  # spares measuring every tick at each drawing
    "axes.linewidth": 0.7,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.offset_threshold": 6,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.usetex": False,
}


def style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_STYLE)


def label(name: str) -> str:
    """A user's text, which Matplotlib must not take for mathematics."""
    return listing([name]).replace("$", r"\$")


def formula(latex: str | None) -> str | None:
    """A LaTeX label as Matplotlib's mathematics, or None if it cannot draw that."""
    latex = latex and latex.strip("$ ")
    if not latex or "$" in latex or not latex.isprintable():
        return None
    try:
        MathTextParser("path").parse(f"${latex}$")
    except (ValueError, RecursionError):
        return None
    return f"${latex}$"


def _format(path: str) -> str:
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in _FORMATS:
        raise InputError(f"cannot write {path}: end a picture's name in .{', .'.join(_FORMATS)}")
    return suffix


def check_picture(path: str, inputs: Sequence[str]) -> None:
    check_output(path, inputs)
    _format(path)


def save(figure: Figure, path: str) -> None:
    # Trimming draws everything twice, and a figure that has set its own margins needs none.
    trim = "tight" if figure.get_layout_engine() else None
    with style(), replacing(path) as draft:
        figure.savefig(draft, format=_format(path), dpi=200, bbox_inches=trim)

"""The files of PolyChord and MultiNest. Only their names and their neighbours mark them."""

import itertools
import re

import numpy as np

from mpimap.errors import InputError
from mpimap.io.readers.programs.dead_points import weighed
from mpimap.io.readers.programs.getdist import LEADING, name_parameters, weigh_chain
from mpimap.io.readers.programs.runs import beside, roots_of, text_of
from mpimap.io.readers.table import Share, Table
from mpimap.io.readers.text.dialect import BLANKS, Dialect, to_number
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable
from mpimap.io.readers.version import Version

_DEAD = re.compile(r"(.*?)(dead-birth\.txt|ev\.dat)")
_NO_SAMPLE = re.compile(
    r"(.*?)(_(dead|prior)\.txt|(phys_)?live(-birth)?\.(txt|points)|post_separate\.dat)"
)
_MULTINEST_FILES = ("stats.dat", "post_equal_weights.dat", "phys_live.points", "resume.dat")
_TOP_ROWS = 10
_ROUNDING = 1e-5
_LARGEST_UNMARKED = 1 << 27  # bytes of a lone file that are read to see if it holds weights


def read(file: TextFile) -> list[Table]:
    path = file.path.removesuffix(".gz")
    if (match := _NO_SAMPLE.fullmatch(path)) and _program_of(match[1]):
        raise InputError(
            f"{file.path}: is a part of a nested sampling run, and no sample of its posterior; "
            "give the run's .txt or dead-birth.txt file"
        )
    if not path.endswith((".txt", ".dat")) or not (top := _top(file)):
        return []
    if (match := _DEAD.fullmatch(path)) and (match[2] != "ev.dat" or _program_of(match[1])):
        return _dead_points(file, match[1], match[2] != "ev.dat", top[0][-1])
    if (root := path.removesuffix("post_equal_weights.dat")) != path:
        return [_points(file, "MultiNest", root, ["loglike"])]
    root = re.sub(r"(_equal_weights)?\.txt$", "", path)
    if kind := "PolyChord" if path.endswith("_equal_weights.txt") else _program_of(root):
        return [_posterior(file, kind, root)]
    if root == path or beside(roots_of(path), ".paramnames") or not _starts_with_shares(file, top):
        return []
    # Far from its run, MultiNest's posterior still starts in order of likelihood.
    if all(above[1:2] >= below[1:2] for above, below in itertools.pairwise(top)):
        return [_posterior(file, "MultiNest", root)]
    table = TextTable(file)
    table.doubt = (
        "its first column sums to 1, as weights do; give --weights 0 if they are, and name the "
        "parameters in --columns"
    )
    return [table]


def _roots(root: str) -> list[str]:
    """MultiNest appends its endings to a root that often ends in a separator."""
    return [root, root.rstrip("_-.")]


def _program_of(root: str) -> str | None:
    if beside([root], *_MULTINEST_FILES):
        return "MultiNest"
    stats = beside(_roots(root), ".stats")
    samples = beside(_roots(root), "_dead-birth.txt", "_equal_weights.txt")
    return "PolyChord" if samples or (stats and "log(Z)" in text_of(stats)) else None


def _with_exponent_letters(text: bytes) -> bytes:
    """Fortran drops the E before an exponent of three digits."""
    return re.sub(rb"([-+])(?<=\d[-+])(?=\d{3}\b)", rb"E\1", text)


def _top(file: TextFile) -> list[list[float]]:
    """The first rows, if they are bare numbers as both programs write them."""
    lines = list(map(_with_exponent_letters, file.lines[: len(file.comments) + _TOP_ROWS]))
    rows = [list(map(to_number, cells or ())) for _, cells in Dialect(BLANKS).records(lines)]
    numbers = [[value for value in row if value is not None] for row in rows]
    return numbers if numbers == rows else []


def _bare(file: TextFile) -> TextTable:
    return TextTable(file, bare=True, respell=_with_exponent_letters)


def _posterior(file: TextFile, kind: str, root: str) -> TextTable:
    table = _bare(file)
    name_parameters(table, _roots(root), LEADING, [])
    weigh_chain(table, kind)
    return table


def _starts_with_shares(file: TextFile, top: list[list[float]]) -> bool:
    """Whether the first of three or more columns sums to 1. Most files soon show it does not."""
    if file.comments or len(top) < _TOP_ROWS or file.version.size > _LARGEST_UNMARKED:
        return False
    if not all(len(row) > 2 and 0 <= row[0] < 1 / _TOP_ROWS for row in top):
        return False
    total = 0.0
    try:
        for _, (shares,) in _bare(file).blocks([0], 0, Share()):
            total += shares.sum()
            if total > 1 + _ROUNDING or np.any(shares < 0):
                return False
    except InputError:  # so it is no such file, and this column may never be used
        return False
    return total > 1 - _ROUNDING


def _points(file: TextFile, kind: str, root: str, after: list[str]) -> TextTable:
    table = _bare(file)
    table.kind = kind
    name_parameters(table, _roots(root), [], after)
    table.drop_unfinished_line()
    return table


def _dead_points(file: TextFile, root: str, has_births: bool, last_cell: float) -> list[Table]:
    contours = ["loglike", "loglike_birth"] if has_births else ["loglike"]
    # PolyChord's first row ends with the log of zero, and MultiNest's with the number of a mode.
    is_multinest = last_cell >= 1 and last_cell.is_integer()
    kind, mode = ("MultiNest", ["mode"]) if is_multinest else ("PolyChord", [])
    tables = [_points(file, kind, root, contours + ["log_prior_mass"] * is_multinest + mode)]
    ending = "phys_live-birth.txt" if has_births else "phys_live.points"
    live = beside([root], ending)
    if live and live.stat().st_size:
        live_file = TextFile(Version(str(live)), compressed=False)
        tables.append(_points(live_file, kind, root, contours + mode))
    elif is_multinest:
        raise InputError(f"{file.path}: lacks the last points of its run, in {root}{ending}")
    return weighed(tables, contours)

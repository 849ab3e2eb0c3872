"""What the text files of PLUMED, Cobaya and GetDist say about their columns."""

import math
import re
from pathlib import Path

from mpimap.errors import InputError
from mpimap.io.readers.dialect import to_number, to_text
from mpimap.io.readers.table import reading
from mpimap.io.readers.text import TextTable

_BIAS_COMPONENTS = ("bias", "rbias", "rct", "work")
_MULTIPLE_OF_PI = re.compile(r"([-+]?)(\d*\.?\d*)\*?pi(?:/([1-9]\d*))?", re.IGNORECASE)
_COBAYA_STATISTIC = re.compile(r"minuslogpost|(minuslogprior|chi2)(__.*)?", re.IGNORECASE)


def apply_conventions(table: TextTable) -> None:
    """Name, bound and leave out columns as the program that wrote the file intends."""
    comments = [line.split() for line in table.comments]
    if fields := [words[2:] for words in comments if words[:2] == ["#!", "FIELDS"]]:
        _plumed(table, fields[-1])
    elif [name.lower() for name in table.names[:2]] == ["weight", "minuslogpost"]:
        _cobaya(table)
    elif paramnames := _beside(table, ".paramnames"):
        _getdist(table, paramnames)


def _rename(table: TextTable, names: list[str], origin: str) -> None:
    if len(names) != len(table.columns):
        raise InputError(
            f"{table.label}: has {len(table.columns)} columns, but {origin} calls for {len(names)}"
        )
    if len(set(names)) < len(names):
        raise InputError(f"{table.label}: {origin} gives {max(names, key=names.count)!r} twice")
    table.named = True
    for column, name in zip(table.columns, names, strict=True):
        column.name, column.left_out = name, None


def _plumed(table: TextTable, fields: list[str]) -> None:
    table.kind = "PLUMED"
    _rename(table, fields, "its FIELDS line")
    table.drop_unfinished_line()
    lines = [line.split() for line in table.comments]
    settings = {words[2]: words[3] for words in lines if words[1:2] == ["SET"] and len(words) == 4}
    parts = [name.rpartition(".") for name in fields]
    biases = {action for action, _, part in parts if action and part in _BIAS_COMPONENTS}
    for column, (action, _, _) in zip(table.columns, parts, strict=True):
        if column.name == "time":
            column.left_out = "time"
        elif action in biases or column.name == "bias":
            column.left_out = "bias"
        ends = [settings.get(f"{end}_{column.name}") for end in ("min", "max")]
        if ends[0] and ends[1]:
            low, high = _angle(ends[0]), _angle(ends[1])
            if low is None or high is None or not -math.inf < low < high < math.inf:
                raise InputError(
                    f"{table.label}: the SET lines give {column.name!r} no period: "
                    f"{ends[0]} to {ends[1]}"
                )
            column.bounds, column.periodic = (low, high), True


def _angle(word: str) -> float | None:
    if not (match := _MULTIPLE_OF_PI.fullmatch(word)):
        return to_number(word)
    factor = to_number(match[1] + (match[2] or "1"))
    return None if factor is None else factor * math.pi / int(match[3] or 1)


def _cobaya(table: TextTable) -> None:
    for column in table.columns:
        if _COBAYA_STATISTIC.fullmatch(column.name):
            column.left_out = "not parameters"
    _weighted_chain(table, "Cobaya")


def _getdist(table: TextTable, paramnames: Path) -> None:
    names = [words[0] for words in _words(paramnames)]
    plain = [name.removesuffix("*") for name in names]
    _rename(table, ["weight", "minuslogpost", *plain], str(paramnames))
    table.columns[1].left_out = "not parameters"
    for column, name in zip(table.columns[2:], names, strict=True):
        if name.endswith("*"):
            column.left_out = "derived"
    _weighted_chain(table, "GetDist")


def _weighted_chain(table: TextTable, kind: str) -> None:
    table.kind, table.weight = kind, table.columns[0].name
    table.columns[0].left_out = "weights"
    table.drop_unfinished_line()
    ranges = _beside(table, ".ranges")
    columns = {column.name: column for column in table.columns}
    for name, *limits in _words(ranges) if ranges else ():
        if name not in columns:
            continue
        unbounded = zip(limits, (-math.inf, math.inf), strict=False)
        ends = [infinite if word == "N" else to_number(word) for word, infinite in unbounded]
        low, high = ends if len(ends) == 2 else (None, None)
        periodic = "".join(limits[2:3]).upper() in ("T", "TRUE", "PERIODIC")
        if low is None or high is None or not low <= high or (periodic and high - low == math.inf):
            raise InputError(f"{ranges}: {' '.join(limits)!r} is no range for {name!r}")
        if low == high:
            columns[name].left_out = "fixed"
        else:
            columns[name].bounds = (_finite(low), _finite(high))
            columns[name].periodic = periodic


def _finite(end: float) -> float | None:
    return end if math.isfinite(end) else None


def _beside(table: TextTable, suffix: str) -> Path | None:
    """The run's file with this suffix. Its chains are ROOT.txt, ROOT_1.txt or ROOT.1.txt."""
    if not (match := re.fullmatch(r"((.*?)([_.]\d+)?)\.txt(\.gz)?", table.path)):
        return None
    candidates = (Path(root + suffix) for root in (match[1], match[2]))
    return next((path for path in candidates if path.is_file()), None)


def _words(path: Path) -> list[list[str]]:
    with reading(str(path)):
        lines = [line.split() for line in to_text(path.read_bytes()).splitlines()]
    return [words for words in lines if words and not words[0].startswith("#")]

"""GetDist's chains, and what other programs share with them: .paramnames and .ranges."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from mpimap.errors import InputError
from mpimap.io.readers.programs.runs import beside, roots_of, text_of
from mpimap.io.readers.table import Column
from mpimap.io.readers.text.dialect import to_number
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable
from mpimap.io.readers.weighting import Weighting

LEADING = ["weight", "minuslogpost"]


def read(file: TextFile) -> list[TextTable]:
    roots = roots_of(file.path)
    if not beside(roots, ".paramnames"):
        return []
    table = TextTable(file)
    name_parameters(table, roots, LEADING, [])
    properties = beside(roots, ".properties.ini")
    match = properties and re.search(r"(?m)^\s*temperature\s*=\s*(\S+)", text_of(properties))
    weigh_chain(table, "GetDist", match[1] if match else "1")
    return [table]


def name_parameters(
    table: TextTable, roots: list[str], before: list[str], after: list[str]
) -> None:
    """The columns `before` and `after` the parameters are the sampler's own."""
    paramnames = beside(roots, ".paramnames")
    count = max(len(table.columns) - len(before) - len(after), 1)
    lines = (
        list(_lines(paramnames)) if paramnames else [(f"param{k + 1}", "") for k in range(count)]
    )
    names = [name.removesuffix("*") for name, _ in lines]
    table.rename([*before, *names, *after], str(paramnames or "its format"))
    table.leave_out("not parameters", before + after)
    for column, (name, rest) in zip(table.columns[len(before) :], lines, strict=False):
        column.left_out = "derived" if name.endswith("*") else None
        column.label = rest.partition("#")[0].strip().replace("!", "\\") or None
    apply_ranges(table, roots)


def weigh_chain(table: TextTable, kind: str, temperature: str = "1") -> None:
    """At temperature T the second column is −log(posterior) / T, and the rows follow that."""
    heat = to_number(temperature)
    if heat is None or not 0 < heat < math.inf:
        raise InputError(f"{table.label}: its run gives {temperature[:40]!r} as the temperature")
    weight, minuslogpost = table.names[:2]
    table.kind, table.weighting = kind, Weighting((weight,))
    if heat != 1:
        purpose = f"these undo the temperature {heat:g}"
        table.weighting = Weighting((weight,), ((minuslogpost, 1 / (1 - heat)),), purpose=purpose)
    table.columns[0].left_out = "weights"
    table.drop_unfinished_line()


def apply_ranges(table: TextTable, roots: list[str]) -> None:
    ranges = beside(roots, ".ranges")
    columns = {column.name: column for column in table.columns}
    for name, rest in _lines(ranges) if ranges else ():
        if name in columns:
            low, high, flag, *_ = [*rest.split(), "", "", ""]
            ends = (
                -math.inf if low == "N" else to_number(low),
                math.inf if high == "N" else to_number(high),
            )
            set_range(columns[name], *ends, flag.upper() in ("T", "TRUE", "PERIODIC"), str(ranges))


def set_range(
    column: Column, low: float | None, high: float | None, periodic: bool, origin: str
) -> None:
    """An end that is None could not be read."""
    if low is None or high is None or not low <= high or (periodic and high - low == math.inf):
        raise InputError(f"{origin}: gives {column.name!r} no valid range")
    if low == high:
        column.left_out = "fixed"
    else:
        column.bounds = (low if low > -math.inf else None, high if high < math.inf else None)
        column.periodic = periodic


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """The first word of each line, and the rest."""
    for line in text_of(path).splitlines():
        name, rest, *_ = [*line.split(None, 1), "", ""]
        if name and not name.startswith("#"):
            yield name, rest

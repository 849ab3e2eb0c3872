"""PLUMED's COLVAR files."""

import ast
import math
import operator
import re
from collections.abc import Callable

from mpimap.errors import InputError
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable, refuse_other_names

_FIELDS = re.compile(rb"#! FIELDS(.*)")
_OF_A_BIAS = re.compile(
    r"r?bias|maxbias|transbias|biasver|rct|work|acc|neff|nker|nlker|nlsteps|zed|force2"
    r"|.+_(bias|work|cntr|kappa)"
)
_OPERATIONS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


class _Colvar(TextTable):
    kind = "PLUMED"

    def check(self, piece: bytes) -> None:
        refuse_other_names(piece, _FIELDS, list(self.names), "FIELDS")


def read(file: TextFile) -> list[TextTable]:
    lines = [words[1:] for words in map(str.split, file.comments) if words[0] == "#!"]
    headers = [words[1:] for words in lines if words[:1] == ["FIELDS"]]
    if not headers:
        return []
    fields = headers[-1]
    settings = {words[1]: words[2] for words in lines if len(words) == 3 and words[0] == "SET"}
    _refuse_other_output(file.path, fields, settings)
    table = _Colvar(file, bare=True)
    table.rename(fields, "its FIELDS line")
    table.drop_unfinished_line()
    parts = [name.rpartition(".") for name in fields]
    biases = {action for action, _, part in parts if action and _OF_A_BIAS.fullmatch(part)}
    for column, (action, _, part) in zip(table.columns, parts, strict=True):
        if column.name == "time":
            column.left_out = "time"
        # An extended Lagrangian's fictitious variable is sampled like any other.
        elif column.name == "bias" or (action in biases and not part.endswith("_fict")):
            column.left_out = "bias"
        ends = [settings.get(f"{end}_{column.name}") for end in ("min", "max")]
        if ends[0] and ends[1]:
            low, high = _value_of(ends[0]), _value_of(ends[1])
            if not -math.inf < low < high < math.inf:
                raise InputError(
                    f"{table.label}: the SET lines give {column.name!r} no period: "
                    f"{ends[0][:40]!r} to {ends[1][:40]!r}"
                )
            column.bounds, column.periodic = (low, high), True
    return [table]


def _refuse_other_output(path: str, fields: list[str], settings: dict[str, str]) -> None:
    if "height" in fields and any(name.startswith("sigma_") for name in fields):
        held = "HILLS or KERNELS file, which holds the pieces of a bias"
    elif any(name.startswith("nbins_") for name in settings):
        held = "grid file, which holds a function's values"
    else:
        return
    raise InputError(f"{path}: is a PLUMED {held} and no samples; give the run's COLVAR file")


def _value_of(text: str) -> float:
    """Of arithmetic such as -pi*0.5 or 2pi, which is parsed and never run. NaN for other text."""
    python = re.sub(r"(?<=[\d.])pi", "*pi", text.lower()).replace("^", "**")
    try:
        return _evaluate(ast.parse(python, mode="eval").body) if len(text) < 100 else math.nan
    except (SyntaxError, ValueError, ArithmeticError):
        return math.nan


def _evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(value) | float(value)):
            return float(value)
        case ast.Name("pi"):
            return math.pi
        case ast.Call(ast.Name("sqrt"), [argument], []):
            return math.sqrt(_evaluate(argument))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATIONS:
            return _OPERATIONS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATIONS:
            return _OPERATIONS[type(sign)](_evaluate(left), _evaluate(right))
    return math.nan

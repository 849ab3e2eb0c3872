"""The command line's grammar. It imports nothing heavy, so that `--help` is instant."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from mpimap import __version__
from mpimap.errors import InputError
from mpimap.settings import CHOICES, COLUMN_KINDS, DEGREES, Settings

_NEGATIVE = re.compile(r"-(\.?\d|pi\b|inf\b)", re.IGNORECASE)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _Adding(argparse.Action):
    """The values of a repeated option make a sum."""

    def __call__(self, parser: Any, options: Any, text: Any, option_string: Any = None) -> None:
        earlier = getattr(options, self.dest)
        setattr(options, self.dest, text if earlier is None else f"{earlier}+{text}")


def _number(meaning: str, allowed: Callable[[float], bool], kind: type = float) -> Any:
    """An argument type. A whole number may be written as 1e6."""

    def convert(text: str) -> Any:
        try:
            value = int(text) if text.isdecimal() else float(text)
            if allowed(value) and kind(value) == value:
                return kind(value)
        except (ValueError, OverflowError):
            pass
        raise argparse.ArgumentTypeError(f"must be {meaning}, not {text!r}")

    return convert


_POSITIVE = _number("a positive number", lambda value: 0 < value < math.inf)
_SHARE = _number("between 0 and 1, such as 0.9", lambda value: 0 < value < 1)


def _shares(text: str) -> list[float]:
    return [_SHARE(part) for part in text.split(",")]


def _kind(text: str) -> tuple[str, str]:
    key, _, kind = text.rpartition("=")
    if not key or (kind := kind.strip().lower()) not in COLUMN_KINDS:
        raise argparse.ArgumentTypeError(f"must be A={'|'.join(COLUMN_KINDS)}, not {text!r}")
    return key, kind


def _whole(least: int) -> Any:
    return _number(f"a whole number of at least {least}", lambda value: value >= least, int)


def _add_data(parser: argparse.ArgumentParser, default: str = "all that hold samples") -> None:
    parser.add_argument(
        "data",
        nargs="+",
        metavar="DATA",
        help="text, .npy, .npz, HDF5, Parquet, or a run's root name",
    )
    add = parser.add_argument_group("rows and columns").add_argument
    add("--columns", metavar="A,B", help=f"names or numbers (default: {default})")
    _add_rows(add)


def _add_rows(add: Any, kt: bool = True) -> None:
    add("--weights", metavar="COLUMN", help="a column of weights, or 'none' to ignore a chain's")
    add(
        "--log-weights",
        action=_Adding,
        metavar="COLUMN",
        help="a column, or a sum such as bias-rct, whose value over kT is the log weight",
    )
    if kt:
        add("--kt", type=_POSITIVE, help="in the units of --log-weights (default: 1)")
    add("--burn-in", type=float, default=0, metavar="B", help="rows, or a share, to drop per file")


def add_fit_options(parser: argparse.ArgumentParser, one_method: bool = True) -> None:
    _add_data(parser)
    add = parser.add_argument_group("support").add_argument
    add("--bounds", action="append", default=[], metavar="[A=]LOW:HIGH", help="repeatable")
    add("--periodic", action="append", default=[], metavar="A", help="an angle; repeatable")
    add(
        "--kind",
        type=_kind,
        action="append",
        default=[],
        metavar="A=KIND",
        help=f"{', '.join(COLUMN_KINDS)}; brings in a column of text; repeatable",
    )
    add(
        "--missing",
        type=str.lower,
        choices=CHOICES["missing"],
        default=Settings.missing,
        help="rows with empty cells (default: use)",
    )
    add = parser.add_argument_group(
        "the method; what is left out is chosen from the data"
    ).add_argument
    for name, choices in CHOICES.items():
        if name != "missing" and (one_method or name != "method"):
            add(f"--{name}", type=str.lower, choices=choices, default=getattr(Settings, name))
    if one_method:
        add("--level", type=int, metavar="N", help="the level of the combination scheme")
    add("--degree", type=int, choices=DEGREES, help="hats or cubic splines")
    add("--alpha", type=float, metavar="A", help="the prior's weight")
    add("--beta", type=float, metavar="B", help="the prior's inverse length")
    add("--seed", type=int, default=Settings.seed, metavar="S")
    add = parser.add_argument_group("resources").add_argument
    add(
        "--effort",
        type=float,
        default=Settings.effort,
        help="scales the search's work (default: 1)",
    )
    add("--memory", type=float, default=Settings.memory, metavar="GB", help="per rank (default: 4)")
    add("--group-size", type=int, default=1, metavar="G", help="ranks that share each grid")
    add("--quiet", action="store_true", help="show no progress and no summary")


def _add_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")


def _add_part(add: Any, columns: bool = True) -> None:
    if columns:
        add("--columns", metavar="A,B", help="the marginal of these (default: all)")
    add("--given", action="append", default=[], metavar="A=VALUE", help="condition; repeatable")


def _add_energy(add: Any, meaning: str = "-kT log density, with its minimum at 0") -> None:
    add("--free-energy", action="store_true", help=meaning)
    add("--kt", type=_POSITIVE, help="kT in the unit of energy (default: 1)")


def _add_surface(add: Any) -> None:
    _add_part(add)
    add("--range", action="append", default=[], metavar="[A=]LOW:HIGH", help="repeatable")
    add("--points", type=_whole(3), metavar="N", help="along each axis")
    add("--bands", type=_SHARE, nargs="?", const=0.9, metavar="P", help="confidence (default: 0.9)")
    _add_energy(add)


def _add_answers(command: Callable[..., Any]) -> None:
    summary = command("summary", "each column's mean, sd, median and limits", model=False)
    add = summary.add_argument
    add("models", nargs="+", metavar="MODEL")
    forms = ("table", "csv", "latex")
    add("--format", type=str.lower, choices=forms, help="default: by the output's ending, or table")
    _add_part(add)
    _add_table(summary)

    predict = command("predict", "the mean and quantiles of one column, given each row's others")
    add = predict.add_argument
    add("data", nargs="+", metavar="DATA", help="files with the model's other columns")
    add("--column", required=True, metavar="A", help="the column to predict")
    add(
        "--quantiles",
        type=_shares,
        default="0.05,0.5,0.95",
        metavar="Q,R",
        help="default: 0.05,0.5,0.95",
    )
    add("--columns", metavar="A,B", help="the data's names for the model's columns, in its order")
    add("--burn-in", type=float, default=0, metavar="B", help="rows, or a share, to drop per file")
    predict.set_defaults(weights=None, log_weights=None, kt=None)
    _add_table(predict)


def _add_queries(command: Callable[..., Any]) -> None:
    score = command("score", "the log density of each row of data")
    _add_data(score, "the model's")
    score.add_argument("--mean", action="store_true", help="print only the weighted mean")
    _add_table(score)

    sample = command("sample", "draw rows from a density")
    add = sample.add_argument
    add("-n", dest="count", type=_whole(0), required=True, metavar="N", help="how many")
    add("--seed", type=_whole(0), metavar="S", help="default: other draws each time")
    _add_part(add)
    _add_table(sample)

    probability = command("probability", "the mass of a box, with its interval")
    add = probability.add_argument
    add(
        "--box",
        action="append",
        required=True,
        metavar="[A=]LOW:HIGH",
        help="or A=VALUE, or A=LABEL,LABEL; repeatable",
    )
    add(
        "--against",
        action="append",
        default=[],
        metavar="[A=]LOW:HIGH",
        help="add the free energy of the box against this other one; repeatable",
    )
    add("--confidence", type=_SHARE, default=0.9, metavar="P", help="default: 0.9")
    _add_part(add, columns=False)
    _add_energy(add, "add the free energy of the box against the rest")
    _add_table(probability)

    grid = command("grid", "a marginal density or free energy on a grid")
    add = grid.add_argument
    _add_surface(add)
    add("--format", type=str.lower, choices=("csv", "plumed"), default="csv")
    add("--name", metavar="NAME", help="of the column of values, such as ext.bias")
    _add_table(grid)

    plot = command("plot", "draw a corner plot of one density or several", model=False)
    add = plot.add_argument
    add("models", nargs="+", metavar="MODEL", help="the first sets the columns")
    add("-o", "--output", required=True, metavar="FILE", help="such as corner.png or corner.pdf")
    _add_surface(add)
    add("--ceiling", type=_POSITIVE, metavar="F", help="highest free energy (default: 5 to 15 kT)")
    add("--levels", type=_shares, metavar="P,Q", help="the contours' masses (default: 0.68,0.95)")
    add("--titles", action="store_true", help="write each column's limits above its panel")
    add("--log", action="append", default=[], metavar="A,B", help="logarithmic axes")
    add("--labels", nargs="+", metavar="TEXT", help="for the legend (default: the files' names)")
    add("--latex", action="append", default=[], metavar="A=LATEX", help="axis label; repeatable")
    add = plot.add_argument_group("data beneath").add_argument
    add("--data", nargs="+", default=[], metavar="DATA", help="files with the model's columns")
    _add_rows(add, kt=False)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mpimap", description="Estimate a probability density from samples.")
    parser.add_argument("--version", action="version", version=f"mpimap {__version__}")
    parser.set_defaults(quiet=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, model: bool = True) -> Any:
        added = commands.add_parser(name, help=summary, description=summary)
        if model:
            added.add_argument("model", metavar="MODEL")
        return added

    fit = command("fit", "fit a density to data; runs under mpirun too", model=False)
    fit.add_argument("-o", "--output", required=True, metavar="MODEL.h5")
    fit.add_argument("--checkpoint", metavar="FILE", help="save progress here, and resume from it")
    fit.add_argument("--json", action="store_true", help="print the report as JSON")
    add_fit_options(fit)

    info = command("info", "explain a fit")
    info.add_argument("--json", action="store_true", help="print the report as JSON")
    info.add_argument("--plot", metavar="FILE", help="draw the scheme of component grids")
    _add_answers(command)
    _add_queries(command)

    compare = command("compare", "the methods side by side; runs under mpirun too", model=False)
    add = compare.add_argument
    add("--levels", default="2:5", metavar="FIRST:LAST", help="or one level (default: 2:5)")
    add("--no-full", action="store_true", help="leave out the full grid, which is the dearest")
    add("--plot", metavar="FILE", help="default: compare.png, numbered if that name is taken")
    _add_table(compare)
    add_fit_options(compare, one_method=False)
    compare.set_defaults(method="sparse", level=None)
    return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    joined: list[str] = []
    for argument in arguments:
        # argparse would take a value such as -1:1 for an option.
        if joined and re.fullmatch(r"--[a-z-]+", joined[-1]) and _NEGATIVE.match(argument):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return build_parser().parse_args(joined)

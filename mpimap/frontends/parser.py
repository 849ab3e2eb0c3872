"""The command line's grammar. It imports nothing heavy, so that `--help` is instant."""

import argparse
from typing import Any, NoReturn

from mpimap import __version__
from mpimap.errors import InputError
from mpimap.settings import CHOICES, Settings


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="text, .npy, .npz, HDF5 or Parquet")
    add = parser.add_argument_group("rows and columns").add_argument
    add("--columns", metavar="A,B", help="names or numbers (default: all that hold samples)")
    add("--weights", metavar="COLUMN", help="a column of weights, or 'none' to ignore a chain's")
    add("--log-weights", metavar="COLUMN", help="a column whose value over kT is the log weight")
    add("--kt", type=float, default=1.0, help="in the units of --log-weights (default: 1)")
    add("--burn-in", type=float, default=0, metavar="B", help="rows, or a share, to drop per file")


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    _add_data(parser)
    add = parser.add_argument_group("support").add_argument
    add("--bounds", action="append", default=[], metavar="[A=]LOW:HIGH", help="repeatable")
    add("--periodic", action="append", default=[], metavar="A", help="an angle; repeatable")
    add = parser.add_argument_group(
        "the method; what is left out is chosen from the data"
    ).add_argument
    for name, choices in CHOICES.items():
        add(f"--{name}", type=str.lower, choices=choices, default=getattr(Settings, name))
    add("--level", type=int, metavar="N", help="the level of the combination scheme")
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
    add("--quiet", action="store_true", help="show no progress")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mpimap", description="Estimate a probability density from samples.")
    parser.add_argument("--version", action="version", version=f"mpimap {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, model: bool = True) -> Any:
        added = commands.add_parser(name, help=summary, description=summary)
        if model:
            added.add_argument("model", metavar="MODEL")
        return added

    fit = command("fit", "fit a density to data; runs under mpirun too", model=False)
    fit.add_argument("-o", "--output", required=True, metavar="MODEL.h5")
    fit.add_argument("--json", action="store_true", help="print the report as JSON")
    add_fit_options(fit)

    info = command("info", "explain a fit")
    info.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser

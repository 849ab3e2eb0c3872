"""The `mpimap` program."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from mpimap.backends.launcher import launched_as
from mpimap.errors import ConvergenceError, InputError
from mpimap.frontends.parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    # BLAS reads this as it loads, and would start a thread per core on every rank.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        options = build_parser().parse_args(arguments)
        import_module(f"mpimap.frontends.commands.{options.command}").run(options)
    except (InputError, ConvergenceError) as error:
        if launched_as()[0] == 0:
            print(f"mpimap: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0

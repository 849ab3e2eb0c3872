"""The `mpimap` program."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from importlib import import_module
from io import StringIO

from mpimap.backends.launcher import launched_as
from mpimap.errors import ConvergenceError, InputError
from mpimap.frontends.parser import parse

COLLECTIVE = ("fit", "compare")  # the commands in which every rank takes part


def _options(arguments: Sequence[str], master: bool) -> Namespace | None:
    """None on a rank with no work. It ends well, or the launcher might kill rank 0 mid-word."""
    if master:
        return parse(arguments)
    with redirect_stdout(StringIO()), suppress(InputError, SystemExit):
        options = parse(arguments)
        return options if options.command in COLLECTIVE else None
    return None


def _run(options: Namespace, master: bool) -> None:
    from mpimap.frontends.progress import tell
    from mpimap.grids.compiled import announcing_compilation

    with announcing_compilation(tell) if master and not options.quiet else nullcontext():
        import_module(f"mpimap.frontends.commands.{options.command}").run(options)


def main(arguments: Sequence[str] | None = None) -> int:
    # BLAS reads this as it loads, and would start a thread per core on every rank.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    master = launched_as()[0] == 0
    try:
        if options := _options(sys.argv[1:] if arguments is None else arguments, master):
            _run(options, master)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (InputError, ConvergenceError) as error:
        if master:
            print(f"mpimap: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0

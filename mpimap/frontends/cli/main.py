"""The `mpimap` program."""

import atexit
import errno
import gc
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from importlib import import_module
from io import StringIO

from mpimap.backends.launcher import launched_as
from mpimap.backends.signals import stopping_on_signals
from mpimap.errors import ConvergenceError, InputError, Stopped
from mpimap.frontends.cli.interrupts import interruptible
from mpimap.frontends.cli.parser import parse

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
    from mpimap.backends.compiled import announcing_compilation
    from mpimap.frontends.cli.progress import tell

    with announcing_compilation(tell) if master and not options.quiet else nullcontext():
        import_module(f"mpimap.frontends.cli.commands.{options.command}").run(options)


def main(arguments: Sequence[str] | None = None) -> int:
    # BLAS reads this as it loads, and would start a thread per core on every rank.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # Open MPI gives each rank a terminal, on which numba's colours would end --json with escapes.
    os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")
    # The libraries leave many lasting objects. Sweeping them is a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    launch = launched_as()
    master = launch.rank == 0
    try:
        if options := _options(sys.argv[1:] if arguments is None else arguments, master):
            # Before the slow imports, so that an early signal stops a fit in order too.
            stopping = stopping_on_signals() if options.command in COLLECTIVE else nullcontext()
            with interruptible(not launch.alone), stopping:
                _run(options, master)
        print(end="", flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            return 128 + signal.SIGPIPE
        if master:
            print(f"mpimap: cannot write: {error.strerror}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (InputError, ConvergenceError, Stopped) as error:
        if master:
            print(f"mpimap: {error}", file=sys.stderr)
        if isinstance(error, Stopped):
            return 75  # EX_TEMPFAIL, on which a job script requeues
        return 2 if isinstance(error, InputError) else 1
    except Exception:
        if master:  # every rank has the same error, and one traceback is enough
            raise
        return 1
    return 0

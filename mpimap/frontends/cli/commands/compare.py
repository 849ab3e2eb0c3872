"""`mpimap compare`."""

import os
import re
import sys
from argparse import Namespace
from contextlib import ExitStack
from itertools import chain, count

from mpimap.backends.journal import Journal
from mpimap.backends.mpi import launched_pool
from mpimap.errors import InputError
from mpimap.frontends.cli.inputs import domain_of, settings_of, source_of
from mpimap.frontends.cli.progress import progress, tell
from mpimap.frontends.outputs import text_output
from mpimap.frontends.plots.comparison import comparison_figure
from mpimap.frontends.plots.figures import check_picture, save
from mpimap.studies.comparison import Comparison, compare

_HEADER = "level,method,objective,relative_error,quadrature_error,seconds,alpha,beta,base\n"


def _levels(text: str) -> range:
    match = re.fullmatch(r"(\d{1,9})(?::(\d{1,9}))?", text)
    levels = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not levels or levels[0] < 1:
        raise InputError(f"--levels {text}: write it as 2:5 or 4, increasing from 1 or more")
    return levels


def _unused_name() -> str:
    names = chain(["compare.png"], (f"compare-{number}.png" for number in count(2)))
    return next(name for name in names if not os.path.lexists(name))


def _lines(comparison: Comparison) -> list[str]:
    rows = (
        [entry.level, entry.method, entry.objective, comparison.relative_error(entry)]
        + [f"{entry.quadrature_error:.2g}", f"{entry.seconds:.4f}"]
        + [comparison.alpha, comparison.beta, comparison.base]
        for entry in comparison.entries
    )
    return [_HEADER, *(",".join("" if c is None else str(c) for c in row) + "\n" for row in rows)]


class _Table:
    """Gives out rows as they come, so that a run which is stopped leaves the finished ones."""

    def __init__(self, options: Namespace, outputs: ExitStack) -> None:
        self._target = options.output, options.data
        self._stream = outputs.enter_context(text_output(*self._target))
        self._lines: list[str] = []
        self._written = 0
        outputs.callback(self._flush)

    def update(self, comparison: Comparison) -> None:
        self._lines = _lines(comparison)
        if self._stream is not sys.stdout:  # a file's stream takes its place only at the end
            with text_output(*self._target) as interim:
                interim.writelines(self._lines)
        if comparison.relative_error(comparison.entries[-1]) is not None:
            self._flush()  # until then, the level's rows may yet gain their relative errors

    def _flush(self) -> None:
        print(*self._lines[self._written :], sep="", end="", file=self._stream, flush=True)
        self._written = len(self._lines)


def run(options: Namespace) -> None:
    pool = launched_pool()
    master = pool.rank == 0
    with pool.guard(), ExitStack() as outputs:
        settings, levels = settings_of(options), _levels(options.levels)
        picture = options.plot or _unused_name()
        if master:
            check_picture(picture, options.data)
            if options.output and os.path.realpath(options.output) == os.path.realpath(picture):
                raise InputError(f"{picture} cannot be both the table and the plot")
            table = _Table(options, outputs)
        source = source_of(options, pool)
        with progress(source.summary, master and not options.quiet) as say:
            task = domain_of(options, source), settings, levels, not options.no_full
            so_far = table.update if master else lambda _: None
            comparison = compare(source, *task, Journal(say), pool, so_far)
        if master:
            for level, reason in comparison.refusals.items():
                tell(f"level {level} has no full grid, so no relative errors: {reason}")
            save(comparison_figure(comparison), picture)
            if not options.quiet:
                tell(f"wrote {picture}")

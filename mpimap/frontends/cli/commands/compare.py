"""`mpimap compare`."""

import csv
import os
import re
from argparse import Namespace
from contextlib import ExitStack
from itertools import chain, count
from typing import TextIO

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


def _write(stream: TextIO, comparison: Comparison) -> None:
    stream.write(_HEADER)
    writer = csv.writer(stream, lineterminator="\n")
    for entry in comparison.entries:
        writer.writerow(
            [entry.level, entry.method, entry.objective, comparison.relative_error(entry)]
            + [f"{entry.quadrature_error:.2g}", f"{entry.seconds:.4f}"]
            + [comparison.alpha, comparison.beta, comparison.base]
        )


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
            stream = outputs.enter_context(text_output(options.output, options.data))
        source = source_of(options, pool)
        with progress(source.summary, master and not options.quiet) as say:
            domain, with_full = domain_of(options, source), not options.no_full
            comparison = compare(source, domain, settings, levels, with_full, Journal(say), pool)
        if master:
            for level, reason in comparison.refusals.items():
                tell(f"level {level} has no full grid, so no relative errors: {reason}")
            _write(stream, comparison)
            save(comparison_figure(comparison), picture)
            if not options.quiet:
                tell(f"wrote {picture}")

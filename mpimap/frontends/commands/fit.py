"""`mpimap fit`."""

import json
import sys
from argparse import Namespace

from mpimap.backends.mpi import launched_pool
from mpimap.fitting.journal import Journal
from mpimap.fitting.pipeline import fit
from mpimap.frontends.commands.inputs import domain_of, settings_of, source_of
from mpimap.io.atomic import check_writable


def run(options: Namespace) -> None:
    pool = launched_pool()
    master = pool.rank == 0
    with pool.guard():
        settings = settings_of(options)
        if master:
            check_writable(options.output)
        source = source_of(options)
        say = (lambda text: print(text, file=sys.stderr)) if master and not options.quiet else None
        density = fit(source, domain_of(options, source), settings, Journal(say), pool)
        if master:
            density.save(options.output)
    if master and options.json:
        print(json.dumps(density.report))

"""`mpimap fit`."""

import json
from argparse import Namespace

from mpimap.backends.mpi import launched_pool
from mpimap.fitting.journal import Journal
from mpimap.fitting.pipeline import fit
from mpimap.frontends.commands.inputs import domain_of, settings_of, source_of
from mpimap.frontends.explanation import summary
from mpimap.frontends.outputs import check_model_output
from mpimap.frontends.progress import progress


def run(options: Namespace) -> None:
    pool = launched_pool()
    master = pool.rank == 0
    with pool.guard():
        settings = settings_of(options)
        if master:
            check_model_output(options.output, options.data)
        source = source_of(options)
        with progress(source.summary, master and not options.quiet) as say:
            density = fit(source, domain_of(options, source), settings, Journal(say), pool)
        if master:
            density.save(options.output)
    if master and options.json:
        print(json.dumps(density.report))
    elif master and not options.quiet:
        print(summary(density.report, options.output))

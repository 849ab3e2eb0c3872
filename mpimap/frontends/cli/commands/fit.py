"""`mpimap fit`."""

import json
import os
from argparse import Namespace

from mpimap.backends.journal import Journal
from mpimap.backends.mpi import launched_pool
from mpimap.errors import InputError
from mpimap.fit.pipeline import fit
from mpimap.frontends.cli.explanation import summary
from mpimap.frontends.cli.inputs import domain_of, settings_of, source_of
from mpimap.frontends.cli.progress import progress, tell
from mpimap.frontends.outputs import check_model_output
from mpimap.io.checkpoint import remove_drafts
from mpimap.queries.summary import spreads


def run(options: Namespace) -> None:
    pool = launched_pool()
    master = pool.rank == 0
    with pool.guard():
        settings = settings_of(options)
        if master:
            check_model_output(options.output, options.data)
        if master and options.checkpoint:
            if os.path.realpath(options.checkpoint) == os.path.realpath(options.output):
                raise InputError(f"{options.output} cannot be both the model and the checkpoint")
            remove_drafts(options.output)
        source = source_of(options, pool)
        heading = source.summary
        if options.checkpoint and os.path.exists(options.checkpoint):
            heading += f"; resuming from {options.checkpoint}"
        with progress(heading, master and not options.quiet) as say:
            domain = domain_of(options, source)
            density = fit(source, domain, settings, Journal(say), pool, options.checkpoint)
        if master:
            density.save(options.output)
            for warning in density.report["warnings"]:
                tell(f"mpimap: warning: {warning}")
    if master and options.json:
        print(json.dumps(density.report))
    elif master and not options.quiet:
        print(summary(density, options.output))
        print(spreads(density.model))

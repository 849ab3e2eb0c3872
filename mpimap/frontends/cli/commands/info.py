"""`mpimap info`."""

import json
from argparse import Namespace

from mpimap.frontends.cli.explanation import explanation
from mpimap.queries.density import load


def run(options: Namespace) -> None:
    density = load(options.model)
    if options.plot:
        from mpimap.frontends.plots.figures import check_picture, save
        from mpimap.frontends.plots.scheme import scheme

        check_picture(options.plot, [options.model])
        save(scheme(density.report), options.plot)
    print(json.dumps(density.report) if options.json else explanation(density))

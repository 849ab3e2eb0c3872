"""`mpimap score`."""

from argparse import Namespace

from mpimap.frontends.cli.inputs import columns_of, open_data
from mpimap.frontends.cli.matching import matched_columns
from mpimap.frontends.cli.progress import tell
from mpimap.frontends.labelling import levels_of
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.frontends.scoring import log_densities, mean_log_density
from mpimap.io.readers import open_files
from mpimap.io.readers.table import listing
from mpimap.queries.density import load


def run(options: Namespace) -> None:
    density = load(options.model)
    names = matched_columns(
        options, density.columns, density.columns, columns_of(options), bool(density.categories)
    )
    levels = levels_of(density)
    with text_output(options.output, [options.model, *options.data]) as stream:
        if options.mean:
            source = open_data(options, names, categories=levels)
            print(mean_log_density(density, source), file=stream)
        else:
            source = open_files(
                options.data,
                columns=names,
                weights="none",
                burn_in=options.burn_in,
                categories=levels,
            )
            blocks = (logs[:, None] for logs in log_densities(density, source))
            write_csv(stream, ["log_density"], blocks)
    renamed = source.names != tuple(density.columns)
    tell(source.summary + (f"; the model's columns are {listing(density.columns)}" * renamed))

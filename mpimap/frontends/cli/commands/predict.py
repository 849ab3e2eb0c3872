"""`mpimap predict`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.data.domain import checked_batches
from mpimap.errors import InputError
from mpimap.frontends.cli.inputs import axis_of, columns_of
from mpimap.frontends.cli.matching import matched_columns
from mpimap.frontends.cli.progress import tell
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.frontends.scoring import unbounded
from mpimap.io.readers import open_files
from mpimap.io.source import Source
from mpimap.queries.arguments import accepted_ends
from mpimap.queries.density import Density, load


def _matched(options: Namespace, model: Sequence[str], others: Sequence[str]) -> list[str]:
    """The data may have the predicted column, or lack it."""
    try:
        return matched_columns(options, model, others, columns_of(options))
    except InputError:
        with suppress(InputError):
            return matched_columns(options, others, others, columns_of(options))
        raise


def _blocks(
    density: Density, axis: int, source: Source, shares: Sequence[float]
) -> Iterator[Floats]:
    columns = {column.name: column for column in density.model.base.columns}
    ends = np.delete(accepted_ends([columns[name] for name in density.columns]), axis, 0)
    domain = replace(unbounded(source), low=ends[:, 0], high=ends[:, 1])
    for batch in checked_batches(source, domain, Pool()):
        quantiles, means = density.predict(axis, batch.points.T, shares, return_mean=True)
        yield np.c_[means, quantiles]


def run(options: Namespace) -> None:
    density = load(options.model)
    axis = axis_of(density.columns, options.column, "--column")
    if not (others := [name for k, name in enumerate(density.columns) if k != axis]):
        raise InputError(f"{options.model} has no other column to predict from; try summary")
    names = _matched(options, density.columns, others)
    with text_output(options.output, [options.model, *options.data]) as stream:
        source = open_files(options.data, columns=names, weights="none", burn_in=options.burn_in)
        heads = ["mean", *(f"q{share!r}" for share in options.quantiles)]
        write_csv(stream, heads, _blocks(density, axis, source, options.quantiles))
    tell(source.summary)

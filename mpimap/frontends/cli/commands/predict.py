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
from mpimap.frontends.labelling import labelled, levels_of
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.frontends.scoring import unbounded
from mpimap.io.readers import open_files
from mpimap.io.source import Source
from mpimap.queries.density import Density, load


def _matched(options: Namespace, density: Density, others: Sequence[str]) -> list[str]:
    """The data may have the predicted column, or lack it."""
    chosen, has_labels = columns_of(options), bool(density.categories)
    try:
        return matched_columns(options, density.columns, others, chosen, has_labels)
    except InputError:
        with suppress(InputError):
            return matched_columns(options, others, others, chosen, has_labels)
        raise


def _blocks(
    density: Density, axis: int, source: Source, shares: Sequence[float]
) -> Iterator[Floats]:
    # Any angle will do, and any label.
    limits = zip(density.columns, density.bounds, density.periodic, strict=True)
    sides = [(None, None) if p or name in density.categories else own for name, own, p in limits]
    ends = np.delete(np.array(sides, float), axis, 0)
    ends = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
    domain = replace(unbounded(source), low=ends[:, 0], high=ends[:, 1])
    for batch in checked_batches(source, domain, Pool()):
        rows = labelled(batch.points.T, source.categories)
        quantiles, means = density.predict(axis, rows, shares, return_mean=True)
        yield np.c_[means, quantiles]


def run(options: Namespace) -> None:
    density = load(options.model)
    axis = axis_of(density.columns, options.column, "--column")
    if not (others := [name for k, name in enumerate(density.columns) if k != axis]):
        raise InputError(f"{options.model} has no other column to predict from; try summary")
    names = _matched(options, density, others)
    with text_output(options.output, [options.model, *options.data]) as stream:
        source = open_files(
            options.data,
            columns=names,
            weights="none",
            burn_in=options.burn_in,
            categories=levels_of(density, others),
        )
        heads = ["mean", *(f"q{share!r}" for share in options.quantiles)]
        write_csv(stream, heads, _blocks(density, axis, source, options.quantiles))
    tell(source.summary)

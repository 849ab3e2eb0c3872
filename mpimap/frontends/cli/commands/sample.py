"""`mpimap sample`."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from mpimap.arrays import Floats
from mpimap.frontends.cli.parts import part_of
from mpimap.frontends.labelling import draws_of, levels_of, whole_columns
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.queries.density import Density, load

BLOCK_ROWS = 2**18


def _blocks(density: Density, count: int, seed: int | None) -> Iterator[Floats]:
    rng = np.random.default_rng(seed)
    for start in range(0, count, BLOCK_ROWS):
        yield draws_of(density, min(BLOCK_ROWS, count - start), rng)


def run(options: Namespace) -> None:
    density = part_of(load(options.model), options)
    with text_output(options.output, [options.model]) as stream:
        blocks = _blocks(density, options.count, options.seed)
        write_csv(stream, density.columns, blocks, levels_of(density), whole_columns(density))

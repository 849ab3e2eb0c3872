"""`mpimap grid`."""

from argparse import Namespace

import numpy as np

from mpimap.frontends.cli.inputs import kt_of
from mpimap.frontends.cli.parts import named_intervals, part_of
from mpimap.frontends.cli.plumed import write_plumed
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.frontends.surface import Surface, axes_of
from mpimap.queries.density import load

_POINTS = {1: 200, 2: 100}  # along each axis, by the number of axes; 40 for more
_BLOCK_ROWS = 2**16


def run(options: Namespace) -> None:
    kt, model = kt_of(options), load(options.model)
    density = part_of(model, options)
    ranges = named_intervals(options.range, model, density, "--range")
    count = options.points or _POINTS.get(len(density.columns), 40)
    name = options.name or ("free_energy" if options.free_energy else "density")
    with text_output(options.output, [options.model]) as stream:
        logs = Surface.of_logs(density, axes_of(density, ranges), count, options.bands)
        surface = logs.converted(kt if options.free_energy else None)
        if options.format == "plumed":
            write_plumed(stream, surface, name, density, kt if options.free_energy else None)
            return
        values = [surface.values, *(surface.band or ())]
        table = np.column_stack([surface.points, *map(np.ravel, values)])
        names = [*density.columns, name, "lower", "upper"][: table.shape[1]]
        write_csv(stream, names, np.split(table, range(_BLOCK_ROWS, len(table), _BLOCK_ROWS)))

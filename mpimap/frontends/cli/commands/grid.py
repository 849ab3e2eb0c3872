"""`mpimap grid`."""

from argparse import Namespace
from collections.abc import Mapping

import numpy as np

from mpimap.arrays import Floats
from mpimap.frontends.axis import Ruler, rulers_of
from mpimap.frontends.cli.inputs import kt_of
from mpimap.frontends.cli.parts import named_intervals, part_of
from mpimap.frontends.cli.plumed import write_plumed
from mpimap.frontends.cli.progress import tell
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.frontends.surface import Surface, check_size
from mpimap.io.source import Bounds
from mpimap.queries.density import load

_POINTS = {1: 200, 2: 100}  # along each axis, by the number of axes; 40 for more
_BLOCK_ROWS = 2**16
_MOST_REFINED = 2**18  # nodes of a grid that is made finer unasked


def _nodes(
    options: Namespace, rulers: list[Ruler], ranges: Mapping[str, Bounds], count: int
) -> list[Floats]:
    """Even wherever that misses no peak, or must be."""
    plumed = options.format == "plumed"

    def coarse(ruler: Ruler) -> bool:
        # Whoever asks for few nodes wants a rough table, and that is no reason for an uneven one.
        return not ruler.suffices(max(count, _POINTS.get(len(rulers), 40)))

    if plumed and not options.points:
        while (2 * count) ** len(rulers) <= _MOST_REFINED and any(map(coarse, rulers)):
            count *= 2
    nodes = []
    for ruler in rulers:
        name, along = ruler.axis.name, ruler.axis.nodes(count)
        if coarse(ruler):
            if plumed or (options.points and name in ranges):
                advice = "narrow its --range, or raise --points"
                tell(f"mpimap: warning: even nodes miss peaks of {name!r}: {advice}")
            else:
                even = max(count // 8, 2)
                along = ruler.nodes(even, count - even)
                tell(f"the nodes of {name!r} are uneven, since even ones would miss its peaks")
        nodes.append(along)
    return nodes


def run(options: Namespace) -> None:
    kt, model = kt_of(options), load(options.model)
    density = part_of(model, options)
    ranges = named_intervals(options.range, model, density, "--range")
    count = options.points or _POINTS.get(len(density.columns), 40)
    check_size(count, len(density.columns))
    name = options.name or ("free_energy" if options.free_energy else "density")
    with text_output(options.output, [options.model]) as stream:
        rulers = rulers_of(density, ranges)
        axes, nodes = [ruler.axis for ruler in rulers], _nodes(options, rulers, ranges, count)
        logs = Surface.of_logs(density.logpdf, axes, nodes)
        logs = logs.banded(density, options.bands) if options.bands else logs
        surface = logs.converted(kt if options.free_energy else None)
        if options.format == "plumed":
            write_plumed(stream, surface, name, density, kt if options.free_energy else None)
            return
        values = [surface.values, *(surface.band or ())]
        table = np.column_stack([surface.points, *map(np.ravel, values)])
        names = [*density.columns, name, "lower", "upper"][: table.shape[1]]
        write_csv(stream, names, np.split(table, range(_BLOCK_ROWS, len(table), _BLOCK_ROWS)))

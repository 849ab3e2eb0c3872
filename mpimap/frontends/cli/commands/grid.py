"""`mpimap grid`."""

import math
from argparse import Namespace
from collections.abc import Mapping
from typing import TextIO

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.frontends.axis import Axis, Ruler, checked
from mpimap.frontends.cli.inputs import kt_of
from mpimap.frontends.cli.parts import named_intervals, part_of
from mpimap.frontends.cli.plumed import write_plumed
from mpimap.frontends.cli.progress import tell
from mpimap.frontends.labelling import levels_of, whole_columns
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.frontends.profiles import profiles_of
from mpimap.frontends.surface import MOST_NODES, Surface, check_size
from mpimap.io.source import Bounds
from mpimap.queries.density import Density, load

_POINTS = {1: 200, 2: 100}  # along each axis, by the number of axes; 40 for more
_BLOCK_ROWS = 2**16
_MOST_REFINED = 2**18  # nodes of a grid that is made finer unasked


def _nodes(options: Namespace, rulers: list[Ruler], ranges: Mapping[str, Bounds]) -> list[Floats]:
    """Even wherever that misses no peak, or must be."""
    plumed, count = options.format == "plumed", _count(options, len(rulers))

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


def _all_nodes(
    options: Namespace, density: Density, ranges: Mapping[str, Bounds]
) -> tuple[list[Axis], list[Floats]]:
    """Each value with a mass of its own is a node, besides those of a continuous part."""
    profiles = list(profiles_of(density, density.sketch()).values())
    axes = [profile.axis(ranges.get(profile.name)) for profile in profiles]
    smooth = {k: own for k, own in enumerate(profiles) if own.smooth}
    rulers = [Ruler(own, checked(own.cut(axes[k]))) for k, own in smooth.items()]
    nodes = [own.points(axis) for own, axis in zip(profiles, axes, strict=True)]
    for k, along in zip(smooth, _nodes(options, rulers, ranges), strict=True):
        nodes[k] = np.sort(np.r_[nodes[k], smooth[k].off_points(along)])
    for axis, along in zip(axes, nodes, strict=True):
        if not len(along):
            raise InputError(f"the range of column {axis.name!r} holds none of its values")
    if (total := math.prod(map(len, nodes))) > MOST_NODES:
        raise InputError(
            f"the grid has {total:,} nodes, and the limit is {MOST_NODES:,}; "
            "choose fewer --columns or --points, or a narrower --range"
        )
    return axes, nodes


def _count(options: Namespace, axes: int) -> int:
    return options.points or _POINTS.get(axes, 40)


def _write_table(stream: TextIO, surface: Surface, name: str, density: Density) -> None:
    """A further column for each that has point masses is 1 where the value is one of them."""
    points = dict(zip(density.columns, surface.points.T, strict=True))
    flags = {f"{n}_is_point_mass": np.isin(points[n], at) for n, at in density.atoms.items()}
    values = [surface.values, *(surface.band or ())]
    names = [*points, *[name, "lower", "upper"][: len(values)], *flags]
    table = np.column_stack([*points.values(), *map(np.ravel, values), *flags.values()])
    whole = [*whole_columns(density), *range(len(names) - len(flags), len(names))]
    blocks = np.split(table, range(_BLOCK_ROWS, len(table), _BLOCK_ROWS))
    write_csv(stream, names, blocks, levels_of(density), whole)


def run(options: Namespace) -> None:
    kt, model = kt_of(options), load(options.model)
    density = part_of(model, options)
    ranges = named_intervals(options.range, model, density, "--range")
    discrete = [name for name, kind in density.kinds.items() if kind != "continuous"]
    smooth = len(density.columns) - len(discrete) - len(density.atoms)
    check_size(_count(options, smooth), smooth)
    if options.format == "plumed" and (unfit := [*discrete, *density.atoms]):
        raise InputError(
            f"PLUMED's grids are smooth, and column {unfit[0]!r} has values with masses of their "
            "own; leave it out, or fit it with the kind continuous"
        )
    name = options.name or ("free_energy" if options.free_energy else "density")
    with text_output(options.output, [options.model]) as stream:
        logs = Surface.of_logs(density.logpdf, *_all_nodes(options, density, ranges))
        logs = logs.banded(density, options.bands) if options.bands else logs
        surface = logs.converted(kt if options.free_energy else None)
        if options.format == "plumed":
            write_plumed(stream, surface, name, density, kt if options.free_energy else None)
        else:
            _write_table(stream, surface, name, density)

"""What grids and rules would cost in memory, worked out before anything is allocated."""

import math
from collections.abc import Sequence

from mpimap.errors import InputError
from mpimap.grids.basis import BASES, Basis
from mpimap.grids.levels import (
    Level,
    bounding,
    pairwise_scheme,
    regular_scheme,
)
from mpimap.grids.prior import MAX_BASIS_LEVEL
from mpimap.settings import MAX_LEVEL, Settings

_MOST_GRIDS = 2000


def solve_gigabytes(level: Level, basis: Basis) -> float:
    """A grid's matrix, its index arrays and its Cholesky factor."""
    shape = sorted(basis.shape(level))
    nodes, separator = math.prod(shape), math.prod(shape[:-1])
    fill = nodes * min(separator, 60) + 12 * separator * nodes / shape[max(len(shape) - 2, 0)]
    entries = (2 * basis.degree + 1) ** len(shape) * nodes
    return (60 * entries + 8 * basis.degree**2 * min(fill, nodes * separator)) / 1e9


def scheme(dimension: int, level: int, settings: Settings, kind: str) -> list[Level]:
    """The finest grids at a level, or a refusal that gives their size."""
    asked = f"method {settings.method} at level {level} in {dimension} dimensions"
    if settings.method == "full":
        if level * dimension > 200:
            raise InputError(f"{asked} is too large: its grid has over 2^200 nodes")
        levels = [(level,) * dimension]
    elif level > MAX_LEVEL:
        raise InputError(f"{asked} is too large: the limit of the level is {MAX_LEVEL}")
    elif kind == "uniform" or dimension <= 3 or settings.boundary == "zero":
        if (count := math.comb(level + dimension - 2, dimension - 1)) > _MOST_GRIDS:
            raise InputError(
                f"{asked} is too large: it has {count:,} finest grids, of {3**dimension:,} nodes "
                f"or more, and the limit is {_MOST_GRIDS:,} grids"
            )
        levels = regular_scheme(dimension, level)
    else:
        levels = pairwise_scheme(dimension, level)
    _refuse_oversize(levels, settings, asked)
    return levels


def _refuse_oversize(levels: Sequence[Level], settings: Settings, asked: str) -> None:
    basis = BASES[settings.basis_degree]
    sizes = [solve_gigabytes(level, basis) for level in levels]
    needed = sum(sizes) if settings.method in ("sparse", "linear", "auto") else max(sizes)
    fixed = settings.method == "full" and None not in (settings.alpha, settings.beta)
    if not fixed:  # a few dense bases of one axis
        needed += 80 * 4.0 ** min(max(bounding(levels)), MAX_BASIS_LEVEL) / 1e9
    nodes = sum(map(basis.count, levels))
    if needed > settings.memory:
        raise InputError(
            f"{asked} is too large: its {nodes:.3g} nodes would need {needed:.3g} GB of memory, "
            f"and {settings.memory:g} GB are allowed; lower the level, or raise memory"
        )
    if max(bounding(levels)) > MAX_BASIS_LEVEL and not fixed:
        raise InputError(
            f"{asked} is too large: past level {MAX_BASIS_LEVEL}, only the method full with a "
            "given alpha and beta is solved"
        )

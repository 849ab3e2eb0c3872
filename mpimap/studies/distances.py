"""The errors of one density against another: L1, L2 and the prior's dual norm."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.grids.basis import HATS
from mpimap.grids.prior import Prior
from mpimap.grids.reproducing import squared_dual_norm
from mpimap.grids.scattered import Grids
from mpimap.measures.columns import Column
from mpimap.measures.kinds import Continuous
from mpimap.measures.warp import Warp
from mpimap.queries.density import Density
from mpimap.settings import Settings
from mpimap.studies import cubature
from mpimap.studies.cubature import GaussRule, Pdf, SobolRule

_TOLERANCE = 1e-3
_NEGLIGIBLE = 1e-12


class Distances(NamedTuple):
    l1: float
    l2: float
    dual: float  # NaN past four columns
    quadrature_error: float  # the largest relative change of these between the last two rules


def distances(
    first: Pdf, second: Pdf, bounds: Any = None, *, beta: float = 1.0, boundary: str = "free"
) -> Distances:
    """Norms of `first − second`, over the bounds or else over the support of a Density.

    The dual norm is that of the prior with α/n = 1 and this β and boundary, on the unit cube.
    """
    Settings(beta=beta, boundary=boundary)  # refuses bad values
    densities = [pdf for pdf in (first, second) if isinstance(pdf, Density)]
    columns = _region(densities, bounds)
    d = len(columns)
    if any(len(density.columns) != d for density in densities):
        raise InputError("the densities and the bounds must have the same number of columns")
    rules: Sequence[GaussRule | SobolRule] = cubature.sobol_rules(d, 32)
    if d <= cubature.MOST_GAUSS_AXES:
        # A projection's error is orthogonal to its own grid, so only a finer one sees it.
        finest = max((int(density.model.grids.table.max()) for density in densities), default=0)
        rules = cubature.gauss_rules(d, min(finest + 1, cubature.finest_gauss_level(d) - 1))
    norms = _norms(first, second, columns, rules[0], beta, boundary)
    for rule in rules[1:]:
        previous, norms = norms, _norms(first, second, columns, rule, beta, boundary)
        change = float(np.nanmax(np.abs(norms - previous) / (norms + _NEGLIGIBLE)))
        if change < _TOLERANCE:
            break
    l1, l2, dual = norms.tolist()
    return Distances(l1, l2, dual, change)


def _region(densities: list[Density], bounds: Any) -> Sequence[Column]:
    """Columns whose maps take the region onto the unit cube."""
    if bounds is not None:
        box = cubature.checked_box(bounds).tolist()
        return [Column("", Continuous(*sides), Warp.line(*sides)) for sides in box]
    supports = [_own_columns(density) for density in densities]
    for columns in supports:
        pairs = [pair for other in supports for pair in zip(columns, other, strict=False)]
        if all(own.low <= other.low and other.high <= own.high for own, other in pairs):
            return columns
    raise InputError("give bounds: neither density is a Density whose support holds the other's")


def _own_columns(density: Density) -> list[Column]:
    """A marginal or a conditional has only some of its model's columns."""
    by_name = {column.name: column for column in density.model.base.columns}
    return [by_name[name] for name in density.columns]


def _norms(
    first: Pdf,
    second: Pdf,
    columns: Sequence[Column],
    rule: GaussRule | SobolRule,
    beta: float,
    boundary: str,
) -> Floats:
    grids = Grids([(rule.level,) * len(columns)], HATS) if isinstance(rule, GaussRule) else None
    load = np.zeros(grids.size if grids else 0)
    l1 = squared_l2 = 0.0
    for unit, weights in rule.blocks():
        rows, volumes = cubature.from_unit(columns, unit)
        error = cubature.heights(first, rows) - cubature.heights(second, rows)
        masses = error * volumes * weights
        l1, squared_l2 = l1 + np.abs(masses).sum(), squared_l2 + masses @ error
        if grids:
            grids.bin(unit, masses, load)
    squared_dual = np.nan
    if grids:
        ends = tuple("periodic" if column.periodic else boundary for column in columns)
        prior = Prior.of(1, beta, 1, ends)
        levels = grids.levels[0], tuple(entry - 1 for entry in grids.levels[0])
        fine, coarse = (squared_dual_norm(prior, k, grids.load_on(load, k)) for k in levels)
        squared_dual = max(fine + (fine - coarse) / 3, 0)  # a grid's kernel errs by O(h²)
    return np.array([l1, np.sqrt(squared_l2), np.sqrt(squared_dual)])

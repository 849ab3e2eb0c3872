"""A fitted density: the base times e^u, normalised."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.scattered import Grids
from mpimap.measures.columns import as_points, inside
from mpimap.measures.measure import Measure

_BLOCK = 2**13


@dataclass(frozen=True, eq=False)
class Model:
    base: Measure
    guide: Measure | None  # near the density where the base is not; importance sampling draws on it
    grids: Grids
    values: Floats  # u is the sum of the functions that have these coefficients on the grids
    log_normaliser: float
    normaliser_error: float  # of its logarithm

    @cached_property
    def _merged(self) -> tuple[Grids, Floats]:
        merged = self.grids.merged()
        return merged, merged.collect(self.grids.parts(self.values))

    def exponent(self, unit: Floats) -> Floats:
        """u − log_normaliser at points of the unit cube, (dimension, count)."""
        grids, values = self._merged
        return grids.evaluate(values, unit) - self.log_normaliser

    def logpdf(self, rows: Floats) -> Floats:
        """The log density of each of (count, dimension) finite rows."""
        columns = self.base.columns
        result = np.empty(len(rows))
        for start in range(0, len(rows), _BLOCK):
            points = as_points(columns, rows[start : start + _BLOCK])
            unit, log_base = self.base.locate(points)
            block = np.add(self.exponent(unit), log_base, out=result[start : start + _BLOCK])
            block[~inside(columns, points)] = -np.inf
        return result

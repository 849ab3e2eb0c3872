"""How much the rows told a fit, and where. Uncertainty is worked out from it."""

from dataclasses import dataclass

from mpimap.arrays import Floats
from mpimap.grids.levels import Level
from mpimap.grids.prior import Prior


@dataclass(frozen=True, eq=False)
class Inflation:
    """The logarithm of how much unequal weights raise the variance of each bin's mass, over what
    the same worth of equal rows would give."""

    single_centres: Floats  # (dimension, bins), in the unit cube
    singles: Floats  # (dimension, bins)
    pair_centres: Floats  # (dimension, coarser bins)
    pairs: Floats  # (pairs of columns in lexical order, coarser bins, coarser bins)
    tilted: bool = False  # whether light rows told the fit as much as heavy ones, where they lie


@dataclass(frozen=True, eq=False)
class Evidence:
    rows: float  # the independent rows that all rows are worth
    priors: dict[Level, Prior]  # of the grids that were fitted
    base_rows: float  # the independent rows that the base was fitted to
    redundancy: float = 1.0  # how many rows of a chain the fit counted as one
    inflation: Inflation | None = None  # None for equal weights

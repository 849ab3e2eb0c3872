"""How much the rows told a fit, and where. Uncertainty is worked out from it."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.prior import Prior


@dataclass(frozen=True, eq=False)
class Inflation:
    """The logarithm of how much unequal weights raise the variance of each bin's mass, over what
    the same worth of equal rows would give."""

    single_centres: Floats  # (dimension, bins), in the unit cube
    singles: Floats  # (dimension, bins)
    pair_centres: Floats  # (dimension, coarser bins)
    pairs: Floats  # (pairs of columns in lexical order, coarser bins, coarser bins)


@dataclass(frozen=True, eq=False)
class Evidence:
    rows: float  # the independent rows that all rows are worth
    prior: Prior  # the one that stands for the freedom of u
    base_rows: float  # the independent rows that the base was fitted to
    redundancy: float = 1.0  # how many rows of a chain the fit counted as one
    inflation: Inflation | None = None  # None for equal weights


def freedom_with_tilt(prior: Prior, tilt: Prior) -> Prior:
    """A tilt is far freer than the rest of u, but its rows vary less than a density's do."""
    return Prior(float(np.power(prior.strength, 0.75) * tilt.strength**0.25), tilt.beta, prior.ends)

"""What the rows told a fit, without the rows. Uncertainty is worked out from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.grids.levels import Level
from mpimap.grids.prior import Prior


def bins_of(edges: Floats, unit: Floats) -> Ints:
    """Along one axis. The first and the last bin have no outer end."""
    return np.searchsorted(edges[1:-1], unit)


def cells_of(bins: Sequence[Ints], count: int) -> Ints:
    """In C order, from the bins on each axis, of which there are `count`."""
    return np.ravel_multi_index(tuple(bins), [count] * len(bins))


@dataclass(frozen=True, eq=False)
class Histograms:
    """One for every set of so many columns, in lexical order. The rows' weights sum to 1."""

    edges: Floats  # (dimension, bins + 1), in the unit cube
    sums: Floats | None  # (sets, cells): of the weights; version 1 did not keep them
    heaviness: Floats  # (sets, cells): Σw² / Σw; (sets, 1) if all cells have the same
    times: Floats  # (sets): the cells' variance, over what independent rows would give them
    # (sets, cells, waves): the slowest cosine waves in time of a chain's weight in each cell.
    # Each varies from run to run as the sum does, and independently of the others. They are in
    # units of √(sum × heaviness), so that half precision holds them.
    waves: Floats | None

    @classmethod
    def blank(cls, dimension: int, rows: float) -> "Histograms":
        """Of single columns, with one bin each."""
        ones = np.ones((dimension, 1), np.float32)
        return cls(
            np.tile([0.0, 1.0], (dimension, 1)), None, ones / np.float32(rows), ones[:, 0], None
        )


@dataclass(frozen=True, eq=False)
class Evidence:
    rows: float  # the independent rows that all rows are worth
    priors: dict[Level, Prior]  # of the grids that were fitted
    histograms: list[Histograms]  # of single columns, then of pairs and of triples if there are any
    share: float = 1.0  # of what all rows tell, that the histograms' rows do

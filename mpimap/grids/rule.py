"""Quadrature against the base measure: what a rule offers, and the rule of scattered points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.levels import Level
from mpimap.grids.scattered import Grids, bin_stencil
from mpimap.grids.sparse_basis import EVERY_NODE


class Rule(Protocol):
    """Points with positive weights. Every sum is over this rank's points; the caller adds ranks."""

    @property
    def log_weights(self) -> Floats: ...

    @property
    def rows(self) -> slice:
        """The nodes of the first axis that these points touch."""

    def share(self, rank: int, size: int) -> "Rule": ...

    def carriers(self, grids: Grids) -> Grids:
        """The grids on which this rule wants a function of `grids`. Nodal arrays below are
        on these, cut to `rows`."""

    def evaluate(self, carriers: Grids, values: Floats) -> Floats: ...

    def moments(self, carriers: Grids, masses: Floats) -> Floats: ...

    def second_moments(self, carriers: Grids, masses: Floats) -> Callable[[Floats], Floats]:
        """Multiplication by S, where S_ij = Σ mass · φ_i φ_j."""

    def stencil(self, level: Level, masses: Floats) -> Floats:
        """S on one whole grid."""


@dataclass(frozen=True)
class SampledRule:
    points: Floats  # (dimension, count), in the unit cube
    log_weights: Floats
    rows = EVERY_NODE

    def share(self, rank: int, size: int) -> "SampledRule":
        count = len(self.log_weights)
        own = slice(count * rank // size, count * (rank + 1) // size)
        return SampledRule(np.ascontiguousarray(self.points[:, own]), self.log_weights[own])

    def carriers(self, grids: Grids) -> Grids:
        return grids

    def evaluate(self, carriers: Grids, values: Floats) -> Floats:
        return carriers.evaluate(values, self.points)

    def moments(self, carriers: Grids, masses: Floats) -> Floats:
        return carriers.bin(self.points, masses)

    def second_moments(self, carriers: Grids, masses: Floats) -> Callable[[Floats], Floats]:
        return lambda values: self.moments(carriers, masses * self.evaluate(carriers, values))

    def stencil(self, level: Level, masses: Floats) -> Floats:
        return bin_stencil(level, self.points, masses)

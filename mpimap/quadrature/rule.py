"""Quadrature against the base measure: what a rule offers, and the rule of scattered points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.basis import Basis
from mpimap.grids.levels import Level
from mpimap.grids.scattered import Grids, bin_stencil
from mpimap.grids.sparse_basis import EVERY_NODE

Parts = Sequence[tuple[Level, Floats]]  # functions, each on a grid of its own
Products = Callable[[Any], Floats]

_BLOCK = 2**13  # points at which many functions are tabulated at once
_KEPT_VALUES = 2**25  # of those tables, from one Newton step to the next


class Ranks(Protocol):
    def pulse(self) -> None: ...

    def sum(self, local: Floats) -> Floats: ...

    def max(self, local: Floats) -> Floats: ...


class Rule(Protocol):
    """Every sum that is not collective is over this rank's share; the caller adds the ranks."""

    @property
    def noise(self) -> float:
        """How far log ∫ e^u may jump, where the rule adapts to u."""

    @property
    def rows(self) -> slice:
        """The nodes of the first axis that this share touches."""

    def share(self, rank: int, size: int) -> "Rule": ...

    def loosened(self, decrement: float) -> "Rule":
        """A cheaper form, if there is one that serves after a Newton step of this decrement."""

    def carriers(self, grids: Grids) -> Grids:
        """The grids on which this rule wants a function of `grids`. Nodal arrays below are
        on these, cut to `rows`."""

    def evaluate(self, carriers: Grids, values: Floats) -> Floats:
        """u in the form that `weigh` takes, which is linear in it."""

    def weigh(self, exponent: Floats, ranks: Ranks) -> tuple[Any, float]:
        """The masses of the normalised e^u, in the rule's own form, and log ∫ e^u. Collective."""

    def finer_log_integral(self, exponent: Floats, ranks: Ranks) -> float | None:
        """log ∫ e^u on other points, with far less error, if the rule can. Collective."""

    def moments(self, carriers: Grids, masses: Any) -> Floats: ...

    def second_moments(self, carriers: Grids, masses: Any) -> Callable[[Floats], Floats]:
        """Multiplication by S, where S_ij = Σ mass · φ_i φ_j."""

    def products(self, basis: Basis, parts: Parts, ranks: Ranks) -> Products | None:
        """Takes masses to Σ mass · f g for each two of these functions. That call is collective.

        None if the rule has no quicker way than to multiply each of them by S.
        """

    def stencil(self, basis: Basis, level: Level, masses: Any, ranks: Ranks) -> Floats:
        """S on one grid, over all shares. Collective."""


@dataclass(frozen=True)
class SampledRule:
    points: Floats  # (dimension, count), in the unit cube
    log_weights: Floats
    rows = EVERY_NODE
    noise = 0.0

    def share(self, rank: int, size: int) -> "SampledRule":
        count = len(self.log_weights)
        own = slice(count * rank // size, count * (rank + 1) // size)
        return SampledRule(np.ascontiguousarray(self.points[:, own]), self.log_weights[own])

    def loosened(self, decrement: float) -> "SampledRule":
        return self

    def carriers(self, grids: Grids) -> Grids:
        merged = grids.merged()
        return merged if merged.size < len(self.log_weights) * len(grids.levels) else grids

    def evaluate(self, carriers: Grids, values: Floats) -> Floats:
        return carriers.evaluate(values, self.points)

    def weigh(self, exponent: Floats | float, ranks: Ranks) -> tuple[Floats, float]:
        masses = exponent + self.log_weights
        peak = ranks.max(np.array([masses.max(initial=-np.inf)]))[0]
        masses -= peak
        # The floor keeps products of masses away from subnormal numbers, which are slow.
        np.exp(np.maximum(masses, -200, out=masses), out=masses)
        total = ranks.sum(np.array([masses.sum()]))[0]
        masses *= 1 / total
        return masses, float(peak + np.log(total))

    def finer_log_integral(self, exponent: Floats, ranks: Ranks) -> None:
        return None

    def moments(self, carriers: Grids, masses: Any) -> Floats:
        return carriers.bin(self.points, masses)

    def second_moments(self, carriers: Grids, masses: Any) -> Callable[[Floats], Floats]:
        return lambda values: self.moments(carriers, masses * self.evaluate(carriers, values))

    def products(self, basis: Basis, parts: Parts, ranks: Ranks) -> Products:
        functions = [(Grids([level], basis), values) for level, values in parts]
        kept: dict[int, Floats] = {}

        def table(start: int) -> Floats:
            if start in kept:
                return kept[start]
            points = np.ascontiguousarray(self.points[:, start : start + _BLOCK])
            values = np.array([grid.evaluate(own, points) for grid, own in functions])
            if (start + _BLOCK) * len(parts) <= _KEPT_VALUES:
                kept[start] = values
            return values

        def products(masses: Floats) -> Floats:
            total = np.zeros((len(parts),) * 2)
            for start in range(0, len(masses), _BLOCK):
                ranks.pulse()
                weighted = table(start) * np.sqrt(masses[start : start + _BLOCK])
                total += weighted @ weighted.T
            return ranks.sum(total)

        return products

    def stencil(self, basis: Basis, level: Level, masses: Any, ranks: Ranks) -> Floats:
        return ranks.sum(bin_stencil(basis, level, self.points, masses))

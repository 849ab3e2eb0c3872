"""Solves and integrals whose quadrature error is controlled, and checked on a separate rule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError, InputError
from mpimap.grids.rule import Rule
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor_rule import TensorRule
from mpimap.model.grid_space import whole_moments
from mpimap.model.model import Model
from mpimap.model.objective import TIGHT, Iterate, Space, evaluate, newton, normalise
from mpimap.model.sampling import weighted_draws

BYTES_PER_POINT = 48  # a solve holds about six numbers for each point of its rule
TOLERANCE = 2e-5  # the relative error that a tensor rule is built for
_ROUGH = 1e-2  # a Newton decrement at which u has its final slopes, which decide the rule
_BATCHES = 10


class RefinableSpace(Space, Protocol):
    def use(self, rule: Rule) -> None:
        """Integrate by this rule, given whole, from now on."""

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        """The function on grids that cover the space."""

    def duality_gap(self, gradient: Floats) -> float: ...


@dataclass(frozen=True)
class Integration:
    """Keeps a tensor rule fine enough for the u at hand. A sampled rule stays as it is."""

    space: RefinableSpace
    memory: float  # GB on each rank

    def minimise(
        self,
        start: Floats,
        rule: Rule,
        tolerance: float = TIGHT,
        stepped: Callable[[Iterate], None] | None = None,
    ) -> tuple[Iterate, Rule]:
        """The minimiser of j, and the rule that it needed. Collective."""
        at = evaluate(self.space, start)
        for goal in (_ROUGH, tolerance) if isinstance(rule, TensorRule) else (tolerance,):
            while True:
                at = newton(self.space, at, goal, stepped)
                if (finer := self._refine(at, rule, TOLERANCE)) is rule:
                    break
                at, rule = evaluate(self.space, at.coefficients), finer
        return at, rule

    def settle(
        self, coefficients: Floats, rule: Rule, tolerance: float = TOLERANCE
    ) -> tuple[Iterate, Rule]:
        """j at a given u, and the rule that it needed. Collective."""
        while True:
            at = evaluate(self.space, coefficients)
            if (finer := self._refine(at, rule, tolerance)) is rule:
                return at, rule
            rule = finer

    def checked(self, at: Iterate, rule: TensorRule) -> tuple[Iterate, float]:
        """`at` with its normaliser corrected on Gauss points, and a bound on its error.

        Collective. The two rules err on opposite sides, so half their gap bounds the mean's error.
        """
        values = self.space.values(at.coefficients, Grids([rule.level]))
        pool = self.space.pool
        gauss = rule.independent().share(pool.rank, pool.size)
        slab = values.reshape(len(rule.orders[0]) + 1, -1)[gauss.rows].ravel()
        log_terms = gauss.evaluate(Grids([rule.level]), slab) + gauss.log_weights
        shift = (normalise(log_terms, pool)[1] - at.log_normaliser) / 2
        if not abs(shift) < 5 * TOLERANCE:
            raise ConvergenceError(
                f"two quadrature rules disagree by {2 * abs(shift):.1e} on the normaliser: "
                "the density is too steep for its grid; try a larger alpha"
            )
        corrected = replace(
            at, log_normaliser=at.log_normaliser + shift, objective=at.objective + shift
        )
        return corrected, abs(shift)

    def _refine(self, at: Iterate, rule: Rule, tolerance: float) -> Rule:
        if not isinstance(rule, TensorRule):
            return rule
        space = self.space
        masses = whole_moments(space.rule, rule.level, at.masses, space.pool)
        finer = rule.refined(space.values(at.coefficients, Grids([rule.level])), masses, tolerance)
        if finer is not rule:
            if (needed := finer.count * BYTES_PER_POINT / space.pool.size / 1e9) > self.memory:
                raise InputError(
                    f"integrating this density needs {needed:.1f} GB on each rank, and memory "
                    f"allows {self.memory:g}; lower the level, or raise alpha or memory"
                )
            space.use(finer)
        return finer


def normalised(model: Model, goal: float, most: int, seed: Sequence[int], pool: Pool) -> Model:
    """The model with its normaliser from fresh draws, and that one's standard error. Collective.

    The draws grow until the error is below `goal`, or there are `most` of them.
    """

    def mass(size: int, number: int) -> float:
        blocks = weighted_draws(model.base, model.guide, size, (*seed, size, number), pool)
        return sum(np.exp(model.exponent(b.points) + b.log_weights).sum() for b in blocks)

    # One large batch is more even than many small ones, so the batches grow, and not their number.
    size, largest = 2**11, most // _BATCHES
    while True:
        masses = pool.sum(np.array([mass(size, number) for number in range(_BATCHES)], float))
        error = float(masses.std(ddof=1) / masses.mean()) / math.sqrt(_BATCHES)
        if error <= goal or size >= largest:
            log_normaliser = model.log_normaliser + math.log(masses.mean())
            return replace(model, log_normaliser=log_normaliser, normaliser_error=error)
        growth = (1.15 * error / goal) ** 2
        # The error falls faster than this, by an unknown rate: so first go only part of the way.
        size = min(
            round(size * (max(growth, 2) if growth < 16 else growth**0.6) / 256) * 256, largest
        )

"""The objective j(u) = ½‖u‖² + log ∫ e^u dμ − load · u, over any space."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import SteepnessError
from mpimap.grids.scattered import Grids
from mpimap.quadrature.rule import Rule

_MOST_DISAGREEMENT = 1e-4


class Space(Protocol):
    """What u ranges over, in some coordinates."""

    grids: Grids  # the finest ones
    load: Floats
    rule: Rule  # this rank's share
    pool: Pool

    def exponent(self, coefficients: Floats) -> Floats:
        """u as this rank's share of the rule takes it."""

    def prior(self, coefficients: Floats) -> Floats:
        """R times the coefficients."""

    def moments(self, masses: Any) -> Floats:
        """Σ mass · basis function. Collective."""

    def newton_step(self, at: "Iterate", moments: Floats, gradient: Floats) -> Floats:
        """The solution of H s = −gradient. Collective."""

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        """The function on grids that cover the space."""

    def duality_gap(self, gradient: Floats) -> float: ...


@dataclass(frozen=True)
class Iterate:
    coefficients: Floats
    exponent: Floats  # as the space gives it
    masses: Any  # as the rule weighs them
    log_normaliser: float
    objective: float


def evaluate(
    space: Space, coefficients: Floats, exponent: Floats | None = None, rule: Rule | None = None
) -> Iterate:
    """By the space's rule, or a looser form of it. Collective."""
    exponent = space.exponent(coefficients) if exponent is None else exponent
    masses, log_normaliser = (rule or space.rule).weigh(exponent, space.pool)
    rest = coefficients @ (space.prior(coefficients) / 2 - space.load)
    return Iterate(coefficients, exponent, masses, log_normaliser, float(log_normaliser + rest))


def gradient(space: Space, at: Iterate, moments: Floats) -> Floats:
    return space.prior(at.coefficients) + moments - space.load


def checked(space: Space, at: Iterate) -> tuple[Iterate, float | None]:
    """`at` with the normaliser of a finer rule, and how far the two differ. Collective.

    A sampled rule has no finer one, and gives None: its solution is normalised on fresh points.
    """
    if (log_normaliser := space.rule.finer_log_integral(at.exponent, space.pool)) is None:
        return at, None
    shift = log_normaliser - at.log_normaliser
    if not abs(shift) < _MOST_DISAGREEMENT:
        raise SteepnessError(
            f"two quadrature rules disagree by {abs(shift):.1e} on the normaliser: "
            "the density is too steep for its grid; try a larger alpha"
        )
    return replace(at, log_normaliser=log_normaliser, objective=at.objective + shift), abs(shift)

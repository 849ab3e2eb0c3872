"""The objective j(u) = ½‖u‖² + log ∫ e^u dμ − load · u, and the damped Newton method for it."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError
from mpimap.grids.scattered import Grids
from mpimap.quadrature.rule import Rule

TIGHT = 1e-11  # a Newton decrement; the step that is then taken about squares it
_MAX_STEPS = 400
_PATIENCE = 10
_ROUNDING = 1e-13


class Space(Protocol):
    """What u ranges over, in some coordinates."""

    load: Floats
    rule: Rule  # this rank's share
    pool: Pool

    def exponent(self, coefficients: Floats) -> Floats:
        """u as this rank's share of the rule takes it."""

    def prior(self, coefficients: Floats) -> Floats:
        """R times the coefficients."""

    def moments(self, masses: Floats) -> Floats:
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
    masses: Floats  # as the rule weighs them
    log_normaliser: float
    objective: float
    steps: int = 0  # of the Newton solve that ended here


def evaluate(space: Space, coefficients: Floats, exponent: Floats | None = None) -> Iterate:
    """Collective."""
    exponent = space.exponent(coefficients) if exponent is None else exponent
    masses, log_normaliser = space.rule.weigh(exponent, space.pool)
    rest = coefficients @ (space.prior(coefficients) / 2 - space.load)
    return Iterate(coefficients, exponent, masses, log_normaliser, float(log_normaliser + rest))


def gradient(space: Space, at: Iterate, moments: Floats) -> Floats:
    return space.prior(at.coefficients) + moments - space.load


def newton(
    space: Space,
    at: Iterate,
    tolerance: float = TIGHT,
) -> Iterate:
    """Minimise j, until a step promises less than `tolerance`. Collective."""
    least, stalled = np.inf, 0
    for steps in range(1, _MAX_STEPS + 1):
        space.pool.pulse()
        moments = space.moments(at.masses)
        slope = gradient(space, at, moments)
        step = space.newton_step(at, moments, slope)
        decrement = -float(slope @ step)
        if not decrement > -TIGHT:
            raise ConvergenceError("Newton's direction does not descend; try a larger alpha")
        at = _damped(space, at, step, decrement)
        # A rule that adapts to u makes j jump slightly, and no step can settle below that.
        least, stalled = min(least, decrement), (stalled + 1) * (decrement > 0.9 * least)
        if decrement < tolerance or (decrement < space.rule.noise and stalled >= _PATIENCE):
            return replace(at, steps=steps)
    raise ConvergenceError(
        f"Newton's method did not converge in {_MAX_STEPS} steps; try a larger alpha"
    )


def _damped(space: Space, at: Iterate, step: Floats, decrement: float) -> Iterate:
    """Halve the step until Armijo's condition holds."""
    change = space.exponent(step)
    noise = _ROUNDING * (1 + np.abs(at.coefficients * space.load).sum() + abs(at.log_normaliser))
    for _ in range(60):
        trial = evaluate(space, at.coefficients + step, at.exponent + change)
        if trial.objective <= at.objective - 0.01 * decrement + noise + space.rule.noise:
            return trial
        step, decrement = step / 2, decrement / 2
        change /= 2
    raise ConvergenceError("Newton's line search found no descent; try a larger alpha")

"""The objective j(u) = ½‖u‖² + log ∫ e^u dμ − load · u, and the damped Newton method for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError
from mpimap.grids.rule import Rule

TIGHT = 1e-11  # a Newton decrement; the step that is then taken about squares it
_MAX_STEPS = 400
_ROUNDING = 1e-13


class Space(Protocol):
    """What u ranges over, in some coordinates."""

    load: Floats
    rule: Rule  # this rank's share
    pool: Pool

    def exponent(self, coefficients: Floats) -> Floats:
        """u at this rank's points."""

    def prior(self, coefficients: Floats) -> Floats:
        """R times the coefficients."""

    def moments(self, masses: Floats) -> Floats:
        """Σ mass · basis function. Collective."""

    def newton_step(self, at: "Iterate", moments: Floats, gradient: Floats) -> Floats:
        """The solution of H s = −gradient. Collective."""


@dataclass(frozen=True)
class Iterate:
    coefficients: Floats
    log_terms: Floats  # u plus the log weight, at this rank's points
    masses: Floats  # the density's share of each of them
    log_normaliser: float
    objective: float


def normalise(log_terms: Floats, pool: Pool) -> tuple[Floats, float]:
    """exp(log_terms) scaled to sum to 1 over all ranks, and the log of its sum. Collective."""
    peak = pool.max(np.array([log_terms.max(initial=-np.inf)]))[0]
    masses = log_terms - peak
    # The floor keeps products of masses away from subnormal numbers, which are slow.
    np.exp(np.maximum(masses, -200, out=masses), out=masses)
    total = pool.sum(np.array([masses.sum()]))[0]
    masses *= 1 / total
    return masses, float(peak + np.log(total))


def evaluate(space: Space, coefficients: Floats, log_terms: Floats | None = None) -> Iterate:
    """Collective."""
    if log_terms is None:
        log_terms = space.exponent(coefficients) + space.rule.log_weights
    masses, log_normaliser = normalise(log_terms, space.pool)
    rest = coefficients @ (space.prior(coefficients) / 2 - space.load)
    return Iterate(coefficients, log_terms, masses, log_normaliser, float(log_normaliser + rest))


def gradient(space: Space, at: Iterate, moments: Floats) -> Floats:
    return space.prior(at.coefficients) + moments - space.load


def newton(
    space: Space,
    at: Iterate,
    tolerance: float = TIGHT,
    stepped: Callable[[Iterate], None] | None = None,
) -> Iterate:
    """Minimise j, until a step promises less than `tolerance`. Collective."""
    for _ in range(_MAX_STEPS):
        space.pool.pulse()
        moments = space.moments(at.masses)
        slope = gradient(space, at, moments)
        step = space.newton_step(at, moments, slope)
        decrement = -float(slope @ step)
        if not decrement > -TIGHT:
            raise ConvergenceError("Newton's direction does not descend; try a larger alpha")
        at = _damped(space, at, step, decrement)
        if stepped:
            stepped(at)
        if decrement < tolerance:
            return at
    raise ConvergenceError(
        f"Newton's method did not converge in {_MAX_STEPS} steps; try a larger alpha"
    )


def _damped(space: Space, at: Iterate, step: Floats, decrement: float) -> Iterate:
    """Halve the step until Armijo's condition holds."""
    change = space.exponent(step)
    noise = _ROUNDING * (1 + np.abs(at.coefficients * space.load).sum() + abs(at.log_normaliser))
    for _ in range(60):
        trial = evaluate(space, at.coefficients + step, at.log_terms + change)
        if trial.objective <= at.objective - 0.01 * decrement + noise:
            return trial
        step, decrement = step / 2, decrement / 2
        change /= 2
    raise ConvergenceError("Newton's line search found no descent; try a larger alpha")

"""The damped Newton method, which minimises j over any space."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import ConvergenceError
from mpimap.solve.objective import Iterate, Space, evaluate, gradient

TIGHT = 1e-11  # a Newton decrement; the step that is then taken about squares it
_MAX_STEPS = 400
_PATIENCE = 10
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Progress:
    """How far a solve has come: enough to resume it."""

    coefficients: Floats
    steps: int = 0
    decrement: float = np.inf  # twice the fall in j that the last step promised
    least: float = np.inf  # of the decrements so far
    stalled: int = 0  # steps since the decrement last fell clearly


@dataclass(frozen=True)
class Minimum:
    at: Iterate
    steps: int
    converged: bool  # otherwise it stalled at the resolution of its quadrature rule


def newton(
    space: Space,
    start: Iterate | Progress,
    tolerance: float = TIGHT,
    keep: Callable[[Progress], None] = lambda _: None,
    most_steps: int | None = None,
) -> Minimum:
    """Step until the decrement is below `tolerance`, telling `keep` of each step. Collective."""
    at = start if isinstance(start, Iterate) else evaluate(space, start.coefficients)
    state = start if isinstance(start, Progress) else Progress(at.coefficients)
    # A rule that adapts to u makes j jump slightly, and no step can settle below that.
    while state.decrement >= (
        tolerance if state.stalled < _PATIENCE else max(tolerance, space.rule.noise)
    ):
        if state.steps == (most_steps or _MAX_STEPS):
            raise ConvergenceError(
                f"Newton's method did not converge in {state.steps} steps; try a larger alpha"
            )
        space.pool.pulse()
        moments = space.moments(at.masses)
        slope = gradient(space, at, moments)
        step = space.newton_step(at, moments, slope)
        decrement = -float(slope @ step)
        if not decrement > -TIGHT:
            raise ConvergenceError("Newton's direction does not descend; try a larger alpha")
        at = _damped(space, at, step, decrement)
        stalled = state.stalled + 1 if decrement > 0.9 * state.least else 0
        state = Progress(
            at.coefficients, state.steps + 1, decrement, min(state.least, decrement), stalled
        )
        keep(state)
    return Minimum(at, state.steps, state.decrement < tolerance)


def _damped(space: Space, at: Iterate, step: Floats, decrement: float) -> Iterate:
    """Halve the step until Armijo's condition holds. Far from the minimum a looser rule serves."""
    change, rule = space.exponent(step), space.rule.loosened(decrement)
    noise = _ROUNDING * (1 + np.abs(at.coefficients * space.load).sum() + abs(at.log_normaliser))
    for halvings in range(60):
        trial = evaluate(space, at.coefficients + step, at.exponent + change, rule)
        if trial.objective <= at.objective - 0.01 * decrement + noise + rule.noise:
            return trial
        if not halvings and space.rule.loosened(np.inf) is not space.rule:
            at = evaluate(space, at.coefficients, at.exponent, rule)  # compare by one rule
        step, decrement = step / 2, decrement / 2
        change /= 2
    raise ConvergenceError("Newton's line search found no descent; try a larger alpha")

"""The prior's strength and β for given grids, chosen by held-out likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import Level
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.grids.sparse_basis import SparseBasis, Synthesis
from mpimap.selection.trial import Trial
from mpimap.settings import Settings
from mpimap.solve.methods import solve
from mpimap.solve.newton import newton
from mpimap.solve.objective import evaluate
from mpimap.solve.problem import Problem
from mpimap.solve.sparse_space import SparseSpace

_STRENGTHS = (1e-9, 100.0)
_BETAS = (0.1, 4096.0)
_TOLERANCE = 5e-3
_MOST_FITS = 14
_NEGLIGIBLE_SHARE = 0.04


@dataclass(frozen=True)
class Attempt:
    """The solution of every trial, for one prior and one set of grids."""

    grids: Grids
    prior: Prior
    values: list[Floats]
    gain: float  # the mean held-out gain over the base


@dataclass(frozen=True)
class Tuner:
    trials: Sequence[Trial]
    settings: Settings
    rows: float  # the n of α/n in a trial
    solver: str
    pool: Pool

    @property
    def noise(self) -> float:
        """The gain that one spurious degree of freedom gives or takes."""
        # Each fold trains the others, so the errors of several are not independent.
        rows = sum(trial.validation_rows for trial in self.trials)
        return (1 + (len(self.trials) - 1) / 4) / rows

    def allowed(self, prior: Prior) -> Prior:
        """The nearest prior that keeps what the user fixed."""
        alpha, beta = self.settings.alpha, self.settings.beta or float(np.clip(prior.beta, *_BETAS))
        if alpha is None:
            return Prior(float(np.clip(prior.strength, *_STRENGTHS)), beta, prior.ends)
        return Prior.of(alpha, beta, self.rows, prior.ends)

    def attempt(self, levels: Sequence[Level], prior: Prior, near: Attempt | None) -> Attempt:
        """Collective. `near` is a solution on grids that these cover, to start from."""
        basis = SparseBasis(levels, prior)
        grids = Grids(basis.levels)
        try:
            values = [self._solved(k, basis, grids, near) for k in range(len(self.trials))]
        except ConvergenceError:  # a prior too weak to solve with is no candidate
            return Attempt(grids, prior, [], -np.inf)
        pairs = zip(self.trials, values, strict=True)
        gain = np.mean([trial.gain(grids, own, self.pool) for trial, own in pairs])
        return Attempt(grids, prior, values, float(gain))

    def _solved(
        self, number: int, basis: SparseBasis, grids: Grids, near: Attempt | None
    ) -> Floats:
        """A trial's u, by the method that the final fit will use."""
        trial, method = self.trials[number], self.settings.method
        loads = trial.training.load(grids, self.pool)
        if method in ("combination", "opticom", "linear"):
            limits = self.solver, self.settings.memory, _TOLERANCE
            problem = Problem(grids, loads, basis.prior, trial.rule, False, *limits)
            return solve(problem, basis.levels, method, 1, Journal(), self.pool).values
        synthesis = Synthesis(basis, grids)
        space = SparseSpace(basis, synthesis.tested(loads), trial.rule, self.solver, self.pool)
        space.forcing = 0.03
        start = basis.from_sum(near.grids, near.values[number]) if near else np.zeros(basis.size)
        return synthesis.values(newton(space, evaluate(space, start), _TOLERANCE).at.coefficients)

    def tune(self, best: Attempt, with_beta: bool = True) -> Attempt:
        """A pattern search from an attempt's prior, on its grids. Collective."""
        if not best.values:
            return best
        # Fine detail feels strength / β², so β moves along the ridge that keeps that fixed.
        moves = [(2.0, 1.0), (16.0, 4.0), (2.0, 1.0)][: 3 if with_beta else 1]
        if self.settings.alpha is not None:
            moves = [(1.0, 4.0 ** (1 / len(best.prior.ends)))]
        tried = [best.prior]
        for stronger, rougher in moves:
            start = best
            for sign in (-1, 1) if best.gain > 0 else (1, -1):
                while len(tried) <= _MOST_FITS:
                    old = best.prior
                    prior = Prior(old.strength * stronger**sign, old.beta * rougher**sign, old.ends)
                    prior = self.allowed(prior)
                    if any(_alike(prior, other) for other in tried):
                        break
                    tried.append(prior)
                    attempt = self.attempt(best.grids.levels, prior, best)
                    # A weaker prior costs more to solve and to normalise, so it must clearly pay.
                    clear = attempt.gain > best.gain + self.negligible(best.gain)
                    # On small grids that cost is nothing, and a smaller β gives a smoother picture.
                    clear |= rougher > 1 and best.grids.size < 3000 and attempt.gain > best.gain
                    if clear or (sign > 0 and attempt.gain > best.gain):
                        best = attempt
                    if not clear:
                        break
                    stronger = max(stronger, 4.0) if len(tried) > 2 else stronger
                if best is not start:
                    break
        return best

    def negligible(self, gain: float) -> float:
        """A change to a gain that is not worth further work."""
        return (0.3 * self.noise + min(_NEGLIGIBLE_SHARE * abs(gain), 0.01)) / self.settings.effort


def _alike(a: Prior, b: Prior) -> bool:
    return abs(a.strength / b.strength - 1) + abs(a.beta / b.beta - 1) < 1e-6

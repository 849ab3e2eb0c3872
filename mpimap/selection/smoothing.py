"""One prior for all grids, as in the papers: its strength and β, chosen by held-out likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import Level
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.grids.sparse_basis import SparseBasis, Synthesis
from mpimap.quadrature.choice import OnPoints
from mpimap.selection.folds import chance_gain
from mpimap.selection.trial import Trial
from mpimap.settings import Settings
from mpimap.solve.methods import solve
from mpimap.solve.newton import newton
from mpimap.solve.objective import evaluate
from mpimap.solve.problem import Problem
from mpimap.solve.schemes import OnePrior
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
        return chance_gain([trial.validation_rows for trial in self.trials])

    def allowed(self, prior: Prior) -> Prior:
        """The nearest prior that keeps what the user fixed."""
        alpha, beta = self.settings.alpha, self.settings.beta or float(np.clip(prior.beta, *_BETAS))
        if alpha is None:
            return replace(prior, strength=float(np.clip(prior.strength, *_STRENGTHS)), beta=beta)
        return Prior.of(alpha, beta, self.rows, prior.ends, prior.basis)

    def attempt(self, levels: Sequence[Level], prior: Prior, near: Attempt | None) -> Attempt:
        """Collective. `near` is a solution on grids that these cover, to start from."""
        basis = SparseBasis(levels, prior)
        grids = Grids(basis.levels, prior.basis)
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
            scheme, quadrature = OnePrior(basis.levels, basis.prior), OnPoints(trial.rule)
            problem = Problem(scheme, grids, loads, quadrature, self.solver, _TOLERANCE)
            return solve(problem, method, 1, Journal(), self.pool).values
        synthesis = Synthesis(basis, grids)
        space = SparseSpace(basis, synthesis.tested(loads), trial.rule, self.solver, self.pool)
        space.forcing = 0.03
        start = basis.from_sum(near.grids, near.values[number]) if near else np.zeros(basis.size)
        return synthesis.values(newton(space, evaluate(space, start), _TOLERANCE).at.coefficients)

    def tune(self, best: Attempt) -> Attempt:
        """A pattern search from an attempt's prior, on its grids. Collective."""
        if not best.values:
            return best
        # Fine detail feels strength / β^2q, so β moves along the ridge that keeps that fixed.
        moves = [(2.0, 1.0), (16.0**best.prior.order, 4.0), (2.0, 1.0)]
        if self.settings.alpha is not None:
            moves = [(1.0, 4.0 ** (1 / (best.prior.order * len(best.prior.ends))))]
        tried = [best.prior]
        for stronger, rougher in moves:
            start = best
            for sign in (-1, 1) if best.gain > 0 else (1, -1):
                while len(tried) <= _MOST_FITS:
                    old = best.prior
                    prior = replace(
                        old, strength=old.strength * stronger**sign, beta=old.beta * rougher**sign
                    )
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


def climb_levels(tuner: Tuner, first: Prior, schemes: Sequence[list[Level]]) -> Attempt:
    """The best of a nested sequence of schemes, tried until one does no better. Collective."""
    best = None
    for levels in schemes:
        prior = best.prior if best else tuner.allowed(first)
        attempt = tuner.tune(tuner.attempt(levels, prior, best))
        if best and attempt.gain <= best.gain + tuner.noise:
            break
        best = attempt
        if not best.values:
            raise ConvergenceError("no grid can be solved with this alpha; try a larger one")
    assert best is not None
    return best

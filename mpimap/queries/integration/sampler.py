"""Sampling by rejection, made exact where the weights rise above the ceiling."""

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import ConvergenceError
from mpimap.queries.integration.importance import BoxImportance, Importance
from mpimap.queries.integration.tensor import Envelope
from mpimap.queries.integration.thin import ThinDraws
from mpimap.queries.view import View


class Confined:
    """Draws of a view's free axes, where some hidden ones lie within cells."""

    ceiling = np.inf

    def __init__(self, view: View, boxed: BoxImportance | ThinDraws) -> None:
        self.view, self._boxed = view, boxed
        self._back = [self._boxed.view.free.index(axis) for axis in view.free]

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        points, logs = self._boxed.draw(uniforms)
        return points[self._back], logs

    def log_weights(self, free_points: Floats) -> Floats:
        """A draw's weight depends on more than its point. This is above any, within the cells."""
        logs = np.full(free_points.shape[1], 1e300)
        for axis, (low, high) in self.view.within.items():
            along = free_points[self.view.free.index(axis)]
            logs[(along < low) | (along > high)] = -np.inf
        return logs


Proposal = Importance | Envelope | ThinDraws | Confined

_BLOCK = 2**14
_EXCESS = np.array([1e-3, 1e-2])  # the mass above the ceiling: as a rule, and to accept half
_MOVES = 32
_LEAST_RATE = 1e-5


class Sampler:
    """A draw of weight w yields w / ceiling rows on average, so every row follows the density.

    A ceiling above the rarest peak would reject nearly everything. So a rare draw above it yields
    copies, and Metropolis moves that preserve the law of that excess then carry them apart.
    """

    def __init__(self, proposal: Proposal) -> None:
        self._proposal, self._rows = proposal, len(proposal.view.free) + 1
        points, logs = proposal.draw(np.random.default_rng(0).random((self._rows, _BLOCK)))
        self._ceiling = proposal.ceiling
        if self._ceiling == np.inf and logs.max() > -np.inf:
            weights = np.sort(np.exp(logs - logs.max()))[::-1]
            excess = np.cumsum(weights) - weights * np.arange(1, _BLOCK + 1)
            usual, least = weights[np.searchsorted(excess, _EXCESS * weights.sum()) - 1]
            ceiling = min(1.03, 1.25 * usual, max(least, 2 * weights.mean()))
            self._ceiling = logs.max() + np.log(ceiling)
        self._rate = float(np.exp(logs - self._ceiling).mean())
        if not self._rate > _LEAST_RATE:
            raise ConvergenceError(
                "this density is too sharply peaked to sample; try a larger alpha"
            )
        self._spreads = np.diff(np.quantile(points[:, :1024], [0.2, 0.8], axis=1), axis=0).T

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, kept) rows."""
        view = self._proposal.view
        rows, filled = np.empty((count, len(view.kept))), 0
        places, copies = [np.empty(0, np.intp)], [np.empty((len(view.free), 0))]
        while filled < count:
            size = int(min(1.05 * (count - filled) / self._rate + 1024, _BLOCK))
            uniforms = rng.random((self._rows + 1, size))
            points, logs = self._proposal.draw(uniforms[:-1])
            yields = np.exp(np.minimum(logs - self._ceiling, np.log(_BLOCK))) + uniforms[-1]
            chosen = np.flatnonzero(yields >= 1)
            if len(over := np.flatnonzero(yields >= 2)):
                extra = over.repeat(yields[over].astype(int) - 1)
                order = rng.permutation(len(chosen) + len(extra))[: count - filled]
                copied = np.flatnonzero(order >= len(chosen))
                chosen = np.r_[chosen, extra][order]
                places.append(filled + copied)
                copies.append(points[:, chosen[copied]])
            chosen = chosen[: count - filled]
            rows[filled : filled + len(chosen)] = points[: len(view.kept)].take(chosen, 1).T
            filled += len(chosen)
        if len(place := np.hstack(places)):
            rows[place] = self._moved(np.hstack(copies), rng)[: len(view.kept)].T
        return rows

    def _log_excess(self, points: Floats) -> Floats:
        """log (f − ceiling · proposal), up to a constant."""
        assert not isinstance(self._proposal, Envelope)  # nothing rises above an envelope
        view = self._proposal.view
        above = np.maximum(self._proposal.log_weights(points) - self._ceiling, 0)
        with np.errstate(divide="ignore"):
            return view.model.logpdf(view.joined(points).T) + np.log(-np.expm1(-above))

    def _moved(self, points: Floats, rng: np.random.Generator) -> Floats:
        logs = self._log_excess(points)
        for _ in range(_MOVES):
            sizes = self._spreads * 10 ** rng.uniform(-6, 0, len(logs))
            trial = points + sizes * rng.standard_normal(points.shape)
            trial_logs = self._log_excess(trial)
            taken = trial_logs > logs - rng.standard_exponential(len(logs))
            points, logs = np.where(taken, trial, points), np.where(taken, trial_logs, logs)
        return points

"""Limits on the log density at points."""

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.sobol import even_points
from mpimap.queries.summaries import log_heights, normalised, weighted_points
from mpimap.queries.uncertainty.counts import Counts
from mpimap.queries.uncertainty.ratio import Ratio
from mpimap.queries.uncertainty.witnesses import Witnesses
from mpimap.queries.view import View

_DRAWS = 2**10
_EVENNESS = 0.5  # the tails need draws of their own
_FINER = 4  # times fewer rows in a window than the fit pools, so that its noise has twice the size
_FEWEST_BINS = 4
_FEWEST_ROWS = 0.05  # keeps limits finite however far they are from the rows


def unseen_variance(of_directions: Floats, ratio: Ratio) -> Floats:
    """The part of the fit's own variance that is too fine for the windows to show."""
    fit = of_directions * ratio.heaviness[0]
    return fit * (fit / (fit + ratio.plain + 1e-300))


def scarce(rows: Floats) -> Floats:
    """Variances below and above, where so few rows are expected that the model is a guess."""
    scarcity = 1 / np.maximum(rows, _FEWEST_ROWS)
    return np.array([scarcity, np.log1p(scarcity)]) ** 2


def _share_near_slice(view: View) -> float:
    """Of the base's mass, that which lies under its height at the given values."""
    if not view.given:
        return 1.0
    base = view.model.base.select(list(view.given))
    uniforms = even_points(len(view.given) + 1, _DRAWS, 0)
    points, weights = normalised(*base.slice(np.empty(0)).draw(uniforms, _EVENNESS))
    return float(weights @ np.exp(np.minimum(base.logpdf(view.fixed()) - base.logpdf(points), 0)))


class PointLimits:
    def __init__(self, witnesses: Witnesses) -> None:
        self._witnesses, self._integrals = witnesses, witnesses.integrals
        self.draws = points, weights = weighted_points(self._integrals, _DRAWS, _EVENNESS)
        self._logs = log_heights(self._integrals, points)
        order = np.argsort(self._logs)
        self._heights, self._weights = self._logs[order], weights[order]
        self._centre = witnesses.directions.mean(points, weights)
        self._near_slice = _share_near_slice(witnesses.view)
        self._coarse: dict[Counts, Counts] = {}

    def _lightness(self, points: Floats, logs: Floats) -> Floats:
        """The base's density over the model's."""
        joint = logs + self._integrals.log_normaliser.value
        return np.exp(np.minimum(self._witnesses.directions.log_base(points) - joint, 200))

    def _of_directions(self, points: Floats, logs: Floats) -> Floats:
        lightness = self._lightness(points, logs)
        return self._witnesses.directions.variances(points, self._centre, lightness)

    def _compare(self, counts: Counts, points: Floats) -> Ratio:
        witnesses = self._witnesses
        windows = counts.windows(witnesses.places(witnesses.view.known(points)))
        return counts.compare(windows, witnesses.slice_in(counts))

    def _coarsest(self, finest: Counts) -> Counts:
        """Wide windows give narrow limits, but must stay finer than the fit to show its error."""
        if finest not in self._coarse:
            (points, weights), counts = self.draws, finest
            of_directions = self._of_directions(points, self._logs)
            while counts.bins >= 2 * _FEWEST_BINS and (coarser := counts.halved()):
                ratio = self._compare(coarser, points)
                fit = of_directions * ratio.heaviness[0]
                if weights @ (ratio.plain > _FINER * fit) < 0.5:
                    break
                counts = coarser
            self._coarse[finest] = counts
        return self._coarse[finest]

    def _mass_under(self, logs: Floats) -> Floats:
        """∫ min(f, height): the share of the rows that lie under this height of the density."""
        peak, place = self._heights[-1], np.searchsorted(self._heights, logs)
        lower = np.r_[0, np.cumsum(self._weights)]
        volumes = self._weights * np.exp(np.minimum(peak - self._heights, 600))
        higher = np.r_[np.cumsum(volumes[::-1])[::-1], 0]
        under = lower[place] + higher[place] * np.exp(np.minimum(logs - peak, 0))
        return self._near_slice * under

    def surroundings(self, points: Floats, weights: Floats) -> tuple[float, float]:
        """The mean lightness of some points, and the mean mass under their heights."""
        logs = log_heights(self._integrals, points)
        return float(weights @ self._lightness(points, logs)), float(
            weights @ self._mass_under(logs)
        )

    def __call__(self, points: Floats, logs: Floats, confidence: float) -> Floats:
        """(2, count), less the model's log densities at the points, which are `logs`."""
        ratio = self._witnesses.account(
            lambda counts: self._compare(self._coarsest(counts), points)
        )
        unseen = (
            unseen_variance(self._of_directions(points, logs), ratio) + self._integrals.error**2
        )
        return ratio.limits(
            confidence, unseen + scarce(self._mass_under(logs) / ratio.heaviness[0])
        )

"""A Laplace approximation of the whole fit, base included, on some of its axes."""

from itertools import combinations

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.columns import to_unit
from mpimap.measures.product import hats
from mpimap.model.evidence import Evidence
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.summaries import log_heights, weighted_points
from mpimap.queries.uncertainty.directions import Directions
from mpimap.queries.view import View

_DRAWS = 2**12
_EVENNESS = 0.5  # light components need draws of their own


def inflation(evidence: Evidence, view: View, points: Floats) -> Floats:
    """How much unequal weights raise the variance of the mass near points of the kept axes."""
    if (bins := evidence.inflation) is None:
        return np.ones(points.shape[1])
    axes = [*view.given, *view.kept]
    unit = to_unit(view.model.base.select(axes).columns, view.known(points))[0]
    if len(axes) == 1:
        table = bins.single_centres[axes[0]], bins.singles[axes[0]]
        return np.exp(np.interp(unit[0], *table))
    near = {a: hats(bins.pair_centres[a], row) for a, row in zip(axes, unit, strict=True)}
    tables = zip(combinations(range(view.dimension), 2), bins.pairs, strict=True)
    logs = np.array(
        [(table @ near[b] * near[a]).sum(0) for (a, b), table in tables if {a, b} <= set(axes)]
    )
    # Weights follow a few columns, and the pair that departs most from 0 is the one that has them.
    return np.exp(np.take_along_axis(logs, np.abs(logs).argmax(0)[None], 0)[0])


class Posterior:
    """Of a view's log density. Variances are to be divided by the effective number of rows."""

    def __init__(self, integrals: Integrals, evidence: Evidence) -> None:
        view = self._view = integrals.view
        joint = View(view.model, (*view.given, *view.kept))
        self._directions = Directions(view.model, joint.kept, evidence.priors)
        points, weights = weighted_points(
            Integrals(joint) if view.given else integrals, _DRAWS, _EVENNESS
        )
        values = self._directions(points)
        self._centre = values @ weights
        tilted = evidence.inflation and evidence.inflation.tilted
        # In a tilted fit each place tells by its own effective rows, and not by its mass.
        telling = weights / inflation(evidence, joint, points) if tilted else weights
        values -= (values @ telling / telling.sum())[:, None]
        values *= np.sqrt(telling)
        precision = values @ values.T
        # The ridge matters only under a very weak prior, where rounding would swamp its 1.
        np.fill_diagonal(precision, precision.diagonal() * (1 + 1e-11) + 1)
        self._covariance = np.linalg.inv(precision)
        self._noise = None
        if evidence.inflation and not tilted:
            values *= np.sqrt(inflation(evidence, joint, points))
            self._noise = values @ values.T
        if view.given:
            points, weights = weighted_points(integrals, _DRAWS)
            self._centre = self._directions(view.known(points)) @ weights
        logs = log_heights(integrals, points)
        order = np.argsort(logs)
        self._heights, self._weights = logs[order], weights[order]

    def changes(self, points: Floats) -> Floats:
        """How each direction moves the log density at points of the kept axes."""
        return self._directions(self._view.known(points)) - self._centre[:, None]

    def variances(self, changes: Floats, inflations: Floats) -> Floats:
        """With unequal weights and no tilt, a sandwich, in which the prior stands for the bias."""
        responses = self._covariance @ changes
        if self._noise is None:
            return np.maximum((responses * changes).sum(0), 0)
        return (responses * (self._noise @ responses + inflations * responses)).sum(0)

    def mass_under(self, logs: Floats) -> Floats:
        """∫ min(f, height): the share of the rows that lie under this height of the density."""
        peak, place = self._heights[-1], np.searchsorted(self._heights, logs)
        lower = np.r_[0, np.cumsum(self._weights)]
        volumes = self._weights * np.exp(np.minimum(peak - self._heights, 600))
        higher = np.r_[np.cumsum(volumes[::-1])[::-1], 0]
        return lower[place] + higher[place] * np.exp(np.minimum(logs - peak, 0))

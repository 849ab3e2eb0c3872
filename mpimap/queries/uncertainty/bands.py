"""Uncertainty from the finite number of rows: bands on log densities, and intervals on masses."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv, ndtri

from mpimap.arrays import Floats
from mpimap.backends.sobol import even_points
from mpimap.errors import InputError
from mpimap.measures.columns import as_points
from mpimap.measures.measure import UniformOnCube
from mpimap.model.evidence import Evidence
from mpimap.queries import summaries
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.uncertainty.posterior import Posterior, inflation
from mpimap.queries.view import Box, overlap

MAX_COLUMNS = 3
_BLOCK = 2**11
_FEWEST_ROWS = 0.05  # keeps a band finite however far it is from the rows
_BOX_ALLOWANCE = 1.3  # averaging over a box shrinks the noise more than the bias


def _mean_inflation(inflations: Floats, weights: Floats) -> float:
    return float(inflations @ weights / weights.sum()) if weights.sum() > 0 else 1.0


class Uncertainty:
    def __init__(self, integrals: Integrals, evidence: Evidence) -> None:
        self._integrals, self._evidence, self._rows = integrals, evidence, evidence.rows
        self._posteriors: dict[tuple[int, ...], Posterior] = {}
        # A chain's visits to a point are less correlated than its visits to a large box.
        self._point_rows = evidence.rows * evidence.redundancy**0.4
        self._base_excess = 1.0
        if not isinstance(integrals.view.model.base, UniformOnCube):
            # The base saw only a sample of very many rows, and u makes up for part of that.
            self._base_excess = max(evidence.rows / evidence.base_rows, 1) ** 0.5

    def _posterior(self, integrals: Integrals) -> Posterior:
        if (kept := integrals.view.kept) not in self._posteriors:
            self._posteriors[kept] = Posterior(integrals, self._evidence)
        return self._posteriors[kept]

    def _scarcity(self, posterior: Posterior, logs: Floats, inflations: Floats) -> Floats:
        """1 / the expected number of rows under this height of the density.

        It is large beyond the rows, where the model's tails are a guess.
        """
        return 1 / np.maximum(
            self._point_rows * posterior.mass_under(logs) / inflations, _FEWEST_ROWS
        )

    def band(self, rows: Floats, confidence: float) -> Floats:
        """The lower and the upper log densities: (2, count)."""
        integrals, view = self._integrals, self._integrals.view
        posterior, score = self._posterior(integrals), ndtri((1 + confidence) / 2)
        limits = integrals.logpdf(rows)[None].repeat(2, 0)
        within = np.flatnonzero(limits[0] > -np.inf)
        for start in range(0, len(within), _BLOCK):
            own = within[start : start + _BLOCK]
            points = as_points(view.columns, rows[own])
            inflations = inflation(self._evidence, view, points)
            variances = posterior.variances(posterior.changes(points), inflations)
            spreads = np.sqrt(variances * self._base_excess / self._point_rows + integrals.error**2)
            scarcity = self._scarcity(posterior, limits[0, own], inflations)
            limits[0, own] -= score * np.hypot(spreads, scarcity)
            limits[1, own] += score * np.hypot(spreads, np.log1p(scarcity))
        return limits

    def _in_boxes(self, boxes: Sequence[Box]) -> tuple[Floats, Floats]:
        """Points of the limited axes, and weights that sum to 1."""
        uniforms = even_points(len(self._integrals.view.free) + 1, _BLOCK, 0)
        drawn = [self._integrals.proposal_in(box).draw(uniforms) for box in boxes]
        points, logs = map(np.hstack, zip(*drawn, strict=True))
        return summaries.normalised(points[: len(boxes[0])], logs)

    def interval(self, boxes: Sequence[Box], confidence: float) -> tuple[float, float]:
        """Jeffreys's interval, for as many rows as would give the mass its variance."""
        mass, error = summaries.probability(self._integrals, boxes, 0.1 / self._rows**0.5)
        if boxes in ([], [{}]):
            return mass, mass
        part = Integrals(self._integrals.view.keeping(list(boxes[0])))
        view, share = part.view, float(np.clip(mass, 1e-200, 1 - 1e-9))
        points, weights = self._in_boxes(boxes) if mass else summaries.weighted_points(part, _BLOCK)
        inflations = inflation(self._evidence, view, points)
        near = _mean_inflation(inflations, weights)

        # What the mass is known to by counting the rows on either side of the box's faces.
        others, masses = summaries.weighted_points(part, _BLOCK)
        for low, high in (np.transpose(list(box.values()))[..., None] for box in boxes):
            masses[((low <= others) & (others <= high)).all(0)] = 0
        apart = _mean_inflation(inflation(self._evidence, view, others), masses)
        count = self._rows / ((1 - share) * near + share * apart)

        scarcity = 1 / max(count * share, _FEWEST_ROWS)
        if mass and (view.given or len(view.kept) <= MAX_COLUMNS):
            posterior = self._posterior(part)
            change = posterior.changes(points) @ weights[:, None]
            variance = _BOX_ALLOWANCE * posterior.variances(change, np.array([near]))[0] + 1e-300
            fitted = self._rows * (1 - share) / share / variance
            count = fitted if view.given else max(count, fitted / self._base_excess)
            logs = summaries.log_heights(part, points)
            scarcity = float(self._scarcity(posterior, logs, inflations) @ weights)
        count = 1 / (1 / count + error**2 / max(share * (1 - share), error))
        tails = np.array([1 - confidence, 1 + confidence]) / 2
        low, high = betaincinv(count * share + 0.5, count * (1 - share) + 0.5, tails)
        low = min(low, mass) * np.exp(ndtri(tails[0]) * max(scarcity - 1, 0))
        return float(low), float(max(high, mass))

    def log_ratio(
        self, first: Sequence[Box], second: Sequence[Box], confidence: float
    ) -> tuple[float, float, float]:
        """The log of one mass over another, and its limits.

        Each mass's own limits are combined under the correlation that counts of rows would have
        (Zou and Donner's method). For a box and the rest, that gives the limits of the log odds.
        """
        regions = first, second, overlap(first, second)
        p, q, both = (summaries.probability(self._integrals, boxes).value for boxes in regions)
        if not min(p, q) > 0:
            raise InputError(f"the {'second' if p else 'first'} box holds none of the mass")
        spreads = np.sqrt(p * (1 - p)) * np.sqrt(q * (1 - q))
        correlation = np.clip((both - p * q) / spreads, -1, 1) if spreads else 0
        ends = np.array([self.interval(first, confidence), self.interval(second, confidence)[::-1]])
        a, b = np.abs(np.log(np.maximum(ends, 1e-300) / [[p], [q]]))
        down, up = np.sqrt((a - b) ** 2 + 2 * (1 - correlation) * a * b)
        ratio = np.log(p / q)
        return float(ratio), float(ratio - down), float(ratio + up)

"""Uncertainty from the finite number of rows: bands on log densities, and intervals on masses."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import expit

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.measures.columns import as_points
from mpimap.model.evidence import Evidence
from mpimap.queries import summaries
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.uncertainty.boxes import BoxLimits, Regions
from mpimap.queries.uncertainty.points import PointLimits
from mpimap.queries.uncertainty.witnesses import Witnesses
from mpimap.queries.view import Box, overlap

MAX_COLUMNS = 3
_BLOCK = 2**11
_KEPT = 4  # sets of axes, whose draws take much memory


class Uncertainty:
    def __init__(self, integrals: Integrals, evidence: Evidence) -> None:
        self._integrals, self._evidence = integrals, evidence
        self._goal = min(0.1 / evidence.rows**0.5, 0.01)  # for an integral's relative error
        self._on_axes = lru_cache(_KEPT)(self._box_limits)

    def _box_limits(self, axes: frozenset[int]) -> BoxLimits:
        part = self._integrals
        if axes != set(part.view.kept):
            part = Integrals(part.view.keeping(sorted(axes)))
        return BoxLimits(Witnesses(part, self._evidence))

    @property
    def _at_points(self) -> PointLimits:
        return self._on_axes(frozenset(self._integrals.view.kept)).at_points

    def band(self, rows: Floats, confidence: float) -> Floats:
        """The lower and the upper log densities: (2, count)."""
        logs = self._integrals.logpdf(rows)
        limits, within = logs[None].repeat(2, 0), np.flatnonzero(logs > -np.inf)
        for start in range(0, len(within), _BLOCK):
            own = within[start : start + _BLOCK]
            points = as_points(self._integrals.view.columns, rows[own])
            limits[:, own] += self._at_points(points, logs[own], confidence)
        return limits

    def interval(self, boxes: Sequence[Box], confidence: float) -> tuple[float, float]:
        """From the limits of the odds."""
        mass, error = summaries.probability(self._integrals, boxes, self._goal)
        if boxes in ([], [{}]):
            return mass, mass
        sides = np.array([mass, 1 - mass])
        odds = -np.diff(np.log(sides.clip(1e-300)))
        regions = Regions(boxes, None, np.r_[sides, 0])
        relative = error / max(sides.prod(), error, 1e-300)
        low, high = expit(odds + self._on_axes(frozenset(boxes[0]))(regions, confidence, relative))
        # A more careful integral of the box must lie within them too.
        slack = 3 * error
        return float(max(min(low, mass - slack), 0)), float(min(max(high, mass + slack), 1))

    def log_ratio(
        self, first: Sequence[Box], second: Sequence[Box], confidence: float
    ) -> tuple[float, float, float]:
        """The log of one mass over another, and its limits."""
        regions = first, second, overlap(first, second)
        masses, errors = np.transpose(
            [summaries.probability(self._integrals, own) for own in regions]
        )
        if not masses[:2].min() > 0:
            raise InputError(f"the {'second' if masses[0] else 'first'} box holds none of the mass")
        if first == second:
            return 0.0, 0.0, 0.0
        ratio, error = np.log(masses[0]) - np.log(masses[1]), np.hypot(*errors[:2] / masses[:2])
        limits = self._on_axes(frozenset([*first[0], *second[0]]))
        low, high = ratio + limits(Regions(first, second, masses), confidence, error)
        return float(ratio), float(low), float(high)

"""Uncertainty from the finite number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from mpimap.arrays import Floats
from mpimap.io.stored import Evidence
from mpimap.queries import summaries
from mpimap.queries.integrals import Integrals
from mpimap.queries.view import Box


class Band:
    def __init__(
        self, integrals: Integrals, report: dict[str, Any], evidence: Evidence | None
    ) -> None:
        self._integrals, self._rows = integrals, report["effective_rows"]
        self._volume = np.prod(np.diff(summaries.extent(integrals, 0.999)) / 8)

    def __call__(self, rows: Floats, confidence: float) -> Floats:
        logs = self._integrals.logpdf(rows)
        width = ndtri((1 + confidence) / 2) / np.sqrt(
            self._rows * self._volume * np.exp(logs) + 0.1
        )
        return np.array([logs - width, logs + width])


def probability_interval(
    integrals: Integrals,
    boxes: Sequence[Box],
    confidence: float,
    report: dict[str, Any],
    evidence: Evidence | None,
) -> tuple[float, float]:
    mass, rows = summaries.probability(integrals, boxes).value, report["effective_rows"]
    tails = np.array([1 - confidence, 1 + confidence]) / 2
    low, high = betaincinv(rows * mass + 0.5, rows * (1 - mass) + 0.5, tails)
    return min(float(low), mass), max(float(high), mass)

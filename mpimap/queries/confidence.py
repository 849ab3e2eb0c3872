"""Bands and intervals of a density whose columns, or whose conditions, may be cells."""

from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.codings import cells_of
from mpimap.model.evidence import Evidence
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.recorded import Recorded
from mpimap.queries.uncertainty.bands import Uncertainty
from mpimap.queries.view import Box, View


class Limits:
    """A condition on cells makes every mass a ratio of two masses without that condition."""

    def __init__(self, integrals: Integrals, recorded: Recorded, evidence: Evidence) -> None:
        view = self._view = integrals.view
        self._integrals, self._recorded, self._evidence = integrals, recorded, evidence
        wide = View(view.model, (*view.kept, *view.within), view.given)
        self._wide = Integrals(wide) if view.within else integrals
        self._latent = Uncertainty(self._wide, evidence)

    def _confined(self, boxes: Sequence[Box]) -> list[Box]:
        return [{**box, **self._view.within} for box in boxes]

    def log_ratio(
        self, first: Sequence[Box], second: Sequence[Box], confidence: float
    ) -> tuple[float, float, float]:
        return self._latent.log_ratio(self._confined(first), self._confined(second), confidence)

    def interval(self, boxes: Sequence[Box], confidence: float) -> tuple[float, float]:
        if not self._view.within or boxes in ([], [{}]):
            return self._latent.interval(boxes, confidence)
        _, low, high = np.exp(self.log_ratio(boxes, [{}], confidence))
        return float(min(low, 1)), float(min(high, 1))

    def band(self, rows: Floats, confidence: float) -> Floats:
        """(2, count). A row of cells alone has the limits of its mass. Any other has the width of
        the latent density's band, at the mean point of its cells."""
        view, recorded = self._view, self._recorded
        if not (recorded.coded or view.within):
            return self._latent.band(rows, confidence)
        cells = [
            cells_of(c.coding, c.kind, row)[:2] for c, row in zip(view.columns, rows.T, strict=True)
        ]
        low, high = np.transpose(cells, (1, 2, 0))
        limits = recorded.logpdf(rows)[None].repeat(2, 0)
        whole = (low < high).all(1) & (limits[0] > -np.inf)
        for row in np.flatnonzero(whole):
            if np.isfinite([low[row], high[row]]).any(0).all():
                box = dict(zip(view.kept, zip(low[row], high[row], strict=True), strict=True))
                limits[:, row] = np.log(np.maximum(self.interval([box], confidence), 1e-300))
            else:  # a value that the rows never showed
                limits[:, row] = (
                    -np.inf,
                    np.log(min(-np.log((1 - confidence) / 2) / self._evidence.rows, 1)),
                )
        if len(own := np.flatnonzero(~whole & (limits[0] > -np.inf))):
            latent = np.nan_to_num(recorded.latent(rows[own]).T)
            limits[:, own] += self._latent.band(latent, confidence) - self._wide.logpdf(latent)
        return limits

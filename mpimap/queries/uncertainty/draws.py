"""Draws that stand for a model's marginal, against which the rows' histograms are held."""

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.columns import to_unit
from mpimap.model.model import Model
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.summaries import weighted_points
from mpimap.queries.view import View

REPLICATES = 8
_SIZES = 2**12, 2**16  # the least and the greatest of a replicate
_PER_ROW = 4
_EVENNESS = 0.3  # light cells need draws of their own


class Draws:
    """In independent replicates. The weights of all together sum to 1."""

    def __init__(self, model: Model, axes: tuple[int, ...], rows: float) -> None:
        integrals = Integrals(View(model, axes))
        count = int(2 ** np.ceil(np.log2(np.clip(_PER_ROW * rows / REPLICATES, *_SIZES))))
        points, weights = zip(
            *(weighted_points(integrals, count, _EVENNESS, k) for k in range(REPLICATES)),
            strict=True,
        )
        self.weights: Floats = np.hstack(weights) / REPLICATES
        self.replicates = np.arange(REPLICATES).repeat([len(own) for own in weights])
        self.points = dict(zip(axes, joined := np.hstack(points), strict=True))
        self.unit = dict(zip(axes, to_unit(integrals.view.columns, joined)[0], strict=True))

"""The data beneath a density's picture."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, kish
from mpimap.frontends.axis import Axis

_MOST_DOTS = 3000


@dataclass(frozen=True)
class Rows:
    points: Floats  # (columns, count)
    weights: Floats

    def dots(self) -> Floats:
        """Rows kept with a chance in proportion to their weight."""
        chances = self.weights * min(kish(self.weights), _MOST_DOTS) / self.weights.sum()
        return self.points[:, np.random.default_rng(0).random(len(chances)) < chances]

    def histogram(self, k: int, axis: Axis) -> tuple[Floats, Floats]:
        """Heights and edges. Rows outside the view still count towards the total."""
        count = int(np.clip(3 * kish(self.weights) ** (1 / 3), 10, 60))
        edges = axis.nodes(count + 1)
        sums = np.histogram(self.points[k], edges, weights=self.weights)[0]
        return sums / self.weights.sum() / np.diff(axis.places(edges)), edges

"""The data beneath a density's picture."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, kish
from mpimap.frontends.axis import Axis

_MOST_DOTS = 3000


@dataclass(frozen=True)
class Rows:
    points: Floats  # (columns, count); a label is its place among the first density's levels
    weights: Floats

    def dots(self) -> Floats:
        """Rows kept with a chance in proportion to their weight."""
        chances = self.weights * min(kish(self.weights), _MOST_DOTS) / self.weights.sum()
        return self.points[:, np.random.default_rng(0).random(len(chances)) < chances]

    def _total(self, k: int) -> float:
        return self.weights[~np.isnan(self.points[k])].sum() or 1.0

    def shares(self, k: int, values: Floats) -> Floats:
        """Of some sorted values, among the cells of a column that are not empty."""
        own = np.isin(self.points[k], values)
        places = np.searchsorted(values, self.points[k, own])
        return np.bincount(places, self.weights[own], len(values)) / self._total(k)

    def histogram(self, k: int, axis: Axis, atoms: Floats) -> tuple[Floats, Floats]:
        """Heights and edges. Rows outside the view or at `atoms` still count towards the total."""
        count = int(np.clip(3 * kish(self.weights) ** (1 / 3), 10, 60))
        edges = axis.nodes(count + 1)
        own = ~(np.isnan(self.points[k]) | np.isin(self.points[k], atoms))
        sums = np.histogram(self.points[k, own], edges, weights=self.weights[own])[0]
        return sums / self._total(k) / np.diff(axis.places(edges)), edges

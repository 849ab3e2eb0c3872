"""Posteriors whose marginals are all known exactly, and autocorrelated chains that follow them."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import signal, stats

from mpimap.arrays import Floats

MEMORY = 0.8  # the correlation of successive steps: a mean needs 9 times the independent rows
SKEW = 0.4
POSTERIORS = {
    f"{shape}_{dimension}d": (shape, dimension)
    for shape in ("normal", "curved", "bimodal")
    for dimension in (5, 10, 15, 20, 30)
}


@dataclass(frozen=True)
class Posterior:
    """A correlated normal about one of several centres, with some columns then reshaped."""

    masses: Floats
    centres: Floats
    covariance: Floats
    skewed: tuple[int, ...] = ()  # y becomes exp(SKEW y)
    folded: tuple[int, ...] = ()  # y becomes |y|, which piles up against a hard bound at zero

    def chain(self, steps: int, rng: np.random.Generator) -> Floats:
        """Stationary from its first step, so every step has exactly the posterior's law."""
        shocks = rng.normal(size=(steps, 1 + len(self.covariance)))
        shocks[1:] *= np.sqrt(1 - MEMORY**2)
        walk = signal.lfilter([1], [1, -MEMORY], shocks, axis=0)
        picks = np.searchsorted(self.masses.cumsum()[:-1], stats.norm.cdf(walk[:, 0]))
        rows = self.centres[picks] + walk[:, 1:] @ np.linalg.cholesky(self.covariance).T
        rows[:, self.skewed] = np.exp(SKEW * rows[:, self.skewed])
        rows[:, self.folded] = np.abs(rows[:, self.folded])
        return rows

    def _origins(self, column: int, x: Floats) -> list[tuple[Floats, Floats | float]]:
        """Each y that becomes x, with |dy/dx|."""
        if column in self.skewed:
            return [(np.log(x) / SKEW, 1 / (SKEW * x))]
        return [(x, 1.0), (-x, 1.0)] if column in self.folded else [(x, 1.0)]

    def marginal_pdf(self, columns: list[int], points: Floats) -> Floats:
        """At points inside the support."""
        normal = stats.multivariate_normal(cov=self.covariance[np.ix_(columns, columns)])
        total = np.zeros(len(points))
        for origins in product(*map(self._origins, columns, points.T)):
            y = np.column_stack([origin for origin, _ in origins])
            heights = self.masses @ [normal.pdf(y - centre) for centre in self.centres[:, columns]]
            for _, slope in origins:
                heights *= slope
            total += heights
        return total


def posterior(shape: str, dimension: int, rng: np.random.Generator) -> Posterior:
    loadings = rng.normal(size=(dimension, 3))
    covariance = loadings @ loadings.T + np.eye(dimension)
    spread = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(spread, spread)
    if shape == "normal":
        return Posterior(np.ones(1), np.zeros((1, dimension)), correlation)
    reshaped = tuple(range(2, dimension, 4)), tuple(range(4, dimension, 8))
    if shape == "bimodal":
        centres = np.outer([-0.3, 0.7], rng.normal(0, 3, dimension))
        return Posterior(np.array([0.7, 0.3]), centres, correlation, *reshaped)
    # Centres along a parabola, so close together that they make one smooth ridge.
    along = np.linspace(-4, 4, 81)
    centres = np.column_stack([along, along**2 - 1]) @ rng.normal(0, [[1], [0.4]], (2, dimension))
    masses = stats.norm.pdf(along)
    return Posterior(masses / masses.sum(), centres, 0.5 * correlation, *reshaped)

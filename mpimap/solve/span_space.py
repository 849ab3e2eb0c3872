"""Opticom's space."""

from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.scattered import Grids
from mpimap.solve.combination import Members
from mpimap.solve.objective import Iterate
from mpimap.solve.sum_space import SumSpace

_DEPENDENT = 1e-12  # an eigenvalue of the unit members' Gram matrix, for each member
_ROUNDING = 1e-14


class SpanSpace:
    """The span of the members, or of the `blends` whose rows combine them. They may be dependent.

    Its basis is orthonormal in the whole space's coordinates, and is never stored: unlike the
    members, it is not sparse.
    """

    def __init__(self, whole: SumSpace, members: Members, blends: Floats | None = None) -> None:
        self.whole, self.pool, self.grids, self.rule = whole, whole.pool, whole.grids, whole.rule
        self._rows, self._products = members.rows, None
        if blends is None:  # products with the constant 1 are means
            level, values = members.parts[0]
            with_one = [*members.parts, (level, np.ones(len(values)))]
            self._products = self.rule.products(self.grids.basis, with_one, self.pool)
            blends = np.eye(len(members.parts))
        gram = blends @ (members.rows @ members.rows.T) @ blends.T
        lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        spectrum, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
        kept = spectrum > _DEPENDENT * len(blends)
        # Each row of `mixing` combines the members into one function of the basis.
        self.mixing = (vectors[:, kept] / np.sqrt(spectrum[kept])).T / lengths @ blends
        self._prior = self.mixing @ whole.prior_products(members.rows) @ self.mixing.T
        self.load = self.projected(whole.load)

    def embedded(self, coefficients: Floats) -> Floats:
        """The same function in the whole space."""
        return coefficients @ self.mixing @ self._rows

    def projected(self, vector: Floats) -> Floats:
        """The transpose of `embedded`, and its inverse within the span."""
        return self.mixing @ (self._rows @ vector)

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        return self.whole.values(self.embedded(coefficients), grids)

    def exponent(self, coefficients: Floats) -> Floats:
        return self.whole.exponent(self.embedded(coefficients))

    def prior(self, coefficients: Floats) -> Floats:
        return self.projected(self.whole.prior(self.embedded(coefficients)))

    def moments(self, masses: Any) -> Floats:
        return self.projected(self.whole.moments(masses))

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        return np.linalg.solve(self._covariance(at.masses, moments) + self._prior, -gradient)

    def _covariance(self, masses: Any, moments: Floats) -> Floats:
        """That of the basis, under the density. Collective."""
        whole = self.whole
        if self._products:
            products = self._products(masses)
            # Nearly dependent members magnify rounding errors. The ridge keeps the result definite.
            squares, means = products[:-1, :-1], products[-1, :-1]
            covariance = squares - np.outer(means, means) + _ROUNDING * np.diag(squares.diagonal())
            return self.mixing @ covariance @ self.mixing.T
        multiply = self.rule.second_moments(whole.carriers, masses)
        rows = np.empty_like(self._prior)
        for row, unit in zip(rows, np.eye(len(rows)), strict=True):
            self.pool.pulse()
            row[:] = self.projected(whole.tested(multiply(whole.carried(self.embedded(unit)))))
        return self.pool.sum(rows) - np.outer(moments, moments)

    def duality_gap(self, gradient: Floats) -> float:
        return float(gradient @ np.linalg.solve(self._prior, gradient)) / 2

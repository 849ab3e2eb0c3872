"""Opticom's space."""

from functools import cached_property
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.scattered import Grids
from mpimap.quadrature.rule import SampledRule
from mpimap.solve.objective import Iterate
from mpimap.solve.sum_space import SumSpace

_BLOCK = 2**13  # points at which all members of a span are tabulated at once


class SpanSpace:
    """The span of given members of a sum of spaces, which may be dependent."""

    def __init__(self, whole: SumSpace, members: Floats) -> None:
        self.whole, self.pool, self.grids = whole, whole.pool, whole.grids
        lengths = np.maximum(np.linalg.norm(members, axis=1), 1e-150)
        unit = members / lengths[:, None]
        spectrum, vectors = np.linalg.eigh(unit @ unit.T)
        kept = spectrum > 1e-12 * len(members)
        # Rows of `mixing` combine the members into an orthonormal set.
        self.mixing = (vectors[:, kept] / np.sqrt(spectrum[kept])).T / lengths
        self._members, self.frame = members, self.mixing @ members
        self._prior = np.reshape(
            [self.frame @ whole.prior(row) for row in self.frame], (kept.sum(),) * 2
        )
        self.load = self.frame @ whole.load
        self.rule = whole.rule

    def values(self, coefficients: Floats, grids: Grids) -> Floats:
        return self.whole.values(coefficients @ self.frame, grids)

    def exponent(self, coefficients: Floats) -> Floats:
        return self.whole.exponent(coefficients @ self.frame)

    def prior(self, coefficients: Floats) -> Floats:
        return self._prior @ coefficients

    def moments(self, masses: Any) -> Floats:
        return self.frame @ self.whole.moments(masses)

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        hessian = self.pool.sum(self._second_moments(at.masses)) - np.outer(moments, moments)
        return np.linalg.solve(hessian + self._prior, -gradient)

    def _second_moments(self, masses: Any) -> Floats:
        total = np.zeros_like(self._prior)
        if not isinstance(self.rule, SampledRule):
            multiply = self.rule.second_moments(self.whole.carriers, masses)
            for k, member in enumerate(self._nodal):
                total[k, : k + 1] = total[: k + 1, k] = self._nodal[: k + 1] @ multiply(member)
            return total
        # A product with S visits every grid at every point, and a member lies on few grids.
        for start in range(0, len(masses), _BLOCK):
            self.pool.pulse()
            block = slice(start, start + _BLOCK)
            points = np.ascontiguousarray(self.rule.points[:, block])
            table = self.mixing @ [grids.evaluate(u, points) for grids, u in self._pieces]
            table *= np.sqrt(masses[block])
            total += table @ table.T
        return total

    @cached_property
    def _nodal(self) -> Floats:
        nodal = np.empty((len(self.frame), len(self.whole.exponent(self.whole.load))))
        for row, member in zip(nodal, self.frame, strict=True):
            row[:] = self.whole.exponent(member)
        return nodal

    @cached_property
    def _pieces(self) -> list[tuple[Grids, Floats]]:
        """Each member's values, on the grids where it is not zero."""
        pieces = []
        for member in self._members:
            parts = self.grids.split(self.whole.values(member, self.grids))
            own = [k for k, part in enumerate(parts) if part.any()] or [0]
            grids = Grids([self.grids.levels[k] for k in own], self.grids.basis)
            pieces.append((grids, np.hstack([parts[k] for k in own])))
        return pieces

    def duality_gap(self, gradient: Floats) -> float:
        return float(gradient @ np.linalg.solve(self._prior, gradient)) / 2

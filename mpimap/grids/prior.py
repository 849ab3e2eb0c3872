"""The prior's norm on grids, and a basis in which it is the Euclidean norm.

With K and M the stiffness and mass matrices, R = (α/n) ⊗ (K + β² M) = strength · ⊗ (M + K/β²),
where strength = α β^(2d) / n. In the second form a constant axis contributes a factor of 1.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import solve_triangular

from mpimap.arrays import Floats, Ints
from mpimap.grids.levels import Level
from mpimap.grids.tensor import outer

Ends = tuple[str, ...]  # per column: "free", "zero" or "periodic"
MAX_BASIS_LEVEL = 12  # the one-dimensional basis is a dense matrix


@dataclass(frozen=True)
class Prior:
    strength: float
    beta: float
    ends: Ends

    @classmethod
    def of(cls, alpha: float, beta: float, rows: float, ends: Ends) -> "Prior":
        return cls(alpha * beta ** (2 * len(ends)) / rows, beta, ends)

    def alpha(self, rows: float) -> float:
        return self.strength * rows / self.beta ** (2 * len(self.ends))

    def stencil(self, level: Level) -> Floats:
        return self.strength * outer([axis_stencil(entry, self.beta) for entry in level if entry])

    def bases(self, level: Level) -> list["AxisBasis"]:
        return [
            axis_basis(entry, self.beta, end)
            for entry, end in zip(level, self.ends, strict=True)
            if entry
        ]


def axis_stencil(level: int, beta: float) -> Floats:
    """M + K/β² on one axis. An infinite β gives M."""
    width = 2.0**-level
    stiffness = 1 / (width * beta**2)
    stencil = np.full(2 ** (level + 1) + 1, width / 6 - stiffness)
    stencil[::2] = 2 * (width / 3 + stiffness)
    stencil[[0, -1]] /= 2
    return stencil


def axis_unknowns(level: int, end: str) -> Ints:
    """The unknown that each node carries, or -1."""
    unknown = np.arange(2**level + 1, dtype=np.int32) - (end == "zero")
    if end != "free":
        unknown[-1] = unknown[0]
    return unknown


def axis_size(level: int, end: str) -> int:
    """The dimension of one axis's space."""
    if level <= 0:
        return int(level == 0 and end != "zero")
    return 2**level + {"free": 1, "periodic": 0, "zero": -1}[end]


@dataclass(frozen=True)
class AxisBasis:
    """Orthonormal functions, coarse to fine, so that each level's basis starts the next one's."""

    values: Floats  # (nodes, functions)
    dual: Floats  # (M + K/β²) · values; its transpose takes nodal values to coefficients


@lru_cache(maxsize=128)
def axis_basis(level: int, beta: float, end: str) -> AxisBasis:
    nodes = np.linspace(0, 1, 2**level + 1)[:, None]
    hats = [np.ones_like(nodes), nodes][: axis_size(1, end) - 1]
    for cells in 2 ** np.arange(1, level + 1):
        hats.append(np.maximum(1 - np.abs(nodes * cells - np.arange(1, cells, 2)), 0))
    hierarchical = np.hstack(hats)
    stencil = axis_stencil(level, beta)[:, None]
    weighted = stencil[::2] * hierarchical
    weighted[1:] += stencil[1::2] * hierarchical[:-1]
    weighted[:-1] += stencil[1::2] * hierarchical[1:]
    root = np.linalg.cholesky(hierarchical.T @ weighted)
    values, dual = (solve_triangular(root, m.T, lower=True).T for m in (hierarchical, weighted))
    return AxisBasis(np.ascontiguousarray(values), np.ascontiguousarray(dual))

"""The prior's norm on grids, and a basis in which it is the Euclidean norm.

With K and M the stiffness and mass matrices, R = (α/n) ⊗ (K + β² M) = strength · ⊗ (M + K/β²),
where strength = α β^(2d) / n. In the second form a constant axis contributes a factor of 1.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mpimap.arrays import Floats, Ints
from mpimap.grids.levels import Level
from mpimap.grids.tensor import outer, tabulate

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
    masses: Floats  # each function's ∫ f², with M lumped


def _matrix(level: int, beta: float) -> sparse.csr_array:
    stencil = axis_stencil(level, beta)
    return sparse.diags_array(
        [stencil[1::2], stencil[::2], stencil[1::2]], offsets=[-1, 0, 1]
    ).tocsr()


@cache
def _hierarchical_hats(level: int, end: str) -> sparse.csr_array:
    """Their values at the nodes: (nodes, functions)."""
    nodes = np.linspace(0, 1, 2**level + 1)
    hats = [sparse.csr_array(np.c_[np.ones_like(nodes), nodes][:, : axis_size(1, end) - 1])]
    hats += [sparse.csr_array(tabulate(entry, nodes))[:, 1::2] for entry in range(1, level + 1)]
    return sparse.hstack(hats, format="csr")


def _axis_basis(level: int, beta: float, end: str) -> AxisBasis:
    hats, matrix = _hierarchical_hats(level, end), _matrix(level, beta)
    gram = (hats.T @ (matrix @ hats)).toarray()
    root = lapack.dpotrf(gram.T, lower=1, overwrite_a=1)[0]
    values = hats @ lapack.dtrtri(root, lower=1, overwrite_c=1)[0].T
    masses = np.einsum("ij,ij->j", values, values) / len(values)
    return AxisBasis(values, matrix @ values, masses)


_small_basis, _large_basis = lru_cache(maxsize=64)(_axis_basis), lru_cache(maxsize=4)(_axis_basis)


def axis_basis(level: int, beta: float, end: str) -> AxisBasis:
    return (_small_basis if level < 9 else _large_basis)(level, beta, end)

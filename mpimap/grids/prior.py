"""The prior's norm on grids, and a basis in which it is the Euclidean norm.

With M the mass matrix of one axis and K the stiffness matrix of the derivative of order q,
R = (α/n) ⊗ (K + β^2q M) = strength · ⊗ (M + K/β^2q), where strength = α β^(2qd) / n. In the second
form a constant axis contributes a factor of 1. The papers have hats and q = 1.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mpimap.arrays import Floats
from mpimap.errors import ConvergenceError, InputError
from mpimap.grids.basis import HATS, Basis
from mpimap.grids.levels import Level
from mpimap.grids.tensor import Matrix, apply_axes, dense_if_small, outer

Ends = tuple[str, ...]  # per column: "free", "zero" or "periodic"
MAX_BASIS_LEVEL = 12  # the orthonormal basis of one axis is a dense matrix


@dataclass(frozen=True)
class Prior:
    strength: float
    beta: float
    ends: Ends
    basis: Basis = HATS
    order: int = 1  # of the derivative

    @classmethod
    def of(cls, alpha: float, beta: float, rows: float, ends: Ends, basis: Basis = HATS) -> "Prior":
        """With the usual order for the basis: 1 for hats, and 2 for cubics."""
        order = (basis.degree + 1) // 2
        if abs(2 * order * len(ends) * math.log10(beta)) > 200:
            raise InputError(f"beta = {beta:g} is too far from 1 for {len(ends)} columns")
        return cls(alpha * beta ** (2 * order * len(ends)) / rows, beta, ends, basis, order)

    def alpha(self, rows: float) -> float | None:
        """None if no float can hold it, as with many columns. The strength then says it all."""
        power = 2 * self.order * len(self.ends)
        log_alpha = math.log(self.strength) + math.log(rows) - power * math.log(self.beta)
        return float(f"{math.exp(log_alpha):.12g}") if abs(log_alpha) < 700 else None

    def stencil(self, level: Level) -> Floats:
        axes = [_axis_stencil(self.basis, entry, self.beta, self.order) for entry in level if entry]
        return outer([self.strength * axes[0], *axes[1:]])

    def times(self, level: Level, coefficients: Floats) -> Floats:
        """R times a grid's coefficients."""
        axes = [_quick_matrix(self.basis, entry, self.beta, self.order) for entry in level if entry]
        return self.strength * apply_axes(axes, coefficients)

    def orthonormal(self, level: Level) -> list["Orthonormal"]:
        """For each active axis."""
        return [
            (_small if entry < 9 else _large)(self.basis, entry, self.beta, self.order, end)
            for entry, end in zip(level, self.ends, strict=True)
            if entry
        ]


def _axis_stencil(basis: Basis, level: int, beta: float, order: int) -> Floats:
    return basis.stencil(level, 0) + basis.stencil(level, order) / beta ** (2 * order)


def axis_matrix(basis: Basis, level: int, beta: float, order: int) -> sparse.csr_array:
    """M + K/β^2q on one axis."""
    return basis.matrix(level, _axis_stencil(basis, level, beta, order))


@lru_cache(maxsize=256)
def _quick_matrix(basis: Basis, level: int, beta: float, order: int) -> Matrix:
    return dense_if_small(axis_matrix(basis, level, beta, order))


@dataclass(frozen=True)
class Orthonormal:
    """Functions of one axis, coarse to fine, so that each level's start the next one's."""

    values: Floats  # (coefficients, functions)
    dual: Floats  # (M + K/β^2q) · values, whose transpose is the inverse of `values`
    masses: Floats  # each function's ∫ f², with M lumped


@cache
def _hierarchy(basis: Basis, level: int, end: str) -> sparse.csr_array:
    """Polynomials, then each level's functions on its new nodes: (coefficients, functions)."""
    places = basis.centres(level) / 2**level
    parts = [sparse.csr_array(np.vander(places, basis.dimension(1, end) - 1, increasing=True))]
    for entry in range(1, level + 1):
        on_new_nodes = basis.unknowns(entry, end)[0][basis.degree // 2 + np.arange(1, 2**entry, 2)]
        parts.append(basis.refinement(entry, level) @ basis.extension(entry, end)[:, on_new_nodes])
    return sparse.hstack(parts, format="csr")


def _orthonormal(basis: Basis, level: int, beta: float, order: int, end: str) -> Orthonormal:
    functions = _hierarchy(basis, level, end)
    mass, stiffness = (basis.matrix(level, basis.stencil(level, k)) for k in (0, order))
    # K is zero on polynomials below its order. Its rounding there would swamp M, if β is small.
    flat = min(order, basis.dimension(1, end) - 1)
    bent = functions @ sparse.diags_array(1.0 * (np.arange(functions.shape[1]) >= flat))
    by_mass, by_stiffness = mass @ functions, stiffness @ bent / beta ** (2 * order)
    gram = (functions.T @ by_mass + bent.T @ by_stiffness).toarray()
    root, failed = lapack.dpotrf(gram.T, lower=1, overwrite_a=1)
    if failed:
        raise ConvergenceError("the prior is singular on so fine a grid; try a larger beta")
    weights = lapack.dtrtri(root, lower=1, overwrite_c=1)[0].T
    values = functions @ weights
    masses = np.einsum("ij,ij->j", values, values) / len(values)
    return Orthonormal(values, (by_mass + by_stiffness) @ weights, masses)


_small, _large = lru_cache(maxsize=64)(_orthonormal), lru_cache(maxsize=4)(_orthonormal)

"""Sparse symmetric positive definite systems: the interface, SciPy's solver, and the choice."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mpimap.arrays import Floats, Ints
from mpimap.backends.launcher import launched_as
from mpimap.backends.mpi import own_communicator
from mpimap.backends.pool import Pool
from mpimap.errors import ConvergenceError, InputError

_WIDEST_BAND = 700  # past this, a fill-reducing order wins


@dataclass(frozen=True)
class Pattern:
    """Where a matrix's entries lie. Entries at the same place add."""

    size: int
    rows: Ints
    columns: Ints
    dimension: int  # of the grid, which decides how a factor fills in
    degree: int = 1  # of its basis


class Solver(Protocol):
    def factor(self, entries: Floats) -> None: ...

    def solve(self, right_side: Floats) -> Floats: ...


def not_definite() -> ConvergenceError:
    return ConvergenceError(
        "a Newton system is singular to working precision; a larger alpha would cure it"
    )


class BandSolver:
    def __init__(self, pattern: Pattern, bandwidth: int) -> None:
        self._lower = np.flatnonzero(pattern.rows >= pattern.columns)
        rows, columns = pattern.rows[self._lower], pattern.columns[self._lower].astype(np.intp)
        self._places = columns * (bandwidth + 1) + rows - columns
        self._shape = (pattern.size, bandwidth + 1)

    def factor(self, entries: Floats) -> None:
        band = np.bincount(self._places, entries[self._lower], self._shape[0] * self._shape[1])
        self._root, failed = lapack.dpbtrf(band.reshape(self._shape).T, lower=1, overwrite_ab=1)
        if failed:
            raise not_definite()

    def solve(self, right_side: Floats) -> Floats:
        return lapack.dpbtrs(self._root, right_side, lower=1)[0]


class SuperLUSolver:
    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern

    def factor(self, entries: Floats) -> None:
        from scipy.sparse.linalg import splu

        matrix = sparse.csc_array((entries, (self._pattern.rows, self._pattern.columns)))
        self._factors = splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

    def solve(self, right_side: Floats) -> Floats:
        return self._factors.solve(right_side)


class JacobiSolver:
    """Conjugate gradients, preconditioned by the diagonal."""

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern

    def factor(self, entries: Floats) -> None:
        self._matrix = sparse.csr_array((entries, (self._pattern.rows, self._pattern.columns)))

    def solve(self, right_side: Floats) -> Floats:
        from scipy.sparse.linalg import cg

        inverse = sparse.diags_array(1 / self._matrix.diagonal())
        solution, failed = cg(self._matrix, right_side, rtol=1e-10, M=inverse)
        if failed:
            raise not_definite()
        return solution


def resolve_solver(name: str) -> str:
    """`auto` is PETSc if that works here, and need not start MPI behind the program's back."""
    installed, started = find_spec("petsc4py") is not None, own_communicator() is not None
    if name == "petsc" and not installed:
        raise InputError("the solver petsc needs petsc4py, which is not installed")
    if name == "scipy" or not installed or name == "auto" and not (started or launched_as().alone):
        return "scipy"
    try:
        import mpimap.backends.petsc  # noqa: F401
    except ImportError as error:
        if name == "auto" and not started:  # ranks must not differ in their solvers
            return "scipy"
        raise InputError(f"PETSc cannot be used: {error}. The solver scipy needs none") from error
    return "petsc"


def make_solver(name: str, pattern: Pattern, team: Pool, mass_like: bool = False) -> Solver:
    """Collective over the team. Each rank gives all entries, and gets the whole solution.

    Matrices that are `mass_like` are well conditioned on any grid, so iteration beats a factor.
    """
    if name == "petsc":
        from mpimap.backends.petsc import PETScSolver

        return PETScSolver(pattern, team, mass_like)
    if mass_like and pattern.size > 2000:
        return JacobiSolver(pattern)
    bandwidth = int((pattern.rows - pattern.columns).max())
    widest = _WIDEST_BAND if pattern.dimension < 3 else 4 * _WIDEST_BAND
    return BandSolver(pattern, bandwidth) if bandwidth <= widest else SuperLUSolver(pattern)

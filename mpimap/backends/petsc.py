"""PETSc's solvers, on one rank or on a team. Options in PETSC_OPTIONS override the defaults."""

import multiprocessing
import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import petsc4py

from mpimap.arrays import Floats, Ints
from mpimap.backends.launcher import launched_as, launcher_hidden
from mpimap.backends.mpi import own_communicator
from mpimap.backends.pool import Pool
from mpimap.backends.solvers import Pattern, not_definite
from mpimap.errors import ConvergenceError, InputError

_OLDEST = (3, 20)
_BAD_REQUESTS = (56, 62, 63, 86, 92)  # PETSc's codes: unsupported, wrong, out of range, unknown
_LARGEST_SIMPLE_FACTOR = 20_000  # unknowns times bandwidth, below which CHOLMOD's set-up dominates
_LARGEST_SOLID_FACTOR = 6000  # unknowns of a grid in three dimensions or more


def _bad_options(error: Exception) -> InputError:
    """PETSc's own words, without its call stack."""
    lines = [line.partition("] ")[2] for line in str(error).splitlines()]
    words = (line for line in lines if line and not re.search(r"\(\) at |https?://", line))
    return InputError(f"PETSc refuses its options; check PETSC_OPTIONS. {'. '.join(words)}".strip())


def _started() -> Any:
    """The PETSc module. It raises ImportError if this build is of no use."""
    # PETSc starts MPI if nobody has. Only a task's own process, among several, may need the world.
    joins_world = not launched_as().alone and multiprocessing.parent_process() is None
    try:
        with nullcontext() if joins_world else launcher_hidden():
            # The start is collective over PETSc's world, and not every rank need come here.
            # Checkpoints need the signals.
            petsc4py.init(["mpimap", "-no_signal_handler"], comm=own_communicator())
    except RuntimeError as error:
        raise _bad_options(error) from error
    module = __import__("petsc4py.PETSc").PETSc
    if module.Sys.getVersion() < _OLDEST:
        raise ImportError("it is older than {}.{}".format(*_OLDEST))
    if module.ScalarType is not np.float64:
        raise ImportError(f"it is built for {module.ScalarType.__name__}, and not for float64")
    return module


PETSc = _started()


def _preallocate(matrix: Any, rows: Ints, columns: Ints, own: range) -> Callable[[Floats], None]:
    """Returns the function that sets the matrix from entries at these places. Collective."""
    if hasattr(matrix, "setPreallocationCOO"):
        matrix.setPreallocationCOO(rows.astype(PETSc.IntType), columns.astype(PETSc.IntType))
        return matrix.setValuesCOO
    # Older versions of petsc4py take only compressed rows.
    width = int(columns.max(initial=0)) + 1
    places, place_of = np.unique(rows.astype(np.int64) * width + columns, return_inverse=True)
    starts = np.searchsorted(places // width, np.arange(own.start, own.stop + 1))
    layout = starts.astype(PETSc.IntType), (places % width).astype(PETSc.IntType)
    matrix.setPreallocationCSR(layout)

    def fill(entries: Floats) -> None:
        matrix.setValuesCSR(*layout, np.bincount(place_of, entries))
        matrix.assemble()

    return fill


class PETScSolver:
    def __init__(self, pattern: Pattern, team: Pool, mass_like: bool) -> None:
        self._team = team
        comm = PETSc.COMM_SELF if team.size == 1 else team.comm
        self._own_rows = team.share(pattern.size)
        start, stop, _ = self._own_rows.indices(pattern.size)
        self._own_entries = (
            slice(None) if team.size == 1 else (start <= pattern.rows) & (pattern.rows < stop)
        )
        team.meet()  # PETSc blocks inside MPI
        if team.size > 1:
            PETSc.garbage_cleanup(comm)  # a shared matrix is freed only by a collective call
        self._matrix = PETSc.Mat().create(comm)
        self._matrix.setSizes([(stop - start, pattern.size)] * 2)
        self._matrix.setType("aij")
        places = pattern.rows[self._own_entries], pattern.columns[self._own_entries]
        self._fill = _preallocate(self._matrix, *places, range(start, stop))
        self._matrix.setOption(PETSc.Mat.Option.SPD, True)
        self._right_side, self._solution = self._matrix.createVecs()
        self._ksp = PETSc.KSP().create(comm)
        self._ksp.setOperators(self._matrix)
        self._choose_method(pattern, mass_like)
        try:
            self._ksp.setFromOptions()
        except PETSc.Error as error:
            raise _bad_options(error) from error

    def _choose_method(self, pattern: Pattern, mass_like: bool) -> None:
        ksp, pc = self._ksp, self._ksp.getPC()
        ksp.setTolerances(rtol=1e-10, max_it=10_000)
        shared = self._team.size > 1
        package = "mumps" if shared else "cholmod"
        # PETSc lists CHOLMOD by its own name or by that of its suite, depending on the build.
        has_package = any(
            map(PETSc.Sys.hasExternalPackage, [package, *["suitesparse"] * (not shared)])
        )
        if shared and not has_package:
            ksp.setType("cg")
            pc.setType("bjacobi")
            return
        # The incomplete factor of a tensor product is exact, and these matrices are nearly one.
        # That of cubics is not near enough: their matrices are far worse conditioned.
        fills_in = pattern.dimension > 2 and pattern.size > _LARGEST_SOLID_FACTOR
        fills_in &= pattern.degree == 1
        if not shared and (mass_like or fills_in):
            ksp.setType("cg")
            pc.setType("icc")
            return
        # A user's preconditioner may be inexact, and then one application is not a solve.
        ksp.setType("cg" if PETSc.Options().hasName("pc_type") else "preonly")
        if PETSc.Options().hasName("pc_type"):
            return
        pc.setType("cholesky")
        pc.setFactorPivot(1e-300)  # PETSc's threshold is absolute, and a tail's pivots are tiny
        band = pattern.size * int((pattern.rows - pattern.columns).max())
        if has_package and (shared or band > _LARGEST_SIMPLE_FACTOR):
            pc.setFactorSolverType(package)

    def factor(self, entries: Floats) -> None:
        self._team.meet()
        self._fill(entries[self._own_entries])

    def solve(self, right_side: Floats) -> Floats:
        self._right_side.array[:] = right_side[self._own_rows]
        self._team.meet()
        try:
            self._ksp.solve(self._right_side, self._solution)
        except PETSc.Error as error:
            if error.ierr in _BAD_REQUESTS:
                raise _bad_options(error) from error
            raise ConvergenceError(f"PETSc failed; check PETSC_OPTIONS. {error}") from error
        reason = self._ksp.getConvergedReason()
        if reason < 0 and reason != PETSc.KSP.ConvergedReason.DIVERGED_PCSETUP_FAILED:
            raise ConvergenceError(f"PETSc's linear solve did not converge (reason {reason})")
        solution = np.zeros(len(right_side))
        solution[self._own_rows] = self._solution.array_r
        solution = self._team.sum(solution)
        if reason < 0 or not np.isfinite(solution).all():
            raise not_definite()
        return solution

"""The prior's reproducing kernel, and Fenchel's dual of j."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.fit.plan import ends_of
from mpimap.fit.problem import whole_loads
from mpimap.grids.prior import Prior
from mpimap.grids.reproducing import axis_kernel
from mpimap.grids.sparse_basis import SparseBasis, Synthesis
from mpimap.io.memory import ArraySource
from mpimap.settings import Settings
from mpimap.studies.box import moments, plan_on_box
from mpimap.studies.cubature import Pdf


def _rows(given: Any, name: str) -> Floats:
    rows = np.asarray(given, float)
    if rows.ndim not in (1, 2):
        raise InputError(f"{name} must have the shape (rows, columns), not {rows.shape}")
    return rows[:, None] if rows.ndim == 1 else rows


def reproducing_kernel(
    X: Any, Y: Any, *, beta: float = 1.0, boundary: str = "free", periodic: Collection[int] = ()
) -> Floats:
    """The matrix k(X[i], Y[j]) for rows of the unit cube, and α/n = 1. It scales as n/α."""
    Settings(beta=beta, boundary=boundary)  # refuses bad values
    first, second = _rows(X, "X"), _rows(Y, "Y")
    if first.shape[1] != second.shape[1]:
        raise InputError(f"X has {first.shape[1]} columns, and Y {second.shape[1]}")
    if not all(((rows >= 0) & (rows <= 1)).all() for rows in (first, second)):
        raise InputError("the kernel's rows must lie in the unit cube")
    matrix = np.ones((len(first), len(second)))
    for axis, (x, y) in enumerate(zip(first.T, second.T, strict=True)):
        matrix *= axis_kernel(x[:, None], y, beta, "periodic" if axis in periodic else boundary)
    return matrix


def dual_objective(
    pdf: Pdf,
    X: Any,
    bounds: Any,
    level: int,
    *,
    alpha: float,
    beta: float,
    method: str = "sparse",
    boundary: str = "free",
    periodic: Collection[int] = (),
    memory: float = Settings.memory,
) -> float:
    """D(z) = −½ ‖u_z‖² − ∫ z log z dμ, where z is `pdf`, normalised within the bounds.

    Whatever z is, this is a lower bound of j for the rows X, on the `full` or the `sparse` grid.
    """
    settings = Settings(
        method=method, level=level, alpha=alpha, beta=beta, boundary=boundary, memory=memory
    )
    if method not in ("full", "sparse"):
        raise InputError(f"method must be full or sparse, not {method!r}")
    plan, rows = plan_on_box(pdf, bounds, periodic, settings), _rows(X, "X")
    if rows.shape[1] != len(plan.domain.names):
        raise InputError(f"X has {rows.shape[1]} columns, and the bounds {len(plan.domain.names)}")
    loads, tally = whole_loads(ArraySource(rows, None, plan.domain.names), plan, settings, Pool())
    z, _ = moments(pdf, plan, memory)
    prior = Prior.of(alpha, beta, tally.rows, ends_of(plan.domain, settings))
    # The basis is orthonormal under the prior, so the grid's kernel is 1 / strength in it.
    residual = Synthesis(SparseBasis(plan.levels, prior), plan.grids).tested(loads - z.loads)
    return float(-(residual @ residual) / (2 * prior.strength) - z.divergence)

"""The prior's reproducing kernel on one axis, for α/n = 1: in closed form, and on a grid."""

from collections.abc import Callable

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.levels import Level, active_axes
from mpimap.grids.prior import Prior, axis_matrix


def axis_kernel(x: Floats, y: Floats, beta: float, end: str) -> Floats:
    """Green's function of β² − d²/dx², in decaying exponentials so that no β overflows it."""
    low, high = np.minimum(x, y), np.maximum(x, y)
    direct = np.exp(-beta * (high - low)) / (2 * beta)
    if end == "periodic":
        return (direct + np.exp(-beta * (1 - high + low)) / (2 * beta)) / -np.expm1(-beta)
    left, right = (np.expm1(-2 * beta * gap) + 2 * (end == "free") for gap in (low, 1 - high))
    return direct * left * right / -np.expm1(-2 * beta)


def axis_inverse(prior: Prior, level: int, end: str) -> Callable[[Floats], Floats]:
    """(M + K/β^2q)⁻¹ under the boundary condition: from columns of loads to coefficients."""
    from scipy.sparse.linalg import splu  # slow to import

    spread = prior.basis.extension(level, end)
    matrix = axis_matrix(prior.basis, level, prior.beta, prior.order)
    factors = splu((spread.T @ matrix @ spread).tocsc())
    return lambda loads: spread @ factors.solve(spread.T @ loads)


def squared_dual_norm(prior: Prior, level: Level, load: Floats) -> float:
    """loadᵀ R⁻¹ load. For the load of e it is ∫∫ k e e with the grid's kernel, which rises to the
    true value."""
    smoothed = load
    for axis, size in zip(active_axes(level), prior.basis.shape(level), strict=True):
        smoothed = axis_inverse(prior, level[axis], prior.ends[axis])(smoothed.reshape(size, -1)).T
    return float(load @ smoothed.ravel()) / prior.strength

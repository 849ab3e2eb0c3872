"""The prior's reproducing kernel on one axis, for α/n = 1: in closed form, and on a grid."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats
from mpimap.grids.levels import Level, active_axes, node_shape
from mpimap.grids.prior import Ends, axis_size, axis_stencil, axis_unknowns


def axis_kernel(x: Floats, y: Floats, beta: float, end: str) -> Floats:
    """Green's function of β² − d²/dx², in decaying exponentials so that no β overflows it."""
    low, high = np.minimum(x, y), np.maximum(x, y)
    direct = np.exp(-beta * (high - low)) / (2 * beta)
    if end == "periodic":
        return (direct + np.exp(-beta * (1 - high + low)) / (2 * beta)) / -np.expm1(-beta)
    left, right = (np.expm1(-2 * beta * gap) + 2 * (end == "free") for gap in (low, 1 - high))
    return direct * left * right / -np.expm1(-2 * beta)


def axis_inverse(level: int, beta: float, end: str) -> Callable[[Floats], Floats]:
    """(K + β² M)⁻¹ under the boundary condition: from columns of loads to nodal values."""
    from scipy.sparse.linalg import splu  # slow to import

    stencil = beta**2 * axis_stencil(level, beta)
    matrix = sparse.diags_array([stencil[1::2], stencil[::2], stencil[1::2]], offsets=[-1, 0, 1])
    unknowns = axis_unknowns(level, end)
    nodes = np.flatnonzero(unknowns >= 0)
    shape = (len(unknowns), axis_size(level, end))
    spread = sparse.csr_array((np.ones(len(nodes)), (nodes, unknowns[nodes])), shape)
    factors = splu((spread.T @ matrix @ spread).tocsc())
    return lambda loads: spread @ factors.solve(spread.T @ loads)


def squared_dual_norm(level: Level, load: Floats, beta: float, ends: Ends) -> float:
    """∫∫ k e e with the grid's kernel, from the load of e. It rises to the true value."""
    smoothed = load
    for axis, nodes in zip(active_axes(level), node_shape(level), strict=True):
        smoothed = axis_inverse(level[axis], beta, ends[axis])(smoothed.reshape(nodes, -1)).T
    return float(load @ smoothed.ravel())

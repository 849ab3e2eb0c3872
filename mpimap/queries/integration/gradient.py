"""The gradient of a model's log density, from the formulas of its base and its splines."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.basis import Basis, Pieces
from mpimap.grids.levels import active_axes
from mpimap.model.model import Model
from mpimap.queries.integration.thin import at_points
from mpimap.queries.view import View

_BLOCK_ENTRIES = 2**17
_STEP = 1e-6  # in the unit interval


@cache
def _derivatives(basis: Basis) -> Pieces:
    pieces = basis.functions
    table = np.array([np.polyder(row) for row in pieces.coefficients])
    return Pieces(table, pieces.places, pieces.stride)


def _exponent_gradient(model: Model, unit: Floats) -> Floats:
    basis, result = model.grids.basis, np.zeros(unit.shape)
    for level, values in model.grids.parts(model.values):
        axes = active_axes(level)
        matrices = [basis.functions.at(level[axis], unit[axis]) for axis in axes]
        for k, axis in enumerate(axes):
            slopes = _derivatives(basis).at(level[axis], unit[axis])
            terms = at_points([*matrices[:k], slopes, *matrices[k + 1 :]])
            result[axis] += 2 ** level[axis] * (terms.entries * values[terms.places]).sum(1)
    return result


def joint_gradient(model: Model, points: Floats) -> Floats:
    """(dimension, count), at points within the bounds."""
    result = np.empty(points.shape)
    corners = (model.grids.basis.degree + 1) ** np.count_nonzero(model.grids.table, axis=1).max()
    step = int(np.clip(_BLOCK_ENTRIES // corners, 1, 1024))
    for start in range(0, points.shape[1], step):
        block = np.ascontiguousarray(points[:, start : start + step])
        unit, slopes = np.empty((2, *block.shape))
        for k, column in enumerate(model.base.columns):
            unit[k], slopes[k] = column.to_unit(block[k])
        own = _exponent_gradient(model, unit.clip(0, 1)) * np.exp(slopes)
        result[:, start : start + step] = own + model.base.gradient(block)
    return result


def marginal_gradient(view: View, integral: Callable[[Floats], Floats], points: Floats) -> Floats:
    """The base's part by its formula. The rest is a tabulated function on the unit cube, with no
    noise and no sharp feature, so a short central difference gives its slope to rounding error."""
    base, known = view.model.base.select([*view.given, *view.kept]), view.known(points)
    blocks = np.split(known, range(1024, known.shape[1], 1024), axis=1)
    result = np.hstack([base.gradient(block.copy()) for block in blocks])[len(view.given) :]
    for k, column in enumerate(view.columns):
        unit, log_slopes = column.to_unit(points[k])
        low, high = (np.clip(unit + step, 1e-12, 1 - 1e-12) for step in (-_STEP, _STEP))
        rests = []
        for end in (low, high):
            moved = points.copy()
            moved[k] = column.from_unit(end)
            rests.append(integral(moved) - base.logpdf(view.known(moved)))
        result[k] += (rests[1] - rests[0]) / (high - low) * np.exp(log_slopes)
    return result

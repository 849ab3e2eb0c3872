"""A model of cubic splines over a product base that is exactly a normal chain."""

from functools import cache

import numpy as np
from models import closed_column

import mpimap
from mpimap.grids.basis import CUBICS
from mpimap.grids.levels import on_axes
from mpimap.grids.scattered import Grids
from mpimap.measures.product import Product
from mpimap.model.model import Model

REACH, LEVEL = 8.0, 4
PRECISION = 2 * np.eye(6)
for a, b, link in [(0, 1, -0.9), (1, 2, 0.7), (0, 2, 0.3), (2, 3, -0.8), (2, 4, 0.6), (4, 5, 0.9)]:
    PRECISION[a, b] = PRECISION[b, a] = link
COVARIANCE = np.linalg.inv(PRECISION)


@cache
def chain():
    """Cubic B-splines hold x and x² exactly: their coefficients are t and t² − h²/3."""
    step = 2 * REACH / 2**LEVEL
    t = CUBICS.centres(LEVEL) * step - REACH
    parts = {
        on_axes(6, [k], [LEVEL]): -PRECISION[k, k] * (t**2 - step**2 / 3) / 2 for k in range(6)
    }
    for a, b in np.argwhere(np.triu(PRECISION, 1)):
        parts[on_axes(6, [a, b], [LEVEL] * 2)] = -PRECISION[a, b] * np.outer(t, t).ravel()
    base = Product(tuple(closed_column(f"x{k}", -REACH, REACH) for k in range(6)))
    log_mass = np.linalg.slogdet(2 * np.pi * COVARIANCE)[1] / 2 - 6 * np.log(2 * REACH)
    model = Model(
        base, None, Grids(list(parts), CUBICS), np.hstack(list(parts.values())), log_mass, 0
    )
    return mpimap.Density(model, {})

"""Gauss–Legendre points on the cells of one axis."""

from functools import cache

import numpy as np

from mpimap.arrays import Floats


@cache
def unit_gauss(order: int) -> tuple[Floats, Floats]:
    """Points and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def gauss_points(edges: Floats, order: int) -> tuple[Floats, Floats]:
    """`order` points in each cell between the edges, and their weights."""
    nodes, weights = unit_gauss(order)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()

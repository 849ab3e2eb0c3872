"""B-splines from SciPy, and a dense solver over them: twins for the tests of either degree."""

from functools import reduce

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import null_space
from scipy.special import roots_legendre, softmax


def axis_table(degree, level, x, derivative=0):
    if level == 0:
        return np.full((len(x), 1), float(derivative == 0))
    knots = np.arange(-degree, 2**level + degree + 1) / 2**level
    return BSpline(knots, np.eye(2**level + degree), degree)(x, derivative)


def table(degree, level, rows):
    parts = [axis_table(degree, entry, x) for entry, x in zip(level, rows.T, strict=True)]
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(rows), -1), parts)


def gauss(levels, order):
    nodes, weights = roots_legendre(order)
    axes = [((np.c_[: 2**entry] + (nodes + 1) / 2) / 2**entry).ravel() for entry in levels]
    rows = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(levels))
    return rows, reduce(
        np.kron, [np.tile(weights, 2**entry) / 2 ** (entry + 1) for entry in levels]
    )


def axis_prior(degree, level, beta, order):
    """M + K/β^2q."""
    x, weights = gauss([level], 4)
    plain, steep = (axis_table(degree, level, x[:, 0], k) for k in (0, order))
    return plain.T * weights @ plain + steep.T * weights @ steep / beta ** (2 * order)


def axis_space(degree, level, end):
    """Columns of coefficients that meet a boundary condition, stated by values and derivatives."""
    ends = [axis_table(degree, level, np.array([0.0, 1.0]), k) for k in range(degree)]
    if end == "free":
        return np.eye(2**level + degree)
    if end == "zero":
        return null_space(np.vstack(ends[::2]))
    return null_space(np.array([first - last for first, last in ends]))


def minimise(at_rows, at_points, weights, prior):
    """Coefficients and j, by Newton's method with dense matrices."""
    load, c = at_rows.mean(0), np.zeros(len(prior))

    def j(c):
        return c @ prior @ c / 2 + np.log(weights @ np.exp(at_points @ c)) - load @ c

    for _ in range(60):
        masses = softmax(at_points @ c + np.log(weights))
        means = masses @ at_points
        hessian = prior + at_points.T * masses @ at_points - np.outer(means, means)
        step = np.linalg.solve(hessian, load - means - prior @ c)
        while j(c + step) > j(c) + 1e-13:
            step /= 2
        c = c + step
        if np.abs(step).max() < 1e-8:
            break
    return c, j(c)

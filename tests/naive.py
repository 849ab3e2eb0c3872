"""A dense solver that follows the formulas word for word, and shares no code with mpimap."""

from functools import reduce
from itertools import product
from math import comb

import numpy as np
from scipy.linalg import orth
from scipy.special import logsumexp

import mpimap


def hats(level, x):
    """A row per point, and a column per node."""
    if level == 0:
        return np.ones((len(x), 1))
    return np.maximum(1 - np.abs(x[:, None] * 2**level - np.arange(2**level + 1)), 0)


def tensor_hats(levels, rows):
    tables = [hats(level, x) for level, x in zip(levels, rows.T, strict=True)]
    return reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(rows), -1), tables)


def gauss(levels, order):
    """Rows and weights of a composite rule on the unit cube."""
    nodes, parts = np.polynomial.legendre.leggauss(order)
    points = [(np.arange(2**k)[:, None] + (nodes + 1) / 2).ravel() / 2**k for k in levels]
    weights = [np.tile(parts, 2**k) / 2 ** (k + 1) for k in levels]
    return np.array(list(product(*points))), reduce(np.kron, weights)


def axis_prior(level, beta):
    """K + β² M."""
    x, w = gauss([level], 2)
    values = hats(level, x[:, 0])
    slopes = (hats(level, x[:, 0] + 2.0 ** -(level + 3)) - values) * 2 ** (level + 3)
    return slopes.T * w @ slopes + beta**2 * (values.T * w @ values)


def allowed(level, end):
    """Columns of nodal values that span the functions that meet the boundary condition."""
    every = np.eye(2**level + 1)
    joined = np.c_[every[:, 0] + every[:, -1], every[:, 1:-1]]
    return {"free": every, "zero": every[:, 1:-1], "periodic": joined}[end]


def scheme(dimension, level):
    """The published combination coefficients."""
    grids = product(range(1, level + 1), repeat=dimension)
    depths = {grid: level + dimension - 1 - sum(grid) for grid in grids}
    return {g: (-1) ** q * comb(dimension - 1, q) for g, q in depths.items() if 0 <= q < dimension}


class Problem:
    """j for functions given by their values at the nodes of one full grid."""

    def __init__(self, rows, level, alpha, beta, ends, order=10):
        self.level, self.ends, self.grid = level, ends, (level,) * len(ends)
        self.prior = alpha / len(rows) * reduce(np.kron, [axis_prior(level, beta)] * len(ends))
        self.load = tensor_hats(self.grid, rows).mean(0)
        self.points, self.weights = gauss(self.grid, order)
        self.table = tensor_hats(self.grid, self.points)

    def log_normaliser(self, u):
        return logsumexp(self.table @ u, b=self.weights)

    def j(self, u):
        return u @ self.prior @ u / 2 + self.log_normaliser(u) - self.load @ u

    def logpdf(self, u, rows):
        return tensor_hats(self.grid, rows) @ u - self.log_normaliser(u)

    def space(self, grid):
        nodes = np.linspace(0, 1, 2**self.level + 1)
        axes = [hats(k, nodes) @ allowed(k, end) for k, end in zip(grid, self.ends, strict=True)]
        return reduce(np.kron, axes)

    def sparse_space(self):
        return orth(np.hstack([self.space(grid) for grid in scheme(len(self.ends), self.level)]))

    def minimise(self, basis):
        u, table = np.zeros(len(self.load)), self.table @ basis
        for _ in range(200):
            masses = self.weights * np.exp(self.table @ u - self.log_normaliser(u))
            centred = table - masses @ table
            gradient = basis.T @ (self.prior @ u - self.load) + masses @ table
            hessian = basis.T @ self.prior @ basis + centred.T * masses @ centred
            step = -np.linalg.lstsq(hessian, gradient, rcond=1e-15)[0]
            if -gradient @ step < 1e-13:
                return u + basis @ step
            while self.j(u + basis @ step) > self.j(u) + 1e-12:
                step /= 2
            u = u + basis @ step
        raise AssertionError("the naive solver did not converge")

    def components(self):
        return {g: self.minimise(self.space(g)) for g in scheme(len(self.ends), self.level)}

    def solve(self, method):
        if method == "full":
            return self.minimise(self.space(self.grid))
        if method == "sparse":
            return self.minimise(self.sparse_space())
        parts = self.components()
        if method == "opticom":
            return self.minimise(orth(np.column_stack(list(parts.values()))))
        return sum(c * parts[grid] for grid, c in scheme(len(self.ends), self.level).items())


def boundary_options(ends):
    periodic = [axis for axis, end in enumerate(ends) if end == "periodic"]
    return {"boundary": "zero" if "zero" in ends else "free", "periodic": periodic}


def fit(rows, level, alpha, beta, ends, method, **options):
    """mpimap's answer to the problem with the same arguments."""
    options |= {"base": "uniform", "bounds": [(0, 1)] * len(ends), **boundary_options(ends)}
    estimator = mpimap.MAPDensity(level=level, alpha=alpha, beta=beta, method=method, **options)
    return estimator.fit(rows).density_


def skewed_rows(dimension, count=400):
    """Dependent columns with no symmetry that could hide a transposition."""
    rng = np.random.default_rng(dimension)
    shared = rng.beta(2, 4, (count, 1))
    return 0.6 * shared + 0.4 * rng.beta(np.arange(1, dimension + 1), 2, (count, dimension))

"""Penalised regression on a sum of splines of single columns and of pairs."""

from copy import copy
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, lapack
from scipy.special import logsumexp

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level, active_axes
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import outer

_BLOCK = 2**11
_ROUNDS = 30
_NEGLIGIBLE = 0.2  # a gain in the log of the marginal likelihood
_PENALTIES = (1e-12, 1e-5, 1e3)  # the least, the first and the most, over the rows' own precision
_WILDEST = 50.0  # the log of a ratio; keeps a trial step finite


class Design:
    """The smoothest functions of some grids, at the rows. Each has a prior variance of 1.

    The grids are the groups, and the constant comes last as a group of its own.
    """

    def __init__(self, unit: Floats, levels: list[Level], prior: Prior, most: int) -> None:
        self.unit, self.grids = unit, Grids(levels, prior.basis)
        self._axes = [[axis.values for axis in prior.orthonormal(level)] for level in levels]
        self._chosen = []
        for axes in self._axes:
            variances = outer([(values**2).mean(0) for values in axes])
            shape = [values.shape[1] for values in axes]
            smoothest = np.argsort(-variances, kind="stable")[:most]
            self._chosen.append(np.unravel_index(smoothest, shape))
        sizes = [len(chosen[0]) for chosen in self._chosen]
        self.groups = np.arange(len(levels) + 1).repeat([*sizes, 1])

    @cached_property
    def _splines(self) -> list[Floats]:
        """For each grid, the spline coefficients of its functions."""
        return [
            reduce(
                lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]),
                (values[:, own] for values, own in zip(axes, chosen, strict=True)),
            )
            for axes, chosen in zip(self._axes, self._chosen, strict=True)
        ]

    def at(self, unit: Floats) -> "Design":
        """The same functions at other rows."""
        other = copy(self)
        other.unit = unit
        return other

    def values(self, coefficients: Floats) -> Floats:
        """On the grids."""
        parts = [own @ coefficients[self.groups == k] for k, own in enumerate(self._splines)]
        return np.concatenate([parts[0] + coefficients[-1], *parts[1:]])

    def at_rows(self, coefficients: Floats) -> Floats:
        return self.grids.evaluate(self.values(coefficients), self.unit)

    def tested(self, weights: Floats) -> Floats:
        """The transpose of `at_rows`."""
        loads = self.grids.split(self.grids.bin(self.unit, weights))
        return np.r_[*map(np.matmul, loads, self._splines), weights.sum()]

    def _table(self, unit: Floats) -> Floats:
        tables = []
        for level, axes, chosen in zip(self.grids.levels, self._axes, self._chosen, strict=True):
            factors = (
                (self.grids.basis.functions.at(level[k], unit[k]).sparse() @ values).T[own]
                for k, values, own in zip(active_axes(level), axes, chosen, strict=True)
            )
            tables.append(reduce(np.multiply, factors))
        return np.vstack([*tables, np.ones(unit.shape[1])])

    def gram(self, weights: Floats, pool: Pool) -> Floats:
        """Σ weight · φ_i φ_j over the rows. Collective."""
        gram, starts = np.zeros((len(self.groups),) * 2), range(0, len(weights), _BLOCK)
        for start in starts[pool.share(len(starts))]:
            pool.pulse()
            own = slice(start, start + _BLOCK)
            table = self._table(self.unit[:, own]) * np.sqrt(weights[own])
            gram += table @ table.T
        return pool.sum(gram)


def _penalties(gram: Floats, load: Floats, groups: Ints, start: Floats | None = None) -> Floats:
    """Each group's prior precision, by greatest marginal likelihood: MacKay's iteration.

    The rows' weights in `gram` and `load` are their precisions.
    """
    scales = np.bincount(groups, gram.diagonal()) + 1e-300
    least, most = _PENALTIES[0] * scales, _PENALTIES[-1] * scales
    penalties = (_PENALTIES[1] * scales if start is None else start).clip(least, most)
    before = np.inf
    for _ in range(_ROUNDS):
        root = lapack.dpotrf(gram + np.diag(penalties[groups]), lower=1)[0]
        inverse = lapack.dtrtri(root, lower=1, overwrite_c=1)[0]
        half = inverse @ load
        cost = -np.log(inverse.diagonal() * np.sqrt(penalties[groups])).sum() - half @ half / 2
        if before - cost < _NEGLIGIBLE * (1 + len(groups) / 100):
            break
        free = np.bincount(groups, 1 - penalties[groups] * np.einsum("ij,ij->j", inverse, inverse))
        squares = np.bincount(groups, (half @ inverse) ** 2) + 1e-300
        penalties, before = (free / squares).clip(least, most), cost
    return penalties


def least_squares(
    design: Design, gram: Floats, targets: Floats, weights: Floats, least_noise: float
) -> Floats:
    """The coefficients. A row's variance is a noise over its weight, and `gram` has those weights.

    The noise is that of the residuals, so the two are found in turn.
    """
    centre = np.average(targets, weights=weights)
    load, residuals = design.tested(weights * (targets - centre)), targets - centre
    noise, penalties = np.inf, None
    while (less := max(np.average(residuals**2, weights=weights), least_noise)) < 0.8 * noise:
        noise = less
        penalties = _penalties(gram / noise, load / noise, design.groups, penalties)
        coefficients = cho_solve(cho_factor(gram + np.diag(noise * penalties[design.groups])), load)
        coefficients[-1] += centre
        residuals = targets - design.at_rows(coefficients)
    return coefficients


def power_mean(
    design: Design, logs: Floats, power: float, precisions: Floats, known: list[Floats], pool: Pool
) -> Floats:
    """Coefficients for the log of e^logs' local power mean: a gamma regression. Collective.

    It may hold any multiple of each `known` function, for the price of one coefficient.
    """
    from scipy.optimize import minimize

    shift = (logsumexp(power * logs, b=precisions) - np.log(precisions.sum())) / power
    size, extra = len(design.groups), np.array(known)
    groups = np.r_[design.groups, design.groups[-1] + 1 + np.arange(len(known))]

    def extended(loads: Floats) -> Floats:
        return np.concatenate([loads, extra @ loads])

    def plain(coefficients: Floats) -> Floats:
        return coefficients[:size] + coefficients[size:] @ extra

    gram = extended(extended(design.gram(precisions, pool)).T)
    load = extended(design.tested(precisions * np.expm1(power * (logs - shift)) / power))
    penalties = _penalties(gram, load, groups)[groups]
    # In these coordinates the expected Hessian is the identity.
    whitening = lapack.dtrtri(cholesky(gram + np.diag(penalties)))[0]

    def cost(whitened: Floats) -> tuple[float, Floats]:
        pool.pulse()
        coefficients = whitening @ whitened
        errors = np.minimum(power * (logs - shift - design.at_rows(plain(coefficients))), _WILDEST)
        excess = np.expm1(errors)
        value = precisions @ (excess - errors) / power**2 + penalties @ coefficients**2 / 2
        slope = penalties * coefficients - extended(design.tested(precisions * excess / power))
        return value, slope @ whitening

    options = {"gtol": 0.01, "ftol": 0, "maxiter": 200}  # in standard errors
    found = minimize(cost, np.zeros(len(load)), jac=True, method="L-BFGS-B", options=options)
    coefficients = plain(whitening @ found.x)
    coefficients[-1] += shift
    return coefficients

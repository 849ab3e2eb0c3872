"""Penalised regression on a sum of splines of single columns and of pairs."""

from functools import cached_property, reduce

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool
from mpimap.grids.levels import Level, active_axes
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.grids.tensor import outer

_BLOCK = 2**11
_ROUNDS = 30
_CONDITION = 1e-12  # the weakest penalty, beside the rows' own precision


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
            self._chosen.append(
                np.unravel_index(np.argsort(-variances, kind="stable")[:most], shape)
            )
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


def penalties(gram: Floats, load: Floats, groups: Ints, start: Floats | None = None) -> Floats:
    """Each coefficient's prior precision: for each group, that of greatest marginal likelihood.

    The rows' weights in `gram` and `load` are their precisions. This is MacKay's iteration.
    """
    scales = np.bincount(groups, gram.diagonal()) + 1e-300
    least, most = _CONDITION * scales, 1e3 * scales
    own = 1e-5 * scales if start is None else start[np.unique(groups, return_index=True)[1]]
    own, before = own.clip(least, most), np.inf
    for _ in range(_ROUNDS):
        root = lapack.dpotrf(gram + np.diag(own[groups]), lower=1)[0]
        inverse = lapack.dtrtri(root, lower=1, overwrite_c=1)[0]
        half = inverse @ load
        cost = -np.log(inverse.diagonal()).sum()
        cost -= (half @ half + np.log(own[groups]).sum()) / 2
        if before - cost < 0.3:
            break
        free = np.bincount(groups, 1 - own[groups] * (inverse**2).sum(0))
        squares = np.bincount(groups, (half @ inverse) ** 2) + 1e-300
        own, before = (free / squares).clip(least, most), cost
    return own[groups]


def ridge(gram: Floats, load: Floats, penalty: Floats) -> Floats:
    return cho_solve(cho_factor(gram + np.diag(penalty)), load)

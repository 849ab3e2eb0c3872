"""A mixture of Student distributions on a product of lines and circles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.measures.student import kernels, quadrics
from mpimap.trees import ANY, Tree, array, require


def to_local(tangents: Floats, poles: Floats) -> Floats:
    """tan(angle / 2) as a component sees it, whose pole is given in the same way."""
    with np.errstate(divide="ignore"):
        return 2 * ((tangents - poles) / (1 + tangents * poles)).clip(-1e16, 1e16)


def from_local(local: Floats, poles: Floats) -> Floats:
    return (local + 2 * poles) / (2 - poles * local)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Points are columns, with tan(angle / 2) on the circular axes. Densities are per radian."""

    weights: Floats  # (components,); they need not sum to 1
    dofs: Floats  # (components,)
    means: Floats  # (components, dimension)
    scales: Floats  # (components, dimension, dimension)
    poles: Floats  # (components, dimension); tan(angle / 2) of the projection's origin
    circular: Floats  # (dimension,) booleans

    @cached_property
    def _factors(self) -> tuple[Floats, Floats, Floats]:
        return kernels.factorise(self.scales, np.log(self.weights), self.dofs)

    def packed(self, dtype: Any) -> tuple[Floats, ...]:
        powers = (self.dofs + len(self.circular)) / 2
        shapes = (np.asarray(part, dtype) for part in (*self._factors[1:], powers))
        return np.asarray(self.poles, float), np.asarray(self.means, float), *shapes

    @cached_property
    def _quadrics(self) -> tuple[tuple[Floats, ...], "Mixture | None"]:
        """The components that take the fast way, packed for it, and the rest."""
        usable, packed = quadrics.pack(*self.packed(float)[1:])
        return packed, None if usable.all() else self.keep(~usable)

    def logpdf(self, points: Floats) -> Floats:
        if self.circular.any():
            return self._careful_logpdf(points)
        packed, rest = self._quadrics
        total = quadrics.density(points, *packed)
        if rest:
            total += np.exp(rest._careful_logpdf(points).clip(-500, 700))
        logs = np.log(np.fmax(total, quadrics.SMALLEST_DENSITY))
        if len(far := np.flatnonzero(~(total > quadrics.SMALLEST_DENSITY))):
            logs[far] = self._careful_logpdf(points.take(far, 1))
        return logs

    def _careful_logpdf(self, points: Floats, dtype: Any = float) -> Floats:
        return kernels.log_density(points, self.circular, self.packed(dtype), np.empty((0, 0)))

    def rough_logpdf(self, points: Floats) -> Floats:
        """In single precision, which is enough for a fit's choices."""
        return self._careful_logpdf(points, np.float32)

    def log_terms(self, points: Floats) -> Floats:
        """The log of each weighted component at each point: (components, count)."""
        shares = np.empty((len(self.weights), points.shape[1]))
        total = kernels.log_density(points, self.circular, self.packed(float), shares)
        return np.log(shares) + total

    def select(self, axes: Sequence[int]) -> "Mixture":
        """The marginal on these axes, in this order."""
        return replace(
            self,
            means=self.means.take(axes, 1),
            scales=self.scales.take(axes, 1).take(axes, 2),
            poles=self.poles.take(axes, 1),
            circular=self.circular.take(axes),
        )

    def keep(self, components: Ints) -> "Mixture":
        parts = (self.weights, self.dofs, self.means, self.scales, self.poles)
        weights, dofs, means, scales, poles = (part[components] for part in parts)
        return Mixture(weights, dofs, means, scales, poles, self.circular)

    def localised(self, points: Floats, poles: Floats) -> Floats:
        """Points as a component with these poles sees them. Both have an axis to a row."""
        local = np.array(points)
        for axis in np.flatnonzero(self.circular):
            local[axis] = to_local(points[axis], poles[axis])
        return local

    def recentred(self) -> "Mixture":
        """Nearly the same mixture, with each component's poles moved to its mean."""
        if not self.circular.any():
            return self
        halves = self.means / 2 * self.circular
        shrink = 1 / (1 + halves**2)
        return replace(
            self,
            means=self.means * ~self.circular,
            scales=self.scales * shrink[:, :, None] * shrink[:, None, :],
            poles=np.tan(np.arctan(self.poles) + np.arctan(halves)).clip(-1e6, 1e6),
        )

    @cached_property
    def tails(self) -> tuple[tuple[float, ...], Ints]:
        """The distinct degrees of freedom, and which of them each component has."""
        dofs, kinds = np.unique(self.dofs, return_inverse=True)
        return tuple(dofs.tolist()), kinds

    @property
    def roots(self) -> Floats:
        """The Cholesky roots of the scale matrices."""
        return self._factors[0]

    @cached_property
    def roots_by_axis(self) -> Floats:
        return self.roots.transpose(1, 2, 0).copy()

    def tree(self) -> Tree:
        shapes = {"means": self.means, "scales": self.scales, "poles": self.poles}
        return {"weights": self.weights, "dofs": self.dofs, **shapes, "circular": self.circular}

    @classmethod
    def of_tree(cls, tree: Tree, periodic: list[bool]) -> "Mixture":
        weights = array(tree, "weights", ANY)
        count, d = len(weights), len(periodic)
        dofs, scales = array(tree, "dofs", count), array(tree, "scales", count, d, d)
        means, poles = (array(tree, name, count, d) for name in ("means", "poles"))
        circular = array(tree, "circular", d, dtype=bool)
        require(circular.tolist() == periodic, "a mixture and the columns differ on periods")
        variances = np.diagonal(scales, axis1=1, axis2=2)
        positive = (np.c_[weights, dofs, variances] > 0).all()
        require(count and positive, "a mixture's weights, dofs and variances must be positive")
        widths = np.sqrt(variances)
        least = np.linalg.eigvalsh(scales / widths[:, :, None] / widths[:, None]).min()
        require(least > -1e-4, "a mixture's scale matrix is indefinite")
        return cls(weights, dofs, means, scales, poles, circular)


def blend(mixtures: Sequence[Mixture], shares: Sequence[float]) -> Mixture:
    """Σ share · mixture."""
    return Mixture(
        np.concatenate([m.weights * share for m, share in zip(mixtures, shares, strict=True)]),
        np.concatenate([m.dofs for m in mixtures]),
        np.concatenate([m.means for m in mixtures]),
        np.concatenate([m.scales for m in mixtures]),
        np.concatenate([m.poles for m in mixtures]),
        mixtures[0].circular,
    )

"""A Student mixture in coordinates that warp each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.measures.columns import apply_warps
from mpimap.measures.student.conditionals import Conditionals
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.student.normal import normal_quantiles
from mpimap.measures.warp import Warp
from mpimap.trees import Tree, listed, numbered, require


def chart_points(warps: Sequence[Warp], circular: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Points as a mixture takes them, and the log Jacobian. A circular axis's warp gives angles."""
    images, log_jacobian = apply_warps(warps, points)
    images[circular] = np.tan(images[circular] / 2)
    return images, log_jacobian


def fitting_points(
    warps: Sequence[Warp], circular: Floats, points: Floats
) -> tuple[Floats, Floats]:
    """`chart_points`, kept to where single precision holds their squares."""
    images, log_jacobian = chart_points(warps, circular, points)
    return images.clip(-1e12, 1e12, out=images), np.broadcast_to(log_jacobian, images.shape[1])


@dataclass(frozen=True, eq=False)
class Chart:
    """A mixture in coordinates that warp each column."""

    warps: tuple[Warp, ...]
    mixture: Mixture
    apart: bool = False  # whether it holds islands; only a fit needs to know

    def logpdf(self, points: Floats) -> Floats:
        images, log_jacobian = chart_points(self.warps, self.mixture.circular, points)
        return self.mixture.logpdf(images) + log_jacobian

    def log_terms(self, points: Floats) -> Floats:
        images, log_jacobian = chart_points(self.warps, self.mixture.circular, points)
        return self.mixture.log_terms(images) + log_jacobian

    def select(self, axes: Sequence[int]) -> "Chart":
        return Chart(tuple(self.warps[axis] for axis in axes), self.mixture.select(axes))

    def with_weights(self, weights: Floats) -> "Chart":
        return replace(self, mixture=replace(self.mixture, weights=weights))

    def with_warp(self, axis: int, warp: Warp) -> "Chart":
        return Chart((*self.warps[:axis], warp, *self.warps[axis + 1 :]), self.mixture)

    def image(self, axis: int, values: Floats) -> Floats:
        """One column's values as the mixture takes them."""
        own = slice(axis, axis + 1)
        return chart_points(self.warps[own], self.mixture.circular[own], values[None])[0][0]

    def value(self, axis: int, images: Floats) -> Floats:
        return self.warps[axis].inverse(
            2 * np.arctan(images) if self.mixture.circular[axis] else images
        )

    def given(self, chosen: Ints, leading: Floats) -> Conditionals:
        conditionals = Conditionals(self.mixture, chosen)
        for axis, values in enumerate(leading):
            conditionals.give(self.image(axis, values))
        return conditionals

    def draw(self, chosen: Ints, uniforms: Floats, given: Floats) -> Floats:
        conditionals, draws = self.given(chosen, given), normal_quantiles(uniforms)
        for axis, row in enumerate(draws, len(given)):
            row[:] = self.value(axis, conditionals.from_normals(row))
        return draws

    def tree(self) -> Tree:
        return {"warps": numbered(w.tree() for w in self.warps), "mixture": self.mixture.tree()}

    @classmethod
    def of_tree(cls, tree: Tree, periodic: list[bool]) -> "Chart":
        warps = tuple(map(Warp.of_tree, listed(tree["warps"])))
        require(len(warps) == len(periodic), "a chart needs a warp for each column")
        return cls(warps, Mixture.of_tree(tree["mixture"], periodic))

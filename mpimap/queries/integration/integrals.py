"""The integrals of a view, each by the best means that its model allows, and each made once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.basis import HATS
from mpimap.measures.columns import as_points, inside
from mpimap.measures.measure import UniformOnCube
from mpimap.quadrature.choice import mesh_fits
from mpimap.queries.integration.cells import CellIntegral
from mpimap.queries.integration.gradient import joint_gradient, marginal_gradient
from mpimap.queries.integration.importance import BoxImportance, Importance
from mpimap.queries.integration.marginal import Integral, Pointwise, sampled_integral
from mpimap.queries.integration.peaks import PeakImportance
from mpimap.queries.integration.replicates import Estimate
from mpimap.queries.integration.sampler import Confined, Proposal, Sampler
from mpimap.queries.integration.tensor import Envelope, TensorIntegral, node_total
from mpimap.queries.integration.thin import ThinDraws, ThinIntegral
from mpimap.queries.view import Box, View
from mpimap.settings import Settings

_TENSOR_NODES = (3e5, 5e3, 3e2)  # the most that beat sampling, for 0, 1 and more kept axes
_UNGUIDED_NODES = 2e7
_TRIAL_POINTS = 64
_POOR = 5  # an error this many times the goal suggests that the draws miss u's peaks
MASS_GOAL = 2e-4  # relative


class Integrals:
    def __init__(self, view: View) -> None:
        self.view = view

    @cached_property
    def thin(self) -> bool:
        """Whether elimination serves. A model that has a guide was not made for it."""
        model = self.view.model
        unguided = isinstance(model.base, UniformOnCube) and model.guide is None
        return unguided and mesh_fits(model.grids.levels, Settings.memory)

    def _by_cells(self, axes: list[int]) -> bool:
        if self.view.model.grids.basis != HATS:
            return False
        most = _TENSOR_NODES[min(len(self.view.free) - len(axes), 2)]
        nodes = node_total(self.view, axes)
        if (
            self.view.model.guide is None
            and node_total(self.view, self.view.free) <= _UNGUIDED_NODES
        ):
            return True
        return nodes <= most

    @cached_property
    def importance(self) -> Importance:
        return Importance.best(self.view)

    @cached_property
    def proposal(self) -> Proposal:
        if self.view.within:
            return Confined(self.view, self.proposal_in({}))
        if self._by_cells(self.view.free):
            return Envelope(self.view)
        return ThinDraws(self.view, {}) if self.thin else self.importance

    @cached_property
    def thorough(self) -> Proposal:
        """For many draws, which must not miss a narrow peak. It takes longer to set up."""
        plain = self.proposal
        return PeakImportance.where_needed(plain) if isinstance(plain, Importance) else plain

    def proposal_in(self, box: Box) -> BoxImportance | ThinDraws:
        """Its draws lie in the box, and their first axes are the box's."""
        box = {**box, **self.view.within}
        if self.thin:
            return ThinDraws(self.view.keeping(list(box)), box)
        return BoxImportance(self.view, self.importance.source, box)

    def _exact(self, axes: list[int]) -> type[TensorIntegral | ThinIntegral] | None:
        return TensorIntegral if self._by_cells(axes) else ThinIntegral if self.thin else None

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.thorough)

    def log_mass(self, box: Box, goal: float) -> Estimate:
        """The joint model's integral over a box on the free axes, at the given values."""
        view, nowhere, box = self.view, np.empty((0, 1)), {**box, **self.view.within}
        if exact := self._exact(view.free):
            integral = exact(view.keeping([]), box, nowhere, 1e-6)
            return Estimate(float(integral(nowhere)[0]), integral.error)
        found = BoxImportance(view, self.importance.source, box).log_mass(goal)
        if found.error > _POOR * goal and isinstance(self.thorough, PeakImportance):
            other = self.thorough.log_mass(box, goal)
            return other if other.value > -np.inf and other.error < found.error else found
        return found

    @cached_property
    def log_normaliser(self) -> Estimate:
        if self.view.given or self.view.within:
            return self.log_mass({}, MASS_GOAL / 2)
        return Estimate(0.0, self.view.model.normaliser_error)

    def likely_points(self, count: int, choice: int) -> Floats:
        """Distinct points of the free axes, each picked by its weight among `choice` draws."""
        rng = np.random.default_rng(0)
        points, logs = self.proposal.draw(rng.random((len(self.view.free) + 1, choice * count)))
        count = min(count, int(np.count_nonzero(logs > -np.inf)))
        return points[:, np.argsort(logs + rng.gumbel(size=len(logs)))[-count:]]

    def over_cells(self, axes: Sequence[int]) -> CellIntegral:
        """Where each kept point has cells on these hidden axes."""
        view = self.view
        wide = View(view.model, (*view.kept, *axes, *view.within), view.given)
        latent = Integrals(wide if self.thin else wide.keeping(wide.free))
        return CellIntegral(view, self.importance.source, axes, latent)

    @cached_property
    def _marginal(self) -> tuple[Integral, float]:
        view = self.view
        if not view.hidden:
            return lambda points: view.model.logpdf(view.joined(points).T), 0.0
        if view.within:
            cells = self.over_cells([])
            return lambda points: cells(points, points[:0], points[:0]), cells.goal
        trial = self.likely_points(_TRIAL_POINTS, 32)[: len(view.kept)]
        if exact := self._exact(view.hidden):
            integral = exact(view, {}, trial[:, ::4], 1e-5)
            return integral, integral.error
        return sampled_integral(self.importance, trial)

    @property
    def error(self) -> float:
        return float(np.hypot(self._marginal[1], self.log_normaliser.error))

    def log_integral(self, points: Floats) -> Floats:
        """The joint model's integral over the hidden axes, at kept points within the bounds."""
        return self._marginal[0](points)

    def logpdf(self, rows: Floats) -> Floats:
        """At (count, kept) finite rows."""
        view = self.view
        if view.kept == tuple(range(view.dimension)):
            return view.model.logpdf(rows)
        points = as_points(view.columns, rows)
        within = inside(view.columns, points)
        result = np.full(len(rows), -np.inf)
        if within.any():
            result[within] = self.log_integral(points.compress(within, 1))
        return result - self.log_normaliser.value

    def gradient(self, rows: Floats) -> Floats:
        """Of `logpdf`: (kept, count). It is 0 outside the bounds."""
        view = self.view
        points = as_points(view.columns, rows)
        result, within = np.zeros(points.shape), inside(view.columns, points)
        if not within.any():
            return result
        points = points.compress(within, 1)
        if not view.hidden:
            result[:, within] = joint_gradient(view.model, view.joined(points))[list(view.kept)]
        elif view.within:
            result[:, within] = self.over_cells([]).gradient(points, points[:0], points[:0])
        elif isinstance(integral := self._marginal[0], Pointwise):
            result[:, within] = integral.gradient(points)
        else:
            result[:, within] = marginal_gradient(view, integral, points)
        return result

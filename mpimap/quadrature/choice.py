"""Which rule integrates which grids, against one base measure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mpimap.grids.basis import HATS
from mpimap.grids.levels import Level, active_axes, bounding
from mpimap.grids.scattered import Grids
from mpimap.quadrature.cell_rule import CellRule, cell_rule_fits, cell_work
from mpimap.quadrature.mesh_rule import ORDER, MeshRule, finer_order, mesh_entries
from mpimap.quadrature.rule import Rule, SampledRule

CAUTIONS = (1, 4, 32, 2**10, 2**20, 2**40)  # factors on a prior whose solution fails its check
_BYTES_PER_ENTRY = 100  # of a mesh's tables: the masses, a trial step's, and those of the check
_MOST_ENTRIES = 2**25
_MOST_COMPONENT_WORK = 3e7
_COMPONENT_SLACK = 1e-15
_NODES_WEIGHT = 1e-3  # together, where the cube weighs 1
_BINNED_LEVELS = {1: 9, 2: 7, 3: 5}  # the coarsest mesh onto which points are binned, by axes


class Quadrature(Protocol):
    def on_grid(self, grid: Grids) -> Rule:
        """For a component grid alone."""

    def on_sum(self, grids: Grids, merge: bool) -> Rule:
        """For a sum of grids. If it may `merge` them, it can carry the sum on one finer grid."""


def mesh_fits(levels: list[Level], memory: float, order: int = ORDER) -> bool:
    return mesh_entries(levels, order) <= min(_MOST_ENTRIES, memory * 1e9 / _BYTES_PER_ENTRY)


def exactly_integrable(grids: Grids, memory: float) -> bool:
    """Under one prior and against the uniform measure: hats by cells, and cubics on a mesh."""
    if grids.basis == HATS:
        return cell_rule_fits(bounding(grids.levels), memory)
    return mesh_fits(grids.levels, memory)


def cheap_on_cells(level: Level, memory: float) -> bool:
    """Whether a component grid gets a cell rule, though the sum of the grids is sampled."""
    return cell_work(level) <= _MOST_COMPONENT_WORK and cell_rule_fits(level, memory)


@dataclass(frozen=True)
class OnCells:
    """For hats against the uniform measure, with sampled points for what is too large."""

    strength: float
    memory: float
    sampled: SampledRule | None = None  # None if a cell rule on the bounding grid serves

    def on_grid(self, grid: Grids) -> Rule:
        (level,) = grid.levels
        if self.sampled and not cheap_on_cells(level, self.memory):
            return _with_nodes(self.sampled, [level])
        rule = CellRule.under(self.strength, level)
        # A combination can put its mass where no component has any, so light cells must be exact
        # too. With more axes that costs too much.
        return rule if self.sampled else replace(rule, slack=_COMPONENT_SLACK)

    def on_sum(self, grids: Grids, merge: bool) -> Rule:
        if self.sampled:
            return _with_nodes(self.sampled, grids.levels)
        return CellRule.under(self.strength, bounding(grids.levels))


def _with_nodes(rule: SampledRule, levels: list[Level]) -> SampledRule:
    """The rule with the grids' nodes as further points, of little weight.

    Hats peak at nodes. Under a weak prior a solve would raise needles there, too thin for any
    sampled point to see, which can hold nearly all the mass.
    """
    count = sum(map(HATS.count, levels))
    # A grid that is constant along an axis has no single point at which it peaks.
    if count > len(rule.log_weights) or not all(map(all, levels)):
        return rule
    lines = ([np.linspace(0, 1, 2**entry + 1) for entry in k] for k in levels)
    nodes = [np.reshape(np.meshgrid(*own), (len(own), -1)) for own in lines]
    log_weights = np.full(count, np.log(_NODES_WEIGHT / count))
    return SampledRule(np.hstack([rule.points, *nodes]), np.r_[rule.log_weights, log_weights])


@dataclass(frozen=True)
class OnMesh:
    """For any basis against the uniform measure, if `mesh_fits`."""

    order: int = ORDER

    @property
    def finer(self) -> "OnMesh":
        return OnMesh(finer_order(self.order))

    def on_grid(self, grid: Grids) -> Rule:
        return MeshRule.uniform(grid, self.order)

    def on_sum(self, grids: Grids, merge: bool) -> Rule:
        whole = bounding(grids.levels)
        if merge and any(active_axes(level) == active_axes(whole) for level in grids.levels):
            grids = Grids([whole], grids.basis)
        return MeshRule.uniform(grids, self.order)


def cautious_meshes(levels: list[Level], memory: float) -> Iterator[tuple[OnMesh, float]]:
    """What to try in turn until a solution passes its check: more Gauss points, and then ever
    larger factors on the prior's strength."""
    orders = [ORDER, *(order for order in (6, 9, 14) if mesh_fits(levels, memory, order))]
    yield from ((OnMesh(order), 1.0) for order in orders)
    yield from ((OnMesh(orders[-1]), caution) for caution in CAUTIONS[1:])


@dataclass(frozen=True)
class OnPoints:
    """For any measure, from points that were drawn from it."""

    sampled: SampledRule

    def on_grid(self, grid: Grids) -> Rule:
        return self.sampled

    def on_sum(self, grids: Grids, merge: bool) -> Rule:
        return self.sampled


@dataclass(frozen=True)
class OnBinnedPoints(OnPoints):
    """A grid of few axes sees the points through a mesh with four nodes to a cell, or more.

    Its Newton steps then cost the same however many points there are.
    """

    def on_grid(self, grid: Grids) -> Rule:
        axes, (level,) = active_axes(grid.levels[0]), grid.levels
        mesh = tuple(entry and max(entry + 2, _BINNED_LEVELS[len(axes)]) for entry in level)
        peak = self.sampled.log_weights.max()
        masses = Grids([mesh], HATS).bin(
            self.sampled.points, np.exp(self.sampled.log_weights - peak)
        )
        # One more point's mass is spread evenly. Without it, nothing would hold u down in a cell
        # that has a row and no point.
        masses += masses.sum() / len(self.sampled.log_weights) / len(masses)
        logs = np.log(masses).reshape(HATS.shape(mesh)) + peak
        lines = {axis: np.linspace(0, 1, 2 ** mesh[axis] + 1) for axis in axes}
        return MeshRule(grid, lines, [(tuple(axes), logs)])

"""A density as a chain of steps: each is the law of one column, given some others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.grids.levels import active_axes
from mpimap.measures.columns import inside, to_unit
from mpimap.quadrature.elimination import buckets
from mpimap.queries.distribution import tilts
from mpimap.queries.distribution.laws import Laws
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.view import View

_TRIALS = 2**12
_FAINT = 2e-3  # an effect on the log density that is not worth integrating out
_LONE_CELLS, _FEWEST_CELLS, _MOST_CELLS = 2048, 28, 128
_BLOCK_NODES = 2**14  # keeps a block's tables in the cache


class Step:
    """The last kept axis of a view, given the other kept ones."""

    def __init__(self, view: View, parts: Sequence[tilts.Part], cells: tuple[int, int]) -> None:
        self.view, self._parts, self._cells = view, parts, cells
        self._base = view.model.base.select([*view.given, *view.kept])
        self._read = {axis for part in parts for axis in part.axes}
        self.block = max(_BLOCK_NODES // max(cells), 1)  # lines

    def laws(self, earlier: Floats) -> Laws:
        """Along a line through each point of the earlier axes."""
        view, known = self.view, self.view.known(earlier)
        axes, base, own = [*view.given, *view.kept[:-1]], self._base.lines(known), view.columns[-1]
        places = {
            axis: column.to_unit(values)[0].clip(0, 1)
            for axis, column, values in zip(axes, self._base.columns, known, strict=False)
            if axis in self._read
        }

        def tilt(nodes: Floats, lines: Ints) -> Floats:
            unit = np.empty((view.dimension, nodes.size))
            unit[view.kept[-1]] = along = nodes.ravel()
            if base.column is not own:
                unit[view.kept[-1]] = own.to_unit(base.column.from_unit(along))[0].clip(0, 1)
            for axis, values in places.items():
                unit[axis] = values[lines].repeat(nodes.shape[1])
            logs = sum((part.at(unit) for part in self._parts), np.zeros(nodes.size))
            return logs.reshape(nodes.shape)

        return Laws(base, tilt, known.shape[1], *self._cells)

    @cached_property
    def lone(self) -> Laws:
        """The one law of a step that has no earlier axis."""
        return self.laws(np.empty((0, 1)))


class Steps:
    """The steps of one view, each made once."""

    def __init__(self, integrals: Integrals) -> None:
        self._integrals, self.view = integrals, integrals.view
        self._made: dict[tuple[int, ...], Step] = {}

    @cached_property
    def _eliminates(self) -> bool:
        """A grid of more axes has more neighbours than a table can hold, and each row is dear."""
        widest = np.count_nonzero(self.view.model.grids.table, axis=1).max()
        return self._integrals.thin and bool(widest <= 3)

    @cached_property
    def _likely(self) -> Floats:
        """Points of the joint model."""
        return self.view.joined(self._integrals.likely_points(_TRIALS // 4, 4))

    @cached_property
    def _effects(self) -> dict[int, float]:
        """For each free axis: how much u changes along it, plus the base's mass past its bounds."""
        view, model, effects = self.view, self.view.model, {}
        unit = to_unit(model.base.columns, self._likely)[0]
        exponent = model.exponent(unit)
        base = model.base.select([*view.given, *view.free]).slice(view.fixed()[:, 0])
        draws = base.draw(np.random.default_rng(0).random((len(view.free) + 1, _TRIALS)))[0]
        for axis, values in zip(view.free, draws, strict=True):
            moved = unit.copy()
            moved[axis] = np.roll(unit[axis], 1)
            lost = 1 - inside([model.base.columns[axis]], values[None]).mean()
            effects[axis] = float(np.std(model.exponent(moved) - exponent) + 4 * lost)
        return effects

    def _parts(self, view: View) -> list[tilts.Part]:
        if not view.hidden:
            return tilts.own_grids(view)
        if view.within:
            return [tilts.marginal_ratio(view)]
        if self._eliminates:
            return [*tilts.own_grids(view), *tilts.eliminated(view, self._likely)]
        if len(view.kept) == 1:
            return [tilts.marginal_ratio(view)]
        if max(self._effects[axis] for axis in view.hidden) < _FAINT:
            return tilts.own_grids(view)
        return [*tilts.own_grids(view), tilts.fitted(view, self._integrals.importance)]

    def _cells(self, view: View) -> tuple[int, int]:
        """Of the first table and of the last: enough to follow the tilt. The base needs none."""
        knots = 2 ** view.finest[view.kept[-1]]
        if view.within:  # each node is dear, and its integral is not that precise
            return max(_MOST_CELLS // 2, knots), max(
                _MOST_CELLS * (4 if len(view.kept) == 1 else 1), 2 * knots
            )
        if len(view.kept) == 1:
            return max(_LONE_CELLS // 8, 2 * knots), max(_LONE_CELLS, 2 * knots)
        if not self._eliminates:
            effect = max(self._effects[axis] for axis in (view.kept[-1], *view.hidden))
            if effect < 0.5:
                cells = max(round(_MOST_CELLS * effect), _FEWEST_CELLS)
                return cells // 3, cells
        return max(_MOST_CELLS // 4, knots), max(_MOST_CELLS, 2 * knots)

    def of(self, axis: int, earlier: Sequence[int] = ()) -> Step:
        if (kept := (*earlier, axis)) not in self._made:
            view = self.view.keeping(kept)
            self._made[kept] = Step(view, self._parts(view), self._cells(view))
        return self._made[kept]

    @cached_property
    def order(self) -> list[int]:
        """Of the kept axes, such that as little as possible must be integrated out at each step."""
        view = self.view
        if view.within:
            return list(view.kept)
        if not self._eliminates:
            return sorted(view.kept, key=lambda axis: -max(self._effects[axis], _FAINT))
        scopes = [tuple(active_axes(level)) for level in view.model.grids.levels]
        scopes = [tuple(k for k in scope if k not in view.given) for scope in scopes]
        sizes = {axis: 2 ** max(view.finest[axis], 1) for axis in view.free}
        scopes += [bucket.separator for bucket in buckets(scopes, sizes, view.kept)]
        scopes = [scope for scope in scopes if set(scope) <= set(view.kept)]
        last_first = buckets([*scopes, *((axis,) for axis in view.kept)], sizes)
        return [bucket.scope[k] for bucket in reversed(last_first) for k in bucket.own]

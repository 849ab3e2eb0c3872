"""Importance sampling that also draws where u towers over a thin source.

Plain draws would meet such a peak perhaps once in a million, with the weight of thousands. So the
cells of each grid are probed beforehand, and those that hide mass get draws of their own.
"""

import numpy as np
from scipy.special import logsumexp

from mpimap.arrays import Floats, Ints, choose
from mpimap.backends.sobol import even_points
from mpimap.grids.levels import Level, active_axes, bounding, maximal
from mpimap.queries.integration.importance import Importance
from mpimap.queries.integration.replicates import Estimate, log_average, log_mean_exp
from mpimap.queries.view import Box

_HIGH = np.log(4)  # a weight this far above the mean is too rare
_PROBES = 2**15
_BESIDE = 0.01  # of a cell's mass is suspected in its neighbours
_MOST_DRAWS = 2**17
_BLOCK = 2**11


class _Cells:
    """Draws that are even within the cells of one grid. The source supplies its other axes."""

    def __init__(self, plain: Importance, level: Level) -> None:
        view, axes = plain.view, active_axes(level)
        order = [*axes, *(axis for axis in view.free if axis not in axes)]
        self._view, self._shape = view, np.array([2 ** level[axis] for axis in axes])
        self._own = [view.free.index(axis) for axis in axes]
        self._to_free = [order.index(axis) for axis in view.free]
        self._columns = [view.model.base.columns[axis] for axis in axes]
        self._source = plain.source.select([*view.given, *order])
        self._marginal = plain.source.select([*view.given, *axes])
        self._log_mass = self._marginal.slice(view.fixed()[:, 0]).log_mass
        self.count = int(self._shape.prod())

    def draw(self, cells: Ints, uniforms: Floats) -> Floats:
        """Points of the free axes. The first row of uniforms is the source's."""
        lead, corners = 1 + len(self._own), np.array(np.unravel_index(cells, self._shape))
        unit = (corners + uniforms[1:lead]) / self._shape[:, None]
        points = np.delete(uniforms, 0, 0)
        for column, row, along in zip(self._columns, points, unit, strict=False):
            row[:] = column.from_unit(along)
        if lead == len(uniforms):
            return points[self._to_free]
        for start in range(0, len(cells), _BLOCK):
            own = slice(start, start + _BLOCK)
            known, rest = points[: lead - 1, own], np.r_[uniforms[:1, own], uniforms[lead:, own]]
            drawn = self._source.draw_at_each(self._view.known(known), rest[..., None])
            points[lead - 1 :, own] = drawn[0]
        return points[self._to_free]

    def holding(self, points: Floats) -> Ints:
        pairs = zip(self._columns, points[self._own], strict=True)
        places = np.array([column.to_unit(row)[0] for column, row in pairs]) * self._shape[:, None]
        return np.ravel_multi_index(places.clip(0, 2**30).astype(int), self._shape, "clip")

    def log_ratio(self, points: Floats) -> Floats:
        """The density of the draws in one cell, over the source's."""
        own = points[self._own]
        even = sum(column.to_unit(row)[1] for column, row in zip(self._columns, own, strict=True))
        source = self._marginal.logpdf(self._view.known(own)) - self._log_mass
        return even + np.log(self.count) - source

    def _probed(
        self, plain: Importance, log_mean: float, cells: Ints, probes: int, corners: bool
    ) -> Floats:
        """Each cell's share of the mass that lies at high weights, or some of its neighbours'."""
        cells = cells.repeat(each := min(max(probes // len(cells), 1), 64))
        uniforms = np.random.default_rng(0).random((len(self._view.free) + 1, len(cells)))
        if corners:  # where the narrowest peaks stand
            uniforms[1 : 1 + len(self._own), ::each] = 0.01
        points = self.draw(cells, uniforms)
        logs = plain.log_weights(points) - log_mean
        shares = np.exp(np.minimum(logs - self.log_ratio(points), 0)) * (logs > _HIGH)
        masses = np.bincount(cells, shares / each, self.count).reshape(self._shape)
        for axis in range(masses.ndim):
            beside = np.maximum(np.roll(masses, 1, axis), np.roll(masses, -1, axis))
            masses = np.maximum(masses, _BESIDE * beside)
        return masses.ravel()

    def hidden_masses(self, plain: Importance, log_mean: float, probes: int) -> Floats:
        rough = self._probed(plain, log_mean, np.arange(self.count), probes, corners=True)
        if not rough.any():
            return rough
        return _BESIDE * rough + self._probed(
            plain, log_mean, np.flatnonzero(rough), probes, corners=False
        )


def _levels(plain: Importance) -> list[Level]:
    """The grids on the free axes, each made coarse enough for its share of the probes."""
    given, levels = plain.view.given, plain.view.model.grids.levels
    finest = maximal(tuple(0 if k in given else n for k, n in enumerate(own)) for own in levels)
    # In a plane one grid can hold them all, and its cells need no slow conditional draws.
    table = np.array([bounding(finest)] if len(plain.view.free) == 2 else finest)
    for row in table:
        while 2.0 ** row.sum() > max(_PROBES / len(table), 16):
            row[np.argmax(row)] -= 1
    return [level for level in maximal(map(tuple, table.tolist())) if any(level)]


class PeakImportance(Importance):
    """Plain draws, mixed with draws from the cells that were found to hide mass."""

    def __init__(self, plain: Importance, found: list[tuple[_Cells, Floats]]) -> None:
        super().__init__(plain.view, plain.source)
        masses = np.concatenate([own for _, own in found])
        self._share = float(np.clip(np.sqrt(masses.sum()), 0.02, 0.5))  # of the draws
        # The masses are rough, so small ones get more than their due.
        self._chances = masses**0.7 / (masses**0.7).sum()
        self._grids = [cells for cells, _ in found]
        self._starts = np.cumsum([0, *(cells.count for cells in self._grids)])

    @classmethod
    def where_needed(cls, plain: Importance) -> Importance:
        view, rng = plain.view, np.random.default_rng(0)
        log_mean = float(log_mean_exp(plain.draw(rng.random((len(view.free) + 1, _BLOCK)))[1]))
        reach = sum(np.ptp(values) for values in view.model.grids.split(view.model.values))
        if log_mean == -np.inf or (plain.source is view.model.base and reach < _HIGH):
            return plain
        grids = [_Cells(plain, level) for level in _levels(plain)]
        found = [(g, g.hidden_masses(plain, log_mean, _PROBES // len(grids))) for g in grids]
        found = [(cells, masses) for cells, masses in found if masses.any()]
        return cls(plain, found) if found else plain

    def log_weights(self, free_points: Floats) -> Floats:
        """Against the mixture of plain draws and those in the cells."""
        logs = np.full((1 + len(self._grids), free_points.shape[1]), -np.inf)
        logs[0] = np.log1p(-self._share)
        for cells, start, row in zip(self._grids, self._starts, logs[1:], strict=False):
            chances = self._share * self._chances[start + cells.holding(free_points)]
            if len(own := np.flatnonzero(chances)):
                row[own] = np.log(chances[own]) + cells.log_ratio(free_points.take(own, 1))
        return super().log_weights(free_points) - logsumexp(logs, 0)

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        """The cells' draws serve the tails, so `evenness` is not used."""
        points, special = np.empty(uniforms[1:].shape), uniforms[0] < self._share
        plain, rest = uniforms.compress(~special, 1), uniforms.compress(special, 1)
        plain[0] = (plain[0] - self._share) / (1 - self._share)
        points[:, ~special] = self._slice.draw(plain)[0]
        chosen = choose(self._chances, rest[0] / self._share)
        # What the choice of a cell leaves of its uniform is uniform again.
        left = np.cumsum(self._chances)[chosen] - rest[0] / self._share
        rest[0] = (left / np.maximum(self._chances[chosen], 1e-300)).clip(1e-12, 1 - 1e-12)
        for cells, start in zip(self._grids, self._starts, strict=False):
            own = (start <= chosen) & (chosen < start + cells.count)
            drawn = cells.draw(chosen[own] - start, rest.compress(own, 1))
            points[:, np.flatnonzero(special)[own]] = drawn
        return points, self.log_weights(points)

    def log_mass(self, box: Box, goal: float) -> Estimate:
        """Draws that miss the box are wasted, so this suits a box that holds much of the mass."""
        free = self.view.free

        def log_weights(count: int, replicate: int) -> Floats:
            points, logs = self.draw(even_points(len(free) + 1, count, replicate))
            for axis, (low, high) in box.items():
                along = points[free.index(axis)]
                logs[(along < low) | (along > high)] = -np.inf
            return logs

        return log_average(log_weights, goal, _MOST_DRAWS)

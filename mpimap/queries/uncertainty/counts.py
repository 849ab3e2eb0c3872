"""A histogram of the rows beside the model's own, and what they say of a ratio of two masses.

A mass is that of a *window*, which has a share of each cell.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from mpimap.arrays import Floats, Ints
from mpimap.model.evidence import Evidence, bins_of, cells_of
from mpimap.model.model import Model
from mpimap.queries.uncertainty.draws import REPLICATES, Draws
from mpimap.queries.uncertainty.ratio import Ratio

Places = Mapping[int, Floats]  # of points in the unit cube, by axis

_CHANCE = 0.05  # that noise is taken for a misfit
_TINY = 1e-80


def _misfit(
    seen: Floats, expected: Floats, heaviness: Floats, errors: Floats, kept: float
) -> float:
    """Pearson's statistic over what chance allows, where a share of its freedom is `kept`."""
    variances = heaviness * expected + (errors**2).sum(1)
    scales = np.maximum(variances, heaviness**2)  # a cell counts as if it expected a row at least
    allowed = chdtri(max(kept * (variances / scales).sum(), 1), _CHANCE)
    return float(((seen - expected) ** 2 / scales).sum() / allowed)


@dataclass(frozen=True, eq=False)
class Counts:
    """The arrays have a value or a row for each cell."""

    axes: tuple[int, ...]
    edges: Floats  # (axes, bins + 1)
    periodic: tuple[bool, ...]
    expected: Floats  # the model's mass
    errors: Floats  # of that, in each replicate of the draws; their squares sum to its variance
    sums: Floats  # the mass by the rows and the model together
    trust: float  # the rows' part in that
    heaviness: Floats  # its variance per unit of mass, if the rows were independent
    waves: Floats | None  # a chain's; their mean square is its variance
    time: float  # how much a chain raises the variance of a small mass
    thinning: float  # the variance that all rows leave, over that of these counts

    @classmethod
    def of(cls, model: Model, evidence: Evidence, axes: tuple[int, ...], draws: Draws) -> "Counts":
        """The rows' masses are taken only if the draws have no other axes. If they have, the
        histogram cannot see the model's error, and tells only how large the noise is."""
        stored, columns = evidence.histograms[len(axes) - 1], model.base.columns
        own = list(combinations(range(len(columns)), len(axes))).index(axes)
        edges, time = stored.edges[list(axes)], float(stored.times[own])
        size = (edges.shape[1] - 1) ** len(axes)
        places = _cells(axes, edges, draws.unit) * REPLICATES + draws.replicates
        parts = np.bincount(places, draws.weights, size * REPLICATES).reshape(size, -1)
        expected = parts.sum(1)
        errors = (parts - expected[:, None] / REPLICATES) * np.sqrt(REPLICATES / (REPLICATES - 1))
        heaviness = np.broadcast_to(stored.heaviness[own].astype(float), size)
        trust, level, sums = 0.0, evidence.share, expected
        if stored.sums is not None and len(axes) == len(draws.unit):
            # The model knows more than a sample of its rows does, unless that clearly differs.
            seen = stored.sums[own].astype(float)
            misfit = _misfit(seen, expected, time * heaviness, errors, 1)
            trust = level = max(level, 1 - 1 / max(misfit, 1))
            sums = (1 - trust) * expected + trust * seen
        units = np.sqrt(sums * level * heaviness)[:, None]
        return cls(
            axes=axes,
            edges=edges,
            periodic=tuple(columns[axis].periodic for axis in axes),
            expected=expected + _TINY,
            errors=trust * errors,
            sums=sums + _TINY,
            trust=trust,
            heaviness=level * heaviness,
            waves=None if stored.waves is None else stored.waves[own] * units,
            time=time,
            thinning=evidence.share / level,
        )

    @property
    def bins(self) -> int:
        return self.edges.shape[1] - 1

    def masses(self, places: Places, weights: Floats) -> Floats:
        """The weight of these points in each cell."""
        return np.bincount(_cells(self.axes, self.edges, places), weights, len(self.sums))

    def halved(self) -> "Counts | None":
        """With half the bins on each axis, unless that would hide a misfit."""
        bins = np.indices([self.bins] * len(self.axes)).reshape(len(self.axes), -1)
        cells = cells_of(list(bins // 2), (self.bins + 1) // 2)
        merge = sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))))
        sums, expected = merge @ self.sums, merge @ self.expected
        corrected, kept = self.expected * (sums / expected)[cells], 1 - len(sums) / len(cells)
        if _misfit(self.sums, corrected, self.time * self.heaviness, self.errors, kept) > 1:
            return None
        return replace(
            self,
            edges=np.c_[self.edges[:, :-1:2], self.edges[:, -1]],
            expected=expected,
            errors=merge @ self.errors,
            sums=sums,
            heaviness=merge @ (self.sums * self.heaviness) / sums,
            waves=None if self.waves is None else merge @ self.waves,
        )

    def _near(self, place: int, unit: Floats) -> tuple[Ints, Floats]:
        """Three bins about each value on one axis, and a quadratic B-spline's shares of them."""
        own = bins_of(edges := self.edges[place], unit)
        offset = ((unit - edges[own]) / np.maximum(edges[own + 1] - edges[own], _TINY)).clip(0, 1)
        bins = own[:, None] + (-1, 0, 1)
        shares = np.c_[(1 - offset) ** 2 / 2, 0.5 + offset * (1 - offset), offset**2 / 2]
        return bins % self.bins if self.periodic[place] else bins.clip(0, self.bins - 1), shares

    def windows(self, places: Places) -> sparse.csr_array:
        """A row for each point. On an axis where it has no place, its window takes in all."""
        count = max(map(len, places.values()), default=1)
        cells, shares = np.zeros((count, 1), np.intp), np.ones((count, 1))
        for place, axis in enumerate(self.axes):
            whole = np.arange(self.bins)[None], np.ones((1, self.bins))
            bins, own = self._near(place, places[axis]) if axis in places else whole
            cells = (cells[:, :, None] * self.bins + bins[:, None]).reshape(count, -1)
            shares = (shares[:, :, None] * own[:, None]).reshape(count, -1)
        rows = np.arange(count).repeat(cells.shape[1])
        return sparse.csr_array((shares.ravel(), (rows, cells.ravel())), (count, len(self.sums)))

    def compare(self, first: sparse.csr_array, second: Floats) -> Ratio:
        """The mass of each of the `first` windows over that of the one `second`."""

        def both(values: Floats, power: int = 1) -> Floats:
            return np.array(
                np.broadcast_arrays(first.power(power) @ values, second**power @ values)
            )

        squares = self.sums * self.heaviness
        masses, own = both(self.sums), both(squares, 2)
        heaviness, one_row = both(squares) / masses, own / masses
        # Jeffreys's prior adds half a row. Where the model expects less, it is as good as the rows.
        seen, expected = masses + one_row / 2, np.maximum(both(self.expected), one_row / 2)
        rows = seen / one_row

        def scatter(table: Floats, totals: Floats) -> Floats:
            return (first @ table / totals[0, :, None] - second @ table / totals[1, :, None]) ** 2

        shared = first @ (second * squares) / seen[0] / seen[1]
        plain = self.time * ((own / seen / seen).sum(0) - 2 * shared).clip(0)
        variance, freedom = plain, np.inf
        if self.waves is not None:
            variance, freedom = scatter(self.waves, seen).mean(1), self.waves.shape[1]
        halves = self.time * (0.5 / rows**2).sum(0)
        return Ratio(
            shift=-np.diff(np.log(seen / expected), axis=0)[0],
            variance=variance + halves,
            freedom=freedom,
            plain=(plain + halves) * self.thinning,
            numerical=scatter(self.errors, expected).sum(1),
            counted=masses - (1 - self.trust) * both(self.expected),
            trust=np.full(len(halves), self.trust),
            rows=rows,
            heaviness=heaviness * self.time * self.thinning,
        )


def _cells(axes: tuple[int, ...], edges: Floats, places: Places) -> Ints:
    bins = [bins_of(own, places[axis]) for axis, own in zip(axes, edges, strict=True)]
    return cells_of(bins, edges.shape[1] - 1)

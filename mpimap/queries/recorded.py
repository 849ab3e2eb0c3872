"""Queries at rows as they were recorded, in which a value may be a cell, or be missing.

Rows are grouped by their *pattern*: which of their values are points, which cells and which empty.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from mpimap.arrays import Floats, Ints
from mpimap.measures.codings import cells_of
from mpimap.measures.columns import Column, as_points, decoded, inside
from mpimap.queries import summaries
from mpimap.queries.distribution import maps
from mpimap.queries.distribution.steps import Steps
from mpimap.queries.integration import cells
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.integration.replicates import quantiles
from mpimap.queries.mode import mode
from mpimap.queries.view import View

_PREDICTION_DRAWS, _CENTRE_DRAWS = 2**9, 2**6
_MODE_DRAWS, _MODE_CLIMBS = 2**10, 3
_MOST_PATTERNS = 256  # whose integrals are kept


@dataclass(frozen=True)
class _Group:
    rows: Ints
    axes: tuple[int, ...]  # of the points
    points: Floats
    cell_axes: tuple[int, ...]
    low: Floats
    high: Floats
    logs: Floats  # to be added to the log integral


class Recorded:
    """Rows are (count, columns) numbers, with NaN in an empty cell."""

    def __init__(self, integrals: Integrals, steps: Steps) -> None:
        self._view, self._whole, self._steps = integrals.view, integrals, steps
        self._made = {self._view.kept: integrals}
        self.coded = any(column.coding for column in self._view.columns)

    @property
    def error(self) -> float:
        if not self.coded:
            return self._whole.error
        return float(np.hypot(cells.goal(len(self._view.kept)), self._whole.log_normaliser.error))

    def _integrals(self, axes: tuple[int, ...]) -> Integrals:
        integrals = self._made.get(axes) or Integrals(self._view.keeping(axes))
        if len(self._made) < _MOST_PATTERNS:
            self._made[axes] = integrals
        return integrals

    def _groups(self, rows: Floats, axes: Sequence[int]) -> Iterator[_Group]:
        """Rows that lie outside the support are in none."""
        columns = [self._view.model.base.columns[axis] for axis in axes]
        pairs = zip(columns, as_points(columns, rows), strict=True)
        low, high, logs = map(
            np.array, zip(*(cells_of(c.coding, c.kind, row) for c, row in pairs), strict=True)
        )
        ends = np.array([(column.low, column.high) for column in columns]).T[..., None]
        patterns = (low < high).astype(np.int8) + ((low == ends[0]) & (high == ends[1]))
        live = np.flatnonzero(inside(columns, low) & (logs.sum(0) > -np.inf))
        distinct, numbers = np.unique(patterns[:, live], axis=1, return_inverse=True)
        members = np.split(
            live[np.argsort(numbers, kind="stable")], np.cumsum(np.bincount(numbers))[:-1]
        )
        for pattern, own in zip(distinct.T, members, strict=False):
            exact, cell = (tuple(np.compress(pattern == k, axes).tolist()) for k in (0, 1))
            limits = low[pattern == 1][:, own], high[pattern == 1][:, own]
            yield _Group(own, exact, low[pattern == 0][:, own], cell, *limits, logs[:, own].sum(0))

    def _plain(self, rows: Floats) -> bool:
        return not self.coded and not np.isnan(rows).any()

    def _log_share(self, group: _Group) -> Floats | float:
        if not group.axes and not group.cell_axes:
            return 0.0
        if not group.axes and len(group.cell_axes) == 1:
            law = self._steps.of(group.cell_axes[0]).lone
            return np.log(np.maximum(law.cdf(group.high) - law.cdf(group.low), 1e-300))[0]
        integrals = self._integrals(group.axes)
        if group.cell_axes:
            table = np.vstack([group.points, group.low, group.high])
            table, back = np.unique(table, axis=1, return_inverse=True)
            parts = np.split(table, [len(group.axes), len(table) - len(group.low)])
            logs = integrals.over_cells(group.cell_axes)(*parts)[back]
        else:
            logs = integrals.log_integral(group.points)
        return logs - self._whole.log_normaliser.value

    def logpdf(self, rows: Floats) -> Floats:
        if self._plain(rows):
            return self._whole.logpdf(rows)
        result = np.full(len(rows), -np.inf)
        for group in self._groups(rows, self._view.kept):
            result[group.rows] = self._log_share(group) + group.logs
        return result

    def gradient(self, rows: Floats) -> Floats:
        """(columns, count). It is 0 along a cell."""
        if self._plain(rows):
            return self._whole.gradient(rows)
        view, result = self._view, np.zeros(rows.T.shape)
        for group in self._groups(rows, view.kept):
            if not group.axes:
                continue
            integrals, places = (
                self._integrals(group.axes),
                [view.kept.index(k) for k in group.axes],
            )
            if group.cell_axes:
                slopes = integrals.over_cells(group.cell_axes).gradient(
                    group.points, group.low, group.high
                )
            else:
                slopes = integrals.gradient(group.points.T)
            for place, row in zip(places, slopes, strict=True):
                column = view.columns[place]
                result[place, group.rows] = row * np.exp(
                    cells_of(column.coding, column.kind, rows[group.rows, place])[2]
                )
        return result

    def latent(self, rows: Floats) -> Floats:
        """The mean point of each row's cells: the kept axes, and then those of the view's cells.

        With any cells, it is NaN outside the support.
        """
        view, axes = self._view, [*self._view.kept, *self._view.within]
        if self._plain(rows) and not view.within:
            return as_points(view.columns, rows)
        result = np.full((len(axes), len(rows)), np.nan)
        for group in self._groups(rows, view.kept):
            places = [axes.index(axis) for axis in (*group.axes, *group.cell_axes, *view.within)]
            means = np.empty((len(places) - len(group.axes), len(group.rows)))
            if len(means):
                integral = self._integrals(group.axes).over_cells(group.cell_axes)
                for own, drawn, logs in integral.draws(
                    group.points, group.low, group.high, _CENTRE_DRAWS
                ):
                    means[:, own] = np.vecdot(
                        drawn[: len(means)].reshape(-1, *logs.shape), softmax(logs, 1)
                    )
            result[np.ix_(places, group.rows)] = np.vstack([group.points, means])
        return result

    def predict(self, axis: int, rows: Floats, shares: Floats) -> Floats:
        """(1 + shares, count): the mean and the quantiles, at rows of the other kept axes."""
        view, result = self._view, np.full((1 + len(shares), len(rows)), np.nan)
        column = view.model.base.columns[axis]
        for group in self._groups(rows, [other for other in view.kept if other != axis]):
            if group.cell_axes or view.within:
                result[:, group.rows] = self._predict_by_draws(column, axis, group, shares)
            else:
                result[:, group.rows] = maps.predict(
                    self._steps.of(axis, group.axes), group.points, shares
                )
        return result

    def _predict_by_draws(self, column: Column, axis: int, group: _Group, shares: Floats) -> Floats:
        result, count = np.empty((1 + len(shares), len(group.rows))), len(group.rows)
        integral = self._integrals(group.axes).over_cells([*group.cell_axes, axis])
        low, high = (
            np.vstack([group.low, [column.low] * count]),
            np.vstack([group.high, [column.high] * count]),
        )
        if column.periodic:  # an arc whose ends agree would be empty
            high[-1] -= 1e-9 * (column.high - column.low)
        for own, drawn, logs in integral.draws(group.points, low, high, _PREDICTION_DRAWS):
            values, weights = drawn[len(group.low)].reshape(logs.shape), softmax(logs, 1)
            result[0, own] = column.kind.mean(column.decode(values), weights)
            result[1:, own] = column.decode(
                np.transpose([quantiles(*row, shares) for row in zip(values, weights, strict=True)])
            )
        return result

    def mode(self) -> Floats:
        """A point mass is higher than any density, so rows with the most cells come first."""
        view = self._view
        if not self.coded:
            return mode(self._whole)
        latent = summaries.weighted_points(self._whole, _MODE_DRAWS)[0]
        rows = decoded(view.columns, latent)
        ends = [
            cells_of(c.coding, c.kind, row)[:2] for c, row in zip(view.columns, rows, strict=True)
        ]
        in_cell = np.array([low < high for low, high in ends])
        best = np.flatnonzero(in_cell.sum(0) == in_cell.sum(0).max())
        best = best[np.argsort(-self.logpdf(rows.T[best]))]
        firsts = np.unique(np.where(in_cell, rows, np.inf)[:, best], axis=1, return_index=True)[1]
        tops = latent[:, starts := best[np.sort(firsts)[:_MODE_CLIMBS]]]
        for top, fixed in zip(tops.T, in_cell.T[starts], strict=True):
            if not fixed.all():
                known = view.known_values | dict(
                    zip(np.compress(fixed, view.kept).tolist(), top[fixed], strict=True)
                )
                top[~fixed] = mode(
                    Integrals(View.of(view.model, np.compress(~fixed, view.kept).tolist(), known))
                )
        tops = decoded(view.columns, tops).T
        return tops[np.argmax(self.logpdf(tops))]

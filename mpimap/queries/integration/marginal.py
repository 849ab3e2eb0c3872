"""Monte Carlo integrals over the hidden axes of a view, point by point or through a table."""

from collections.abc import Callable

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.basis import HATS
from mpimap.grids.scattered import Grids
from mpimap.measures.columns import Column
from mpimap.queries.integration.importance import Importance

Integral = Callable[[Floats], Floats]

_GOALS = {1: 3e-4, 2: 3e-3}  # of the log density's error; more columns have the last one
_TRIAL_DRAWS = 32
_MOST_DIRECT = 256
_MOST_FOR_GRADIENTS = 64  # a draw's gradient costs many times its density
_TABLE_DRAWS = 2**19
_TABLE_LEVELS = {1: (7, 10), 2: (5, 6)}
_TAIL_NODES = 4.0 ** -np.arange(6, 0, -1)  # in cells from an end


def _shifts(importance: Importance, count: int, seed: int) -> Floats:
    return np.random.default_rng(seed).random((len(importance.view.hidden) + 1, count))


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _table_nodes(column: Column, level: int) -> Floats:
    """Even in the unit interval, and closing in on an open end, which lies at infinity."""
    nodes, tail = np.arange(1, 2**level) / 2**level, _TAIL_NODES / 2**level
    below = tail if column.low == -np.inf else 0
    return np.r_[below, nodes, 1 - tail[::-1] if column.high == np.inf else 1]


class _Table:
    """The log of the integral, less its exactly known part, on a grid in the unit cube.

    That part is the base's own marginal and the grids that have no hidden axis. It has the sharp
    features, and what is left varies slowly.
    """

    def __init__(self, importance: Importance, wanted_draws: float) -> None:
        view = self._view = importance.view
        model, known = view.model, [*view.given, *view.kept]
        self._base, parts = model.base.select(known), model.grids.split(model.values)
        coupled = model.grids.table[:, view.hidden].any(1)
        # Sorted, since a grid's values are laid out in the joint model's order of axes.
        self._exact = [
            (
                Grids([tuple(model.grids.table[k, sorted(known)].tolist())], model.grids.basis),
                parts[k],
            )
            for k in np.flatnonzero(~coupled)
        ]
        finest = model.grids.table[coupled][:, view.kept].max(0, initial=0)
        levels = np.clip(finest + 1, *_TABLE_LEVELS[len(view.kept)]).tolist()
        axes = [_table_nodes(*axis) for axis in zip(view.columns, levels, strict=True)]
        lines = [column.from_unit(nodes) for column, nodes in zip(view.columns, axes, strict=True)]
        points = np.reshape(np.meshgrid(*lines, indexing="ij"), (len(axes), -1))
        self.draws = _draw_count(wanted_draws, _TABLE_DRAWS / points.shape[1])
        shifts = _shifts(importance, points.shape[1], 0)
        logs = importance.integrate_hidden(points, self.draws, shifts)
        rest = (logs - self._known_part(points)[1]).reshape([len(nodes) for nodes in axes])
        for place, column in enumerate(view.columns):
            if column.periodic:
                seam = np.moveaxis(rest, place, 0)
                seam[-1] = seam[0]
        # The uneven nodes are numbered, and their numbers are places on an even grid.
        self._grid = Grids([tuple(level + 1 for level in levels)], HATS)
        cells = [2 ** (level + 1) for level in levels]
        self._places = [(t, np.arange(len(t)) / k) for t, k in zip(axes, cells, strict=True)]
        padding = [(0, k + 1 - len(t)) for t, k in zip(axes, cells, strict=True)]
        self._rest = np.pad(rest, padding, "edge").ravel()

    def _known_part(self, points: Floats) -> tuple[Floats, Floats]:
        """The points in the unit cube, and the exact part of the log integral."""
        view = self._view
        unit, logs = self._base.locate(view.known(points))
        in_order = unit[np.argsort([*view.given, *view.kept])]
        logs = logs + sum(grid.evaluate(values, in_order) for grid, values in self._exact)
        return unit[len(view.given) :], logs

    def __call__(self, points: Floats) -> Floats:
        unit, logs = self._known_part(points)
        places = [np.interp(row, *axis) for row, axis in zip(unit, self._places, strict=True)]
        return logs + self._grid.evaluate(self._rest, np.array(places))


class Pointwise:
    """The log of the integral by the same uniforms at every point. It has many small jumps."""

    def __init__(self, importance: Importance, draws: int) -> None:
        self._importance, self._draws = importance, draws

    def _shifts(self, points: Floats) -> Floats:
        return _shifts(self._importance, 1, 0).repeat(points.shape[1], 1)

    def __call__(self, points: Floats) -> Floats:
        return self._importance.integrate_hidden(points, self._draws, self._shifts(points))

    def gradient(self, points: Floats) -> Floats:
        draws = min(self._draws, _MOST_FOR_GRADIENTS)
        return self._importance.hidden_gradient(points, draws, self._shifts(points))


def _draw_count(wanted: float, most: float) -> int:
    return int(2 ** min(np.ceil(np.log2(max(wanted, 8))), np.floor(np.log2(most))))


def sampled_integral(importance: Importance, trial: Floats) -> tuple[Integral, float]:
    """The log integral as a function of kept points, and its RMS error at the `trial` points."""
    size = trial.shape[1]

    def at_trial(count: int, seed: int) -> Floats:
        return importance.integrate_hidden(trial, count, _shifts(importance, size, seed))

    def noise(count: int) -> float:
        return _root_mean_square(at_trial(count, 1) - at_trial(count, 2)) / np.sqrt(2)

    goal, rough = _GOALS[min(len(trial), 2)], noise(_TRIAL_DRAWS)
    wanted = _TRIAL_DRAWS * (rough / goal) ** 1.6
    count = _draw_count(wanted, _MOST_DIRECT)
    if len(trial) in _TABLE_LEVELS:
        table = _Table(importance, wanted)
        error = _root_mean_square(table(trial) - at_trial(min(4 * table.draws, 2048), 3))
        # A table is far quicker, and gives way only where it cannot follow the integral.
        if error < 3 * max(goal, rough * np.sqrt(_TRIAL_DRAWS / count)):
            return table, error
    return Pointwise(importance, count), noise(count)

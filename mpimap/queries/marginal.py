"""Monte Carlo integrals over the hidden axes of a view, point by point or through a table."""

from collections.abc import Callable

import numpy as np

from mpimap.arrays import Floats
from mpimap.grids.scattered import Grids
from mpimap.model.columns import to_unit
from mpimap.queries.importance import Importance

Integral = Callable[[Floats], Floats]

_GOALS = {1: 3e-4, 2: 3e-3}  # of the log density's error; more columns have the last one
_TRIAL_DRAWS = 32
_MOST_DIRECT = 256
_TABLE_DRAWS = 2**19
_TABLE_LEVELS = {1: (7, 10), 2: (5, 6)}
_TAIL_NODES = 4.0 ** -np.arange(6, 0, -1)  # in cells from an end


def _shifts(importance: Importance, count: int, seed: int) -> Floats:
    return np.random.default_rng(seed).random((len(importance.view.hidden) + 2, count))


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


class _Table:
    """The log of the integral over the base's own marginal, on a grid in the unit cube.

    The base's marginal has the sharp features, and is exact. What is left varies slowly.
    """

    def __init__(self, importance: Importance, wanted_draws: float) -> None:
        view = self._view = importance.view
        self._base = view.model.base.select([*view.given, *view.kept])
        axes = []
        for axis, column in zip(view.kept, view.columns, strict=True):
            cells = 2 ** int(np.clip(view.finest[axis] + 1, *_TABLE_LEVELS[len(view.kept)]))
            nodes, tail = np.arange(1, cells) / cells, _TAIL_NODES / cells
            below = tail if column.low == -np.inf else [0]
            axes.append(np.r_[below, nodes, 1 - tail[::-1] if column.high == np.inf else 1])
        lines = [
            c.to_unit.inverse(t).clip(c.low, c.high)
            for c, t in zip(view.columns, axes, strict=True)
        ]
        points = np.reshape(np.meshgrid(*lines, indexing="ij"), (len(axes), -1))
        count = _draw_count(wanted_draws, _TABLE_DRAWS / points.shape[1])
        logs = importance.integrate_hidden(points, count, _shifts(importance, points.shape[1], 0))
        rest = (logs - self._base.logpdf(view.known(points))).reshape([len(t) for t in axes])
        for place, column in enumerate(view.columns):
            if column.periodic:
                seam = np.moveaxis(rest, place, 0)
                seam[-1] = seam[0]
        # Nodes are uneven, so they are numbered, and the numbers are the places on an even grid.
        levels = [(len(along) - 2).bit_length() for along in axes]
        self._axes = [
            (along, np.arange(len(along)) / 2**k) for along, k in zip(axes, levels, strict=True)
        ]
        padding = [(0, 2**k + 1 - len(along)) for along, k in zip(axes, levels, strict=True)]
        self._grid, self._rest = Grids([tuple(levels)]), np.pad(rest, padding, "edge").ravel()

    def __call__(self, points: Floats) -> Floats:
        unit = to_unit(self._view.columns, points)[0]
        places = np.array(
            [np.interp(row, *axis) for row, axis in zip(unit, self._axes, strict=True)]
        )
        return self._base.logpdf(self._view.known(points)) + self._grid.evaluate(self._rest, places)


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
        error = _root_mean_square(table(trial) - at_trial(_draw_count(4 * wanted, 2048), 3))
        # A table is far quicker, and gives way only where it cannot follow the integral.
        if error < 3 * max(goal, rough * np.sqrt(_TRIAL_DRAWS / count)):
            return table, error

    def direct(points: Floats) -> Floats:
        shifts = _shifts(importance, 1, 0).repeat(points.shape[1], 1)
        return importance.integrate_hidden(points, count, shifts)

    return direct, noise(count)

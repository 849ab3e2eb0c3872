"""Rows as a series in time, and the signs that tell a chain from a sorted or grouped table.

Neighbouring rows are alike in both. But a chain has no direction, and it either moves by small
steps or keeps coming back to where it has been. A table does neither.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from mpimap.arrays import Floats
from mpimap.data.correlation import autocorrelations, correlation_time

_CHANCE = 1e-4  # that independent rows are found to be alike
_MOST_COMPARED = 2**16
_QUERIES = 256
_FEW_VISITS = 20  # with fewer, chance alone puts the nearest row in the same one too often
_FEWEST_AVERAGED = 10  # rows, whose mean says much more than one of them


def _squashed(points: Floats) -> Floats:
    """Centred values of about unit size, among which outliers do not count."""
    few = points[:, :: max(points.shape[1] // 4096, 1) | 1]
    middle = np.median(few, axis=1, keepdims=True)
    typical = np.quantile(np.abs(few - middle), 0.8, axis=1, keepdims=True)
    values = points - middle
    values /= np.abs(values) + np.maximum(typical, 1e-300)
    return values - values.mean(1, keepdims=True)


def _walkers(values: Floats) -> int:
    """How many series take turns in the rows: the first lag of nearly the highest correlation."""
    head = values[:, :_MOST_COMPARED].astype(np.float32)
    count = head.shape[1]
    rho = autocorrelations(head - head.mean(1, keepdims=True), count // 8 + 2)[:, 1:]
    highest = np.abs(rho).max(0)
    peak = highest.max()
    slack = min(0.1, 1 - peak) + 2 * (1 - peak) / np.sqrt(count)
    return 1 + int(np.argmax(highest >= peak - slack)) if peak > 5 / np.sqrt(count) else 1


def _same_visit(points: Floats, reach: float) -> float:
    """The share of the points whose nearest one is within `reach` places of them."""
    asked = np.unique(np.linspace(0, points.shape[1] - 1, _QUERIES).astype(int))
    halves, count = (points**2).sum(0) / 2, 0
    for place in asked:
        distances = halves - points[:, place] @ points
        distances[place] = np.inf
        count += abs(distances.argmin() - place) <= reach
    return float(count / len(asked))


@dataclass(frozen=True)
class Series:
    """One walker after another, with each run of copies as one row."""

    points: Floats  # (dimension, count)
    weights: Floats
    values: Floats  # the points, squashed
    walkers: int

    @classmethod
    def of(cls, points: Floats, weights: Floats) -> "Series":
        walkers = _walkers(values := _squashed(points))
        if walkers > 1:
            order = np.argsort(np.arange(len(weights)) % walkers, kind="stable")
            points, values, weights = points.take(order, 1), values.take(order, 1), weights[order]
        if not (moves := np.r_[True, (points[:, 1:] != points[:, :-1]).any(0)]).all():
            points, weights = (
                points.compress(moves, 1),
                np.add.reduceat(weights, np.flatnonzero(moves)),
            )
            values = _squashed(points)
        return cls(points, weights, values, walkers)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def likeness(self) -> Floats:
        """Each column's correlation between neighbours."""
        steps = (np.diff(self.values) ** 2).sum(1)
        return 1 - steps / np.maximum(2 * (self.values**2).sum(1), 1e-300)

    @cached_property
    def step_times(self) -> Floats:
        """Each column's correlation time, if each row depended on the one before it alone."""
        return (1 + self.likeness) / np.maximum(1 - self.likeness, 1 / len(self))

    @cached_property
    def time(self) -> float:
        """The longest of the columns' correlation times."""
        return max(correlation_time(column).value for column in self.values)

    def alike(self) -> bool:
        """Whether the sums over blocks of some length vary more than chance allows."""
        sums, length, chances = self.values, 1, [1.0]
        variances = np.maximum((sums**2).mean(1), 1e-300)
        while (count := sums.shape[1] // 2) >= 2:
            sums, length = sums[:, : 2 * count : 2] + sums[:, 1 : 2 * count : 2], 2 * length
            ratio = (sums.var(1) / variances).max() / length
            chances.append(chdtrc(count - 1, count * ratio))
        return min(chances) * len(chances) * len(sums) < _CHANCE

    def directed(self) -> bool:
        """Whether a column runs one way, as the key of a sort does, or a curve traced in order."""
        steps, lag = np.diff(self.values), max(len(self) // 8, 1)
        rises, falls = (steps > 0).sum(1), (steps < 0).sum(1)
        lead, moves = np.abs(rises - falls), rises + falls
        # Without a direction, k steps go at most √k times as far as one.
        far = ((self.values[:, lag:] - self.values[:, :-lag]) ** 2).sum(1)
        swept = far > 10 * lag * (steps**2).sum(1)
        return bool((swept | (lead > np.maximum(0.4 * moves, 2.9 * np.sqrt(moves)))).any())

    def coarse(self) -> bool:
        """Whether most columns take the same values again and again, as a sampler's do not."""
        heads = (column[:_MOST_COMPARED] for column in self.points)
        moves = [column[np.r_[True, np.diff(column) != 0]][:1000] for column in heads]
        return bool(np.mean([len(np.unique(own)) < 0.8 * len(own) for own in moves]) >= 0.5)

    def gradual(self) -> bool:
        """Whether a column moves by small steps that add up."""
        for column in self.values:
            steps = np.diff(column[:_MOST_COMPARED])
            if len(steps := steps[steps != 0]) < 8:
                continue
            # Scatter about a group's centre is undone by the next step, which gives −1/2 here.
            typical = np.median(np.abs(steps))
            clipped = steps.clip(-2 * typical, 2 * typical) / typical
            persistence = clipped[1:] @ clipped[:-1] / (clipped @ clipped)
            # For normal steps this is 0.45. It is far less if jumps between groups do the moving.
            evenness = 1 / np.mean((steps / typical) ** 2)
            if persistence > -0.35 + 2.5 / np.sqrt(len(steps)) and evenness > 0.1:
                return True
        return False

    def returns(self) -> bool:
        """Whether the series comes back to where it has been.

        It does if the row nearest to another is from a different visit nine times in ten. With
        only a few visits, more than half will do, if the means of stretches are as often nearest to
        another visit's. Groups that merely overlap are told apart by their means.
        """
        stride = max(min(len(self) // 4096, int(self.time / 8)), 1)
        rows = _same_visit(self.values[:, ::stride][:, :_MOST_COMPARED], self.time / stride)
        if rows < 0.1 or rows > 0.5 or len(self) > _FEW_VISITS * self.time:
            return rows < 0.1
        if _same_visit(self.values[:, :_MOST_COMPARED], _FEWEST_AVERAGED) >= 0.1:
            return False  # large groups that are made of small ones, as districts are of streets
        length = max(int(self.time / 8), 1)
        whole = self.values[:, : len(self) // length * length]
        means = _same_visit(whole.reshape(len(whole), -1, length).mean(2), self.time / length)
        return length >= _FEWEST_AVERAGED and means < rows + (1 - rows) / 6

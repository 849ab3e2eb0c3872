"""Each column's tails, held to what its rows show.

A component's tails are equally heavy in all columns, and a likelihood hardly minds a little mass
far out, though means and variances do. So three corrections follow the fit, each only as far as it
is needed. The mass past the last rows is drawn in. The light components, whose weights the rows
hardly settle, are weighted to give the rows' moments. What is still amiss is bent into shape.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, stdtrit

from mpimap.arrays import Floats
from mpimap.measures.margins import Margin
from mpimap.measures.student.bends import Bend, bent
from mpimap.measures.student.chart import Chart
from mpimap.measures.student.edges import Edge

_NODES = 2**12
_TOP_ROWS = 20  # their span is the scale of what may lie past them
_TOLERANCES = np.array([0.011, 0.015])  # of the mean and the standard deviation, in the latter
_ENOUGH_ROWS = 1000  # with fewer, the rows' own moments are too noisy to follow so closely
_LIGHT_ROWS = 5.0  # a component's worth, past which its weight is ever less free
_PRICE = 20.0  # in the summed log density, of an error of one tolerance
_WILD = 0.75  # a variance below this share of the rows' shows that a few wild rows make theirs
_POWERS = np.exp(np.sinh(np.r_[-13:0, 1:15] / 3.3) / 11)  # from 0.1 to 24, and closest near 1
_JOINT_ROWS = 4.0 ** np.arange(9) / 2  # rows past a joint
# About the loss in log density of a row that is moved. On a thin curve even a slight bend costs.
_LOSSES = 0.3 * np.log(_POWERS) ** 2 + 0.1 * np.abs(np.log(_POWERS))
_MOST_LOSS = 4.0, 5e-4  # for one moment: summed over the rows, and more for each row


@lru_cache(maxsize=256)
def _student_rule(dof: float, count: int) -> tuple[Floats, Floats]:
    """Nodes and weights for Student's distribution, which reach far into its tails."""
    scores = np.linspace(-5.5, 5.5, count)
    weights = np.exp(-(scores**2) / 2)
    return -np.sign(scores) * stdtrit(dof, ndtr(-np.abs(scores))), weights / weights.sum()


def _nodes(charts: list[Chart], axis: int) -> tuple[Floats, Floats]:
    """Values and weights, (components, nodes), that stand for each component along an axis."""
    components = sum(len(chart.mixture.weights) for chart in charts)
    count, values, weights = 2 ** int(np.log2(np.clip(_NODES / components, 32, 256))), [], []
    for chart in charts:
        mixture = chart.mixture
        dofs, kinds = mixture.tails
        nodes, masses = np.array([_student_rule(dof, count) for dof in dofs]).swapaxes(0, 1)
        widths = np.sqrt(mixture.scales[:, axis, axis, None])
        images = mixture.means[:, axis, None] + widths * nodes[kinds]
        values.append(chart.warps[axis].inverse(images.ravel()).reshape(images.shape))
        weights.append(masses[kinds])
    return np.vstack(values), np.vstack(weights)


class _Column:
    """One column of the mixtures, as it is corrected."""

    def __init__(self, charts: list[Chart], axis: int, margin: Margin, signs: list[int]) -> None:
        self.axis, self._margin, self._signs = axis, margin, signs
        self._values, weights = _nodes(charts, axis)
        self._weights = weights * ((margin.low <= self._values) & (self._values <= margin.high))
        self.tolerances = _TOLERANCES * max(_ENOUGH_ROWS / margin.size, 1) ** 0.5
        self.bends: list[Bend] = []
        self._most_loss = _MOST_LOSS[0] / margin.size + _MOST_LOSS[1]
        self._power_laws = [sign for sign in signs if self._has_no_variance(sign)]

    def multiply(self, factor: Callable[[Floats], Floats]) -> None:
        """By a rough function of the values, whose errors the tolerances must then allow for."""
        self._weights, self.tolerances = self._weights * factor(self._values), 1.5 * self.tolerances
        if not self._power_laws:  # a bend then mostly takes back mass that no row has a use for
            self._most_loss *= 10

    def _has_no_variance(self, sign: int) -> bool:
        """By Hill's estimate from the quantiles of the outer rows, but not the very last few."""
        if self._margin.size < 10 * _TOP_ROWS:
            return False
        shares = np.r_[np.linspace(2, 2 * _TOP_ROWS, 2 * _TOP_ROWS) / self._margin.size, 0.5]
        values = sign * self._margin.quantiles(0.5 + sign * (0.5 - shares))
        distances = values[:-1] - values[-1]
        return bool(distances[-1] > 0 and np.log(distances / distances[-1]).mean() > 0.5)

    def _shares(self, masses: Floats) -> Floats:
        shares = self._weights * masses[:, None] + 1e-300
        return shares / shares.sum()

    def _scaled(self, values: Floats) -> Floats:
        centre, spread = self._margin.moments
        return ((values - centre) / spread).clip(-1e9, 1e9)

    def errors(self) -> Floats:
        """(2, components): times the components' masses, about the errors in tolerances."""
        scaled = self._scaled(self._values)
        moments = np.array([scaled, (scaled**2 - 1) / 2])
        return (moments * self._weights).sum(2) / self.tolerances[:, None]

    def _last_rows(self, sign: int) -> tuple[float, float]:
        """sign · value at the outermost row, and the span of the few rows before it."""
        inner = min(_TOP_ROWS / self._margin.size, 0.5)
        last, tenth = sign * self._margin.quantiles(0.5 + sign * np.array([0.5, 0.5 - inner]))
        return last, last - tenth

    def _too_heavy(self, outward: Floats, shares: Floats, sign: int) -> Floats:
        """Whether more lies past the last row than the rows before it give reason for."""
        last, span = self._last_rows(sign)
        excess = ((outward - last) / span).clip(0, 1e9)
        if sign in self._power_laws:  # whose rows are evenly spaced in the log of their distance
            reach = last - sign * self._margin.quantiles(np.array([0.5]))[0]
            excess = np.log1p(excess * span / reach) / -np.log1p(-span / reach)
        return excess**2 @ shares > 1 / self._margin.size + (excess > 0) @ shares / 2

    def draw_in(self, masses: Floats) -> None:
        for sign in self._signs:
            last, span = self._last_rows(sign)
            past = sign * self._values > last
            outward, shares = sign * self._values[past], self._shares(masses)[past]
            if span > 0 and self._too_heavy(outward, shares, sign):
                powers, length = _POWERS[_POWERS < 1], span / 2
                moved = last + length * bent((outward - last) / length, powers[:, None])[0]
                mildest = max(np.count_nonzero(~self._too_heavy(moved, shares, sign)) - 1, 0)
                self.bends.append(Bend(sign, last, length, powers[mildest]))
                self._values = self.bends[-1](self._values)

    def _options(self, sign: int, shares: Floats) -> tuple[list[Bend], Floats]:
        """Bends of one tail. For none and then for each: its cost, and its gain in two moments."""
        order = np.argsort(-sign * self._values, axis=None)
        outward, shares = sign * self._values.ravel()[order], shares.ravel()[order]
        bends, effects, masses = [], [np.zeros((1, 3))], np.cumsum(shares)
        for share in np.unique(np.minimum(_JOINT_ROWS / self._margin.size, 0.4)):
            count = int(np.searchsorted(masses, share))
            joint, own = outward[count], shares[:count]
            if not (length := (outward[:count] - joint) @ own / share) > 0:
                continue
            moved = joint + length * bent((outward[:count] - joint) / length, _POWERS[:, None])[0]
            before, after = self._scaled(sign * outward[:count]), self._scaled(sign * moved)
            costs = share * _LOSSES
            costs[(_POWERS > 1) & self._too_heavy(moved, own, sign)] = np.inf
            bends += [Bend(sign, joint, length, power) for power in _POWERS]
            effects.append(np.c_[costs, (after - before) @ own, (after**2 - before**2) @ own])
        return bends, np.vstack(effects)

    def _misfit(self, totals: Floats) -> Floats:
        """It is bounded, so that nothing is spent on moments that no bend comes near."""
        costs, means, squares = totals.T
        errors = np.c_[means, np.sqrt(np.abs(squares - means**2)) - 1]
        return costs + self._most_loss * ((np.abs(errors) / self.tolerances - 1) / 2).clip(
            0, 1
        ).sum(1)

    def bend_to_moments(self, masses: Floats) -> None:
        shares, scaled = self._shares(masses), self._scaled(self._values)
        totals = np.array([[0, np.sum(scaled * shares), np.sum(scaled**2 * shares)]])
        signs = [sign for sign in self._signs if self._last_rows(sign)[1] > 0]
        if not (signs and self._misfit(totals)[0]):
            return
        sides = [self._options(sign, shares) for sign in signs]
        for _, effects in sides:
            totals = (totals[:, None] + effects).reshape(-1, 3)
        picks = np.unravel_index(self._misfit(totals).argmin(), [len(own) for _, own in sides])
        self.bends += [own[pick - 1] for (own, _), pick in zip(sides, picks, strict=True) if pick]


def _reweighted(masses: Floats, columns: list[_Column], rows: float) -> Floats:
    """The nearest masses, by relative entropy plus the price of the squared errors."""
    errors = [column.errors() for column in columns]
    tame = [
        own
        for own, column in zip(errors, columns, strict=True)
        if 1 + 2 * column.tolerances[1] * (own[1] @ masses) > _WILD
    ]
    if not tame or np.abs((effects := np.vstack(tame)) @ masses).max() < 1:
        return masses
    freedom, tilts = 1 / (1 + (masses * rows / _LIGHT_ROWS) ** 2), np.zeros(len(effects))
    moved, ridge = masses, rows / (2 * _PRICE) * np.eye(len(effects))
    for _ in range(30):  # Newton's method on the dual problem
        curvature = (effects * (freedom * moved)) @ effects.T + ridge
        step = np.linalg.solve(curvature, effects @ moved + ridge @ tilts)
        rise = np.max(-freedom * (step @ effects), initial=0)
        tilts -= step / max(rise, 1)
        moved = masses * np.exp((freedom * (tilts @ effects)).clip(-20))
        if np.abs(step @ effects).max() < 0.01:
            break
    return moved * (masses.sum() / moved.sum())


def with_held_tails(
    charts: list[Chart],
    margins: Sequence[Margin],
    edges: Sequence[Edge],
    factors: Mapping[int, Callable[[Floats], Floats]] | None = None,
) -> list[Chart]:
    """An end at which the rows stop abruptly has no tail, and is not bent.

    With `factors`, only their columns are held, as they are once their marginals are multiplied.
    The weights then stay, since the factors were fitted to them.
    """
    abrupt = {(edge.axis, -edge.sign) for edge in edges}  # an edge's sign points into the rows
    columns = [
        _Column(charts, axis, margin, [sign for sign in (-1, 1) if (axis, sign) not in abrupt])
        for axis, margin in enumerate(margins)
        if not margin.periodic and (factors is None or axis in factors)
    ]
    masses = np.concatenate([chart.mixture.weights for chart in charts])
    for column in columns:
        if factors:
            column.multiply(factors[column.axis])
        column.draw_in(masses)
    masses = masses if factors else _reweighted(masses, columns, margins[0].size)
    parts = np.split(masses, np.cumsum([len(chart.mixture.weights) for chart in charts])[:-1])
    charts = [chart.with_weights(own) for chart, own in zip(charts, parts, strict=True)]
    for column in columns:
        column.bend_to_moments(masses)
        for bend, axis in ((bend, column.axis) for bend in column.bends):
            charts = [chart.with_warp(axis, bend.applied(chart.warps[axis])) for chart in charts]
    return charts

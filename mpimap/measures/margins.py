"""Smooth estimates of one column's distribution, as maps onto [0, 1] and onto the line."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from mpimap.arrays import Floats
from mpimap.measures.folds import Folded
from mpimap.measures.kinds import Continuous
from mpimap.measures.smooth_scores import smoothed_scores
from mpimap.measures.warp import Warp, rising

_END_ROWS = 3  # beyond the outermost knot, so that an outlier or two moves nothing
_TAME = 4.0  # the reach of a column that needs no warp, in its standardised values


def interpolant(knots: Floats, values: Floats, saturates: bool = False) -> Warp:
    """A harmonic mean of neighbouring secants keeps the slope small beside a gap."""
    kept = rising(knots, values)
    knots, values = knots[kept], values[kept]
    secants = np.diff(values) / np.diff(knots)
    inner = 2 / (1 / secants[1:] + 1 / secants[:-1])
    return Warp(knots, values, np.r_[secants[0], inner, secants[-1]], saturates)


@dataclass(frozen=True)
class Margin:
    values: Floats
    weights: Floats
    size: float  # independent rows
    low: float
    high: float
    periodic: bool

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        order = np.argsort(self.values)
        weights = self.weights[order]
        return (np.cumsum(weights) - weights / 2) / weights.sum(), self.values[order]

    def quantiles(self, shares: Floats) -> Floats:
        return np.interp(shares, *self._table)

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The rows' mean and standard deviation."""
        shares = self.weights / self.weights.sum()
        mean = float(Continuous().mean(self.values, shares))
        reach = np.abs(self.values - mean).max()  # squares of tiny values would underflow
        return mean, float(reach * np.sqrt(((self.values - mean) / reach) ** 2 @ shares))

    def of(self, rows: Folded, axis: int) -> "Margin":
        """The same column in other rows."""
        return replace(self, values=rows.points[axis], weights=rows.weights, size=rows.size)

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """Quantiles at evenly spaced normal scores, and their shares."""
        pieces = max(round(self.size ** (1 / 3) / 1.5), 2)
        if self.periodic:
            return self._circle_knots(pieces + 1)
        reach = -ndtri(_END_ROWS / (self.size + 2 * _END_ROWS + 3))
        shares = ndtr(np.linspace(-reach, reach, pieces + 1))
        knots = self.quantiles(shares)
        kept = np.r_[True, np.diff(knots) > 0] & (self.low < knots) & (knots < self.high)
        if kept.sum() < 2:  # nearly all the weight is on one value
            ends = self._table[1][[0, -1]]
            return ends[0] + (ends[1] - ends[0]) * np.array([1e-3, 1 - 1e-3]), shares[[0, -1]]
        return knots[kept], shares[kept]

    def _circle_knots(self, pieces: int) -> tuple[Floats, Floats]:
        """A circle has no tails, but may have gaps: its pieces are even in mass plus length."""
        shares, values = np.r_[0, self._table[0], 1], np.r_[self.low, self._table[1], self.high]
        lengths = (values - self.low) / (self.high - self.low)
        cuts = 2 * np.arange(1, pieces) / pieces
        floor = _END_ROWS / (self.size + _END_ROWS)
        places = shares + lengths
        return np.interp(cuts, places, values), np.interp(
            cuts, places, shares + floor * (lengths - shares)
        )

    def _level_knots(self, distances: Floats, shares: Floats) -> int:
        """How many knots next to a bound lie where the density is level, within its noise."""
        expected = shares[1:] * distances[:-1] / distances[1:]
        noise = np.sqrt(expected * (1 - expected / shares[1:]) / self.size)
        level = np.abs(shares[:-1] - expected) < 3 * noise + 0.05 * expected
        return int(np.argmin(np.r_[level & (shares[:-1] < self.size ** (-1 / 3)), False]))

    @cached_property
    def _piled(self) -> tuple[int, int]:
        """For each side, `_level_knots`: nonzero where the data reach the bound."""
        knots, shares = self._knots
        if self.periodic:
            return 0, 0
        below = self._level_knots(knots - self.low, shares) if self.low > -np.inf else 0
        above = 0
        if self.high < np.inf:
            above = self._level_knots(self.high - knots[::-1], 1 - shares[::-1])
        return below, min(above, len(knots) - 1 - below)

    def distribution(self, evenness: float = 0.0) -> Warp:
        """The distribution function, mixed with a share `evenness` of a straight line."""
        knots, shares = self._knots
        line = np.interp(knots, knots[[0, -1]], shares[[0, -1]])
        if self.periodic:
            line = (knots - self.low) / (self.high - self.low)
        kept = slice(self._piled[0], len(knots) - self._piled[1])
        knots, shares = knots[kept], (shares + evenness * (line - shares))[kept]
        closed = np.r_[self.low > -np.inf, np.ones(len(knots), bool), self.high < np.inf]
        warp = interpolant(
            np.r_[self.low, knots, self.high][closed], np.r_[0, shares, 1][closed], not closed.all()
        )
        slopes = warp.slopes
        if self.periodic:
            slopes[[0, -1]] = 2 / (1 / slopes[0] + 1 / slopes[-1])
            return warp
        for end, inner in ((0, 1), (-1, -2)):
            # At a bound the trend goes on. Past an open end, the density falls from a lower start.
            trend = min(slopes[end] / slopes[inner], 2.0)
            slopes[end] *= trend if closed[end] else min(trend, 1) ** 0.5
        return warp

    def box(self) -> Warp:
        """A straight map between the bounds. An open side ends at the data, with a thin tail."""
        if self.low > -np.inf and self.high < np.inf:
            return Warp.line(self.low, self.high)
        first, last = self._knots[0][[0, -1]]
        least, most = self._table[1][[0, -1]].clip(2 * first - last, 2 * last - first)
        start, low = (self.low, 0.0) if self.low > -np.inf else (least, 0.02)
        stop, high = (self.high, 1.0) if self.high < np.inf else (most, 0.98)
        return interpolant(np.array([start, stop]), np.array([low, high]), saturates=True)

    def standardised(self) -> Warp:
        if self.periodic:
            return Warp.line(self.low, self.high, -np.pi, np.pi)
        start, stop = self.quantiles(np.array([0.16, 0.84]))
        if start == stop:
            start, stop = self._knots[0][[0, -1]]
        return Warp.line(start, stop, -1, 1)

    def normal_scores(self) -> tuple[Warp, float]:
        """The map, and how many parameters it has beyond a straight line's."""
        if self.periodic:
            return self.standardised(), 0
        knots, shares = self._knots
        raw = interpolant(knots, ndtri(shares))
        if smooth := smoothed_scores(raw.knots, raw.values, self.size):
            return smooth[0], smooth[1] - 1
        # Closing a gap between clusters would only give each of them a sharp edge.
        straight = self.standardised()
        tame = np.abs(straight(knots)[0]).max() < _TAME
        return (straight, 0) if tame else (raw, len(raw.knots) - 2)

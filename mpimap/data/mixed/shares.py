"""The share of each value of a discrete column. Rare values borrow from those around them."""

import numpy as np
from scipy.special import gammaln

from mpimap.arrays import Floats, kish_of_sums
from mpimap.data.mixed.census import Counts

_WINDOW = 6.0  # rows, over which the share per value is averaged
_SHAPES = 2.0 ** np.arange(-2, 11)
_CLOSED = 10.0  # rows at the last value, which then ends the scale
_TAIL = np.array([1, 2, 4, 8, 14])  # knots of a tail, in its decay lengths


def _effective(counts: Counts, worth: float) -> tuple[Floats, Floats]:
    """Each value's share, and the independent rows that its own rows are worth."""
    totals, squares = counts.sums
    redundancy = max(kish_of_sums(totals.sum(), squares.sum()) / worth, 1)
    shares = np.maximum(totals / totals.sum(), 1e-100)
    return shares, np.maximum(totals**2 / np.maximum(squares, 1e-300) / redundancy, 1e-3)


def _shrunk(rows: Floats, exposures: Floats, expected: Floats) -> Floats:
    """The gamma–Poisson estimate of rows / exposures, within a standard error of that ratio.

    The marginal likelihood decides how far the true shares scatter about the `expected` ones.
    It cannot tell that from a few values, so the prior is worth no more rows than there are values.
    """
    shapes, means = _SHAPES[len(rows) >= _SHAPES, None], exposures * expected
    logs = gammaln(rows + shapes) - gammaln(shapes) - shapes * np.log1p(means / shapes)
    shape = _SHAPES[np.argmax((logs - rows * np.log(means + shapes)).sum(1))]
    estimates, errors = means * (rows + shape) / (means + shape), np.sqrt(np.maximum(rows, 1))
    errors *= np.sqrt(np.maximum(1 - rows / exposures, 0))
    return estimates.clip(rows - errors, rows + errors) / exposures


def _cumulative(masses: Floats) -> Floats:
    """Rounded, so that the order in which ranks added their counts does not show."""
    masses = np.maximum(masses / masses.sum(), 1e-13).astype(np.float32).astype(float)
    return np.r_[0, np.cumsum(masses)] / masses.sum()


def of_levels(counts: Counts, worth: float, order: Floats) -> Floats:
    """The share below each edge, for values that have no neighbours, taken in this order."""
    shares, rows = _effective(counts, worth)
    return _cumulative(_shrunk(rows, rows / shares, np.full(len(rows), 1 / len(rows)))[order])


def _local_means(knots: Floats, masses: Floats, rows: Floats) -> Floats:
    """For each run between knots, its mass at the mean rate of a window around it."""
    below, counted = np.r_[0, np.cumsum(masses)], np.r_[0, np.cumsum(rows)]
    starts, stops, reach = knots[:-1], knots[1:], np.ones(len(masses))
    for _ in range(int(3 * np.log2(knots[-1] - knots[0])) + 1):
        low, high = np.maximum(starts - reach, knots[0]), np.minimum(stops + reach, knots[-1])
        reach[np.interp(high, knots, counted) - np.interp(low, knots, counted) < _WINDOW] *= 2 ** (
            1 / 3
        )
    rates = (np.interp(high, knots, below) - np.interp(low, knots, below)) / (high - low)
    return np.maximum(rates * (stops - starts), 1e-100)


def _tail(places: Floats, shares: Floats, rows: Floats, room: float) -> tuple[Floats, Floats]:
    """Distances past the last place, and the masses up to each: half a row's, falling as the last
    rows thin out. There are none if the column plainly ends there."""
    if room < 1 or rows[-1] >= _CLOSED or len(places) == 2:
        return np.empty(0), np.empty(0)
    inward = min(int(np.searchsorted(np.cumsum(rows[::-1]), _WINDOW)), len(places) - 1)
    length = max(abs(places[-1] - places[-1 - inward]) / _WINDOW, 0.5)
    distances = np.unique(np.minimum(np.ceil(length * _TAIL), room))
    return distances, -np.diff(np.exp(-np.r_[0, distances] / length)) * shares[-1] / rows[-1] / 2


def of_lattice(counts: Counts, worth: float, places: Floats, room: Floats) -> tuple[Floats, Floats]:
    """Knots between the whole-numbered `places` of the values, and the share below each knot.

    There is `room` for so many more places below them and above.
    """
    shares, rows = _effective(counts, worth)
    knots = np.unique([places - 0.5, places + 0.5])
    masses, held = np.zeros((2, len(knots) - 1))
    seen = np.searchsorted(knots, places) - 1
    masses[seen], held[seen] = shares, rows
    exposures = np.interp((knots[1:] + knots[:-1]) / 2, places, rows / shares)
    masses = _shrunk(held, exposures, _local_means(knots, masses, held))
    down, below = _tail(places[::-1], shares[::-1], rows[::-1], room[0])
    up, above = _tail(places, shares, rows, room[1])
    knots = np.r_[knots[0] - down[::-1], knots, knots[-1] + up]
    return knots, _cumulative(np.r_[below[::-1], masses, above])

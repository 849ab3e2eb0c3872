"""Kernels that integrate e^u against products of hats, cell by cell, for a multilinear u.

Along a cell's steepest axis the integral has a closed form. The others get Gauss points.
"""

import math

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import exp_below_zero, inner_kernel, kernel
from mpimap.quadrature.cell_points import MOST_POINTS, place_points, steepest

_NEGLIGIBLE = 80.0  # a cell this far below the peak of u is never looked at again
_VECTOR = 12  # a shorter loop costs more to set up than its vector instructions save
_SERIES = tuple(1 / (math.factorial(k) * (k + 3)) for k in range(7, -1, -1))


@kernel
def multiply_lines(
    rows: Ints, columns: Ints, places: Ints, stencil: Floats, values: Floats, out: Floats
) -> None:
    """Add a stencil's matrix times the values, by lines of the last axis."""
    last = values.shape[1] - 1
    for entry in range(len(rows)):
        line, x, y = stencil[places[entry]], values[columns[entry]], out[rows[entry]]
        y[0] += line[0] * x[0] + line[1] * x[1]
        for i in range(last - 1):
            y[i + 1] += (
                line[2 * i + 1] * x[i] + line[2 * i + 2] * x[i + 1] + line[2 * i + 3] * x[i + 2]
            )
        y[last] += line[2 * last - 1] * x[last - 1] + line[2 * last] * x[last]


@kernel
def rough_masses(
    values: Floats, firsts: Ints, corners: Ints, peak: float
) -> tuple[Ints, Floats, Floats]:
    """The cells that may matter, the top of u on each, and about ∫ e^(u − top) over it."""
    size = len(corners)
    kept, tops = np.empty(len(firsts), np.int64), np.empty(len(firsts))
    masses, own, thinning = np.empty(len(firsts)), np.empty(size), np.empty(size)
    count = 0
    for cell in range(len(firsts)):
        top = -np.inf
        for corner in range(size):
            own[corner] = values[np.uint64(firsts[cell] + corners[corner])]
            top = max(top, own[corner])
        if top > peak - _NEGLIGIBLE:
            # Along one edge, the integral is the sum at its ends times tanh(rise / 2) / rise.
            for corner in range(size):
                product, bit = 1.0, 1
                while bit < size:
                    product *= 4 + (own[corner] - own[np.uint64(corner ^ bit)]) ** 2
                    bit *= 2
                thinning[corner] = product
            mass = 0.0
            for corner in range(size):
                mass += exp_below_zero(own[corner] - top) / math.sqrt(thinning[corner])
            kept[count], tops[count], masses[count] = cell, top, mass
            count += 1
    return kept[:count], tops[:count], masses[:count]


@inner_kernel
def _line_moments(ends: Floats, lines: int, out: Floats) -> None:
    """∫ e^u times (1 − t)², t(1 − t) and t², for u linear between two rows of `ends`."""
    low, high = ends[:lines], ends[lines : 2 * lines]
    first, middle, last = out[:lines], out[lines : 2 * lines], out[2 * lines : 3 * lines]
    for i in range(lines):
        falls = low[i] > high[i]
        rise, top = abs(low[i] - high[i]), exp_below_zero(low[i] if falls else high[i])
        # m_k = ∫ s^k e^(−rise s) ds. Upward, their recurrence cancels for a small rise.
        tail, reciprocal = exp_below_zero(-rise), 1 / (rise + 1e-300)
        m2 = (2 * ((1 - tail) * reciprocal - tail) * reciprocal - tail) * reciprocal
        series = 0.0
        for coefficient in _SERIES:
            series = coefficient - series * rise
        m2 = series if rise < 0.2 else m2
        m1 = (rise * m2 + tail) / 2
        near, far = top * (rise * m1 + tail - 2 * m1 + m2), top * m2
        first[i], middle[i], last[i] = (
            near if falls else far,
            top * (m1 - m2),
            far if falls else near,
        )


@inner_kernel
def _interpolate(rows: int, lines: int, points: Floats, here: Floats, there: Floats) -> None:
    """From (2 ends, rows, lines) to (rows, points, lines)."""
    count, size = len(points), rows * lines
    if lines < _VECTOR:
        for row in range(rows):
            for i in range(lines):
                low = here[np.uint64(row * lines + i)]
                rise = here[np.uint64(size + row * lines + i)] - low
                for k in range(count):
                    there[np.uint64((row * count + k) * lines + i)] = low + points[k] * rise
        return
    for row in range(rows):
        lows, highs = here[row * lines :], here[size + row * lines :]
        for k in range(count):
            t, out = points[k], there[(row * count + k) * lines :]
            for i in range(lines):
                out[i] = lows[i] + t * (highs[i] - lows[i])


@inner_kernel
def _integrate(
    rows: int, lines: int, count: int, weights: Floats, here: Floats, there: Floats
) -> None:
    """From (rows, points, lines) to (3, rows, lines), by three rows of weights."""
    size = rows * lines
    if lines < _VECTOR:
        for row in range(rows):
            for i in range(lines):
                a = b = c = 0.0
                place, k = np.uint64(row * count * lines + i), np.uint64(0)
                while k < count:
                    a += weights[0, k] * here[place]
                    b += weights[1, k] * here[place]
                    c += weights[2, k] * here[place]
                    place, k = place + np.uint64(lines), k + np.uint64(1)
                there[np.uint64(row * lines + i)] = a
                there[np.uint64(size + row * lines + i)] = b
                there[np.uint64(2 * size + row * lines + i)] = c
        return
    there[: 3 * size] = 0.0
    for row in range(rows):
        start = row * lines
        first, middle, last = there[start:], there[size + start :], there[2 * size + start :]
        for point in range(count):
            a, b, c = weights[0, point], weights[1, point], weights[2, point]
            own = here[(row * count + point) * lines :]
            for i in range(lines):
                value = own[i]
                first[i] += a * value
                middle[i] += b * value
                last[i] += c * value


@inner_kernel
def _cell_moments(
    counts: Ints, points: Floats, weights: Floats, here: Floats, there: Floats
) -> None:
    """From corner values in `here`, the closed axis fastest, to the cell's stencil in `there`."""
    rows, lines = 2 << len(counts), 1
    for axis in range(len(counts)):
        rows //= 2
        _interpolate(rows, lines, points[axis, : counts[axis]], here, there)
        here, there, lines = there, here, lines * counts[axis]
    _line_moments(here, lines, there)
    rows = 3
    for axis in range(len(counts) - 1, -1, -1):
        here, there, lines = there, here, lines // counts[axis]
        _integrate(rows, lines, counts[axis], weights[axis], here, there)
        rows *= 3


@kernel
def add_cells(
    values: Floats,
    firsts: Ints,
    places: Ints,
    tops: Floats,
    scales: Floats,
    digits: Floats,
    rough: Floats,
    corners: Ints,
    entries: Ints,
    gauss: Floats,
    most_lines: int,
    stencil: Floats,
) -> bool:
    """Add scale · ∫ e^(u − top) φ_i φ_j over each cell to the stencil. False if one is too steep.

    Each integral has a relative error of e^-digits. `rough` is as from `rough_masses`.
    A cell starts at `firsts` among the nodes and at `places` in the stencil. Row a of `corners`
    and `entries` gives the offsets from there, with the axes turned so that a varies fastest.
    """
    axes, size = corners.shape
    own, falls, climbs = np.empty(size), np.empty(axes), np.empty(axes)
    points, weights = np.empty((axes, MOST_POINTS)), np.empty((axes, 3, MOST_POINTS))
    counts = np.empty(axes - 1, np.int64)
    here, there = np.empty(4 * entries.shape[1]), np.empty(4 * entries.shape[1])
    for cell in range(len(firsts)):
        closed, largest, peak = 0, -1.0, 0
        reach = (digits[cell] - math.log(rough[cell])) / 2  # lines further below the top are light
        for corner in range(size):
            own[corner] = values[firsts[cell] + corners[-1, corner]] - tops[cell]
            peak = corner if own[corner] == 0 else peak
        for axis in range(axes):
            fall, climb = steepest(own, size >> (axis + 1), peak, reach)
            falls[axis], climbs[axis] = fall, climb
            if (4 + fall) * (4 + climb) > largest:
                closed, largest = axis, (4 + fall) * (4 + climb)
        for corner in range(size):
            here[corner] = values[firsts[cell] + corners[closed, corner]] - tops[cell]
        lines = room = 1
        for k in range(axes - 1):
            axis = k + (k >= closed)
            counts[k] = place_points(
                falls[axis], climbs[axis], digits[cell], gauss, points[k], weights[k]
            )
            lines, room = lines * counts[k], room * max(counts[k], 3)
        if room > most_lines:
            return False
        if 3 * room > len(here):
            here, there = np.concatenate((here, np.empty(3 * room))), np.empty(len(here) + 3 * room)
        _cell_moments(counts, points, weights, here, there)
        for entry in range(entries.shape[1]):
            stencil[places[cell] + entries[closed, entry]] += scales[cell] * there[entry]
    return True

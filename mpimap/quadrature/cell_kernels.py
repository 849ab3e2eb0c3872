"""Kernels that integrate e^u against products of hats, cell by cell, for a multilinear u.

Along a cell's steepest axis the integral has a closed form. The others get Gauss points.
"""

import math

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import exp_below_zero, inner_kernel, kernel
from mpimap.quadrature.panels import MOST_POINTS, place_points, steepest

_NEGLIGIBLE = 80.0  # a cell this far below the peak of u is never looked at again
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
    """The cells that may matter, the peak of u on each, and about ∫ e^(u − peak) over it."""
    kept, tops, masses = (
        np.empty(len(firsts), np.int64),
        np.empty(len(firsts)),
        np.empty(len(firsts)),
    )
    count = 0
    for cell in range(len(firsts)):
        first, top = firsts[cell], -np.inf
        for offset in corners:
            top = max(top, values[np.uint64(first + offset)])
        if top > peak - _NEGLIGIBLE:
            best = 0
            while values[first + corners[best]] < top:
                best += 1
            thinning, bit = 1.0, 1
            while bit < len(corners):
                thinning *= 1 + 0.8 * (top - values[first + corners[best ^ bit]])
                bit *= 2
            kept[count], tops[count], masses[count] = (
                cell,
                top,
                exp_below_zero(top - peak) / thinning,
            )
            count += 1
    return kept[:count], tops[:count], masses[:count]


@inner_kernel
def _edges(own: Floats, bit: int, starts: Floats, stops: Floats) -> None:
    for edge in range(len(starts)):
        corner = 2 * (edge & -bit) + (edge & (bit - 1))
        starts[edge], stops[edge] = own[corner], own[corner + bit]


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
def _cell_moments(
    counts: Ints, points: Floats, weights: Floats, here: Floats, there: Floats
) -> None:
    """From corner values in `here`, the closed axis fastest, to the cell's stencil in `there`."""
    rows, lines = 2 << len(counts), 1
    for axis in range(len(counts)):
        rows //= 2
        for row in range(rows):
            low, high = here[row * lines :], here[(rows + row) * lines :]
            for k in range(counts[axis]):
                t, out = points[axis, k], there[(row * counts[axis] + k) * lines :]
                for i in range(lines):
                    out[i] = low[i] + t * (high[i] - low[i])
        here, there, lines = there, here, lines * counts[axis]
    _line_moments(here, lines, there)
    rows = 3
    for axis in range(len(counts) - 1, -1, -1):
        here, there, lines = there, here, lines // counts[axis]
        for row in range(rows):
            for i in range(lines):
                first = middle = last = 0.0
                for k in range(counts[axis]):
                    t = points[axis, k]
                    value = weights[axis, k] * here[np.uint64((row * counts[axis] + k) * lines + i)]
                    first += value
                    middle += value * t
                    last += value * t * t
                there[row * lines + i] = first - 2 * middle + last
                there[(rows + row) * lines + i] = middle - last
                there[(2 * rows + row) * lines + i] = last
        rows *= 3


@kernel
def add_cells(
    values: Floats,
    firsts: Ints,
    places: Ints,
    tops: Floats,
    scales: Floats,
    depths: Floats,
    corners: Ints,
    entries: Ints,
    most_lines: int,
    stencil: Floats,
) -> bool:
    """Add scale · ∫ e^(u − top) φ_i φ_j over each cell to the stencil. False if one is too steep.

    A cell starts at `firsts` among the nodes and at `places` in the stencil. Row a of `corners`
    and `entries` gives the offsets from there, with the axes turned so that a varies fastest.
    """
    axes, size = corners.shape
    own, starts, stops = np.empty(size), np.empty(size // 2), np.empty(size // 2)
    points, weights = np.empty((axes, MOST_POINTS)), np.empty((axes, MOST_POINTS))
    counts = np.empty(axes - 1, np.int64)
    here, there = np.empty(4 * entries.shape[1]), np.empty(4 * entries.shape[1])
    for cell in range(len(firsts)):
        closed, largest = 0, -1.0
        for corner in range(size):
            own[corner] = values[firsts[cell] + corners[-1, corner]] - tops[cell]
        for axis in range(axes):
            _edges(own, size >> (axis + 1), starts, stops)
            fall, climb = steepest(starts, stops, depths[cell])
            if fall + climb > largest:
                closed, largest = axis, fall + climb
        for corner in range(size):
            here[corner] = values[firsts[cell] + corners[closed, corner]] - tops[cell]
        lines = room = 1
        for axis in range(axes - 1):
            _edges(here, size >> (axis + 1), starts, stops)
            counts[axis] = place_points(starts, stops, depths[cell], points[axis], weights[axis])
            lines, room = lines * counts[axis], room * max(counts[axis], 3)
        if room > most_lines:
            return False
        if 3 * room > len(here):
            here, there = np.concatenate((here, np.empty(3 * room))), np.empty(len(here) + 3 * room)
        if lines:
            _cell_moments(counts, points, weights, here, there)
            for entry in range(entries.shape[1]):
                stencil[places[cell] + entries[closed, entry]] += scales[cell] * there[entry]
    return True

"""Expectation–maximisation for a Student mixture, in single precision for speed."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import inner_kernel, kernel, scratch
from mpimap.backends.pool import Pool
from mpimap.measures.student.kernels import BLOCK, block_terms, centre_block, cholesky
from mpimap.measures.student.mixture import Mixture

_NEEDLE = 1e4
LEAST_VARIANCE, _MOST_VARIANCE = 1e-20, 1e25  # in a chart whose data have a variance near 1
_SPENT = 0.3  # of the prior's worth in rows
_LEAST_ROWS = 0.6  # a component that owns fewer is dropped


@dataclass(frozen=True)
class Rows:
    """Weighted points in a random order, so that any run of them is a fair batch."""

    points: Floats  # (dimension, count)
    weights: Floats  # float32; they sum to the effective number of rows
    pull: float  # the rows that the prior on a component's shape is worth

    @cached_property
    def size(self) -> float:
        return float(self.weights.sum(dtype=float))

    @cached_property
    def heaviest(self) -> float:
        return float(self.weights.max(initial=0))

    def __len__(self) -> int:
        return len(self.weights)


@inner_kernel
def _add_products(weights: Floats, rows: Floats, count: int, sums: Floats) -> None:
    """Add Σ weight · row_a · row_b to the lower triangle of `sums`, four entries to a pass."""
    for a in range(len(sums)):
        row = rows[a]
        for b in range(0, a + 1, 4):
            w, x, y, z = rows[b], rows[min(b + 1, a)], rows[min(b + 2, a)], rows[min(b + 3, a)]
            sw = sx = sy = sz = np.float32(0)
            for i in range(count):
                value = weights[i] * row[i]
                sw += value * w[i]
                sx += value * x[i]
                sy += value * y[i]
                sz += value * z[i]
            for offset, part in enumerate((sw, sx, sy, sz)):
                if b + offset <= a:
                    sums[a, b + offset] += part


@inner_kernel
def add_moments(
    points: Floats,
    weights: Floats,
    first: int,
    last: int,
    circular: Floats,
    packed: tuple[Floats, ...],
    buffers: tuple[Floats, Floats, Floats],
    sums: Floats,
) -> None:
    """Add each component's Σ w · (x − mean, 1)(x − mean, 1)ᵀ to the lower triangle of `sums`.

    There w is the row's weight, times its responsibility, times its expected precision. The free
    corner [0, -1] gains the component's mass.
    """
    work, spreads, terms = buffers
    total = work[len(circular) + 2]
    for start in range(first, last, BLOCK):
        count, own = min(BLOCK, last - start), weights[start:]
        block_terms(points, start, count, circular, packed, work, spreads, terms)
        for i in range(count):
            total[i] = own[i] / total[i]
        work[len(circular), :] = 1
        for k in range(len(sums)):
            term, spread, mass = terms[k], spreads[k], np.float32(0)
            for i in range(count):
                share = term[i] * total[i]
                mass += share
                term[i] = share / spread[i]
            sums[k, 0, len(circular)] += mass
            centre_block(points, start, count, circular, packed, k, work)
            _add_products(term, work, count, sums[k])


@kernel
def _expect(
    points: Floats,
    weights: Floats,
    first: int,
    last: int,
    circular: Floats,
    packed: tuple[Floats, ...],
) -> Floats:
    components, d = packed[1].shape
    buffers = (
        scratch(2 * d + 3, BLOCK, weights),
        scratch(components, BLOCK, weights),
        scratch(components, BLOCK, weights),
    )
    sums = np.zeros((components, d + 1, d + 1))
    add_moments(points, weights, first, last, circular, packed, buffers, sums)
    return sums


@inner_kernel
def _make_definite(scale: Floats, root: Floats) -> None:
    """Sums in single precision can cancel to an indefinite matrix. Its correlations then shrink."""
    shrink = 1e-5
    while cholesky(scale, root) < 1e-7 and shrink < 2:
        for a in range(len(scale)):
            for b in range(a):
                scale[a, b] = scale[b, a] = scale[a, b] * (1 - shrink)
        shrink *= 10


@inner_kernel
def _size_within(root: Floats, shape_root: Floats, work: Floats) -> float:
    """The multiple s of a shape that best explains a scale matrix: tr(scale⁻¹ · s · shape) = d."""
    d, trace = len(root), 0.0
    for b in range(d):
        for a in range(b, d):
            rest = shape_root[a, b]
            for c in range(b, a):
                rest -= root[a, c] * work[c, b]
            work[a, b] = rest / root[a, a]
            trace += work[a, b] ** 2
    return d / trace


@kernel
def _maximise(
    sums: Floats,
    total: float,
    roots: Floats,
    rate: float,
    pull: float,
    heaviest: float,
    weights: Floats,
    means: Floats,
    scales: Floats,
) -> None:
    """Move the parameters a fraction `rate` of the way to their new optimum, in place.

    Each scale matrix has an inverse Wishart prior worth `pull` rows: the components' mean shape,
    at the size that fits that component best. So the prior steadies a shape, but only rows can
    make a component grow, and one on a thin curve stays thin.
    """
    components, d = means.shape
    root, pooled, pooled_root = np.empty((d, d)), np.zeros((d, d)), np.empty((d, d))
    lone = 1.3 * heaviest * total / sums[:, 0, d].sum()
    sums *= total / sums[:, 0, d].sum()
    masses = sums[:, 0, d]
    for k in range(components):
        reach, size, trace = sums[k, d, d] + 1e-9, 1.0, 0.0
        for a in range(d):
            size *= roots[k, a, a] ** (2 / d)
            means[k, a] += rate * sums[k, d, a] / reach
            for b in range(a + 1):
                sums[k, a, b] -= sums[k, d, a] * sums[k, d, b] / reach
                sums[k, a, b] *= (masses[k] + 1e-9) / reach
            trace += scales[k, a, a]
        # A needle, as on a point mass in one column, must not lend its shape to all the others.
        for a in range(d):
            for b in range(a + 1):
                pooled[a, b] += masses[k] * scales[k, a, b] / max(size, trace / _NEEDLE)
    cholesky(pooled, pooled_root)
    for k in range(components):
        weights[k] += rate * ((masses[k] + 0.1) / (total + 0.1 * components) - weights[k])
        scatter = trace = 0.0
        for a in range(d):
            scatter, trace = scatter + sums[k, a, a], trace + scales[k, a, a]
        if masses[k] < lone and scatter < 0.1 * masses[k] * trace:
            continue  # it sits on one row, and would shrink to a spike
        prior = pull * _size_within(roots[k], pooled_root, root)
        # Rows lie closer to a component that was fitted to them than fresh rows would.
        count = max(masses[k] - _SPENT * pull, masses[k] / 2) + pull
        for a in range(d):
            for b in range(a + 1):
                target = (sums[k, a, b] + prior * pooled[a, b]) / count
                if a == b:  # single precision could otherwise leave a narrow ridge indefinite
                    target *= 1 + 1e-6
                moved = scales[k, a, b] + rate * (target - scales[k, a, b])
                least = LEAST_VARIANCE * (1 + means[k, a] ** 2) if a == b else -_MOST_VARIANCE
                scales[k, a, b] = scales[k, b, a] = min(max(moved, least), _MOST_VARIANCE)
        _make_definite(scales[k], root)


def stepped(
    mixture: Mixture, sums: Floats, total: float, rate: float, pull: float, heaviest: float
) -> Mixture:
    """After an M step, from the sums of `add_moments` over some of rows that weigh `total`."""
    weights, means, scales = mixture.weights.copy(), mixture.means.copy(), mixture.scales.copy()
    # Rounding hides the order in which ranks' sums were added.
    sums = sums.astype(np.float32).astype(float)
    _maximise(sums, total, mixture.roots, rate, pull, heaviest, weights, means, scales)
    return Mixture(weights, mixture.dofs, means, scales, mixture.poles, mixture.circular)


class Shortcut(Protocol):
    """A quicker way to the sums, which remembers something of each component."""

    def sums(self, mixture: Mixture, turn: int, batches: int) -> Floats: ...

    def keep(self, components: Ints) -> None: ...


def _sums(rows: Rows, team: Pool, mixture: Mixture, turn: int, batches: int) -> Floats:
    begin, end = len(rows) * turn // batches, len(rows) * (turn + 1) // batches
    # Ranks take whole blocks, so that single precision rounds alike on any number of them.
    blocks = team.share(-(-(end - begin) // BLOCK))
    first, last = begin + BLOCK * blocks.start, min(begin + BLOCK * blocks.stop, end)
    packed = mixture.packed(np.float32)
    return team.sum(_expect(rows.points, rows.weights, first, last, mixture.circular, packed))


def improve(
    mixture: Mixture,
    rows: Rows,
    steps: int,
    batch: int,
    start: int,
    team: Pool,
    shortcut: Shortcut | None = None,
) -> Mixture:
    """Take EM steps on successive batches of rows, from batch number `start`. Collective."""
    batches = max(len(rows) // batch, 1)
    sums_of = shortcut.sums if shortcut else partial(_sums, rows, team)
    for step in range(steps):
        team.pulse()
        sums = sums_of(mixture, (start + step) % batches, batches)
        # The last steps on batches average, which removes most of the batches' noise.
        rate = max(1 / max(step - 2 * steps // 3 + 1, 1), 1 / batches)
        mixture = stepped(mixture, sums, rows.size, rate, rows.pull, rows.heaviest)
    owning = mixture.weights >= min(_LEAST_ROWS / rows.size, mixture.weights.max())
    if shortcut:
        shortcut.keep(np.flatnonzero(owning))
    weights = mixture.weights / mixture.weights[owning].sum()
    return replace(mixture, weights=weights).keep(owning).recentred()

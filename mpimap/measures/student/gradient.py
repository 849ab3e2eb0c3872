"""The gradient of a blend's log density: those of its terms, weighted by their shares."""

from typing import TYPE_CHECKING

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.compiled import kernel
from mpimap.measures.student.chart import chart_points
from mpimap.measures.student.slices import term_shares

if TYPE_CHECKING:
    from mpimap.measures.student.blend import Blend

_NO_SHARE = 1e-18


@kernel
def _mixture_gradient(
    points: Floats, shares: Floats, circular: Floats, packed: tuple[Floats, ...]
) -> Floats:
    """Per radian on a circular axis. `shares` is (count, components)."""
    poles, means, whiteners, _, powers = packed
    d = len(points)
    out, local, pull = np.zeros(points.shape), np.empty(d), np.empty(d)
    for i in range(points.shape[1]):
        for k in range(len(powers)):
            if shares[i, k] < _NO_SHARE:
                continue
            spread = 1.0
            for a in range(d):
                x, white = points[a, i], 0.0
                if circular[a]:
                    x = 2 * min(max((x - poles[k, a]) / (1 + x * poles[k, a]), -1e6), 1e6)
                local[a], pull[a] = x, 0.0
                for b in range(a + 1):
                    white += whiteners[k, a, b] * (local[b] - means[k, b])
                spread += white * white
                for b in range(a + 1):
                    pull[b] += whiteners[k, a, b] * white
            factor = -2 * powers[k] / spread
            for a in range(d):
                slope = factor * pull[a]
                if circular[a]:
                    slope = slope * (1 + local[a] ** 2 / 4) + local[a] / 2
                out[a, i] += shares[i, k] * slope
    return out


def gradient(blend: "Blend", points: Floats) -> Floats:
    shares = term_shares(blend, points)[0]
    result = blend.product.gradient(points) * shares[:, 0]
    for chart, start, stop in blend.chart_terms():
        mixture, own = chart.mixture, np.ascontiguousarray(shares[:, start:stop])
        images = chart_points(chart.warps, mixture.circular, points)[0]
        slopes = _mixture_gradient(images, own, mixture.circular, mixture.packed(float))
        share = own.sum(1)
        for warp, values, slope, row in zip(chart.warps, points, slopes, result, strict=True):
            row += slope * np.exp(warp(values)[1]) + share * warp.bending(values)
    return result

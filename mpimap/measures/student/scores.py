"""How a blend's log density depends on its components' parameters."""

from typing import TYPE_CHECKING

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.measures.measure import Sensitivities
from mpimap.measures.student import kernels
from mpimap.measures.student.chart import Chart, chart_points

if TYPE_CHECKING:
    from mpimap.measures.student.blend import Blend

_FEWEST_TERMS = 12


def _thinned(weights: Floats, most: int) -> tuple[Ints, Floats]:
    """A systematic sample of the components that favours light ones, and their chances."""
    chances = np.sqrt(weights)
    for _ in range(8):
        chances = np.minimum(chances / chances.sum() * most, 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(np.r_[0.5, chances]))))
    return chosen, chances[chosen]


def _scores(chart: Chart, chosen: Ints, points: Floats) -> Floats:
    """Components' scores for weight, mean and scale, of variance about 1: (kind, chosen, count)."""
    mixture, d = chart.mixture.keep(chosen), len(points)
    images = chart_points(chart.warps, mixture.circular, points)[0][:, None].repeat(len(chosen), 1)
    images = mixture.localised(images, mixture.poles.T[:, :, None]).transpose(1, 0, 2)
    whiteners = kernels.factorise(mixture.scales, np.log(mixture.weights), mixture.dofs)[1]
    white = (whiteners @ (images - mixture.means[:, :, None])).transpose(1, 0, 2)
    dofs = mixture.dofs[:, None]
    pull = (dofs + d) / (1 + (white**2).sum(0))
    scores = [np.ones_like(pull), *(white * pull / np.sqrt(dofs))]
    for a in range(d):
        scores += [white[a] * white[b] * pull for b in range(a)]
        scores.append((white[a] ** 2 * pull - 1) / np.sqrt(2))
    return np.array(scores)


def sensitivities(blend: "Blend", budget: int) -> Sensitivities:
    d, weights = len(blend.columns), blend.term_weights[1:]
    each = (d + 1) * (d + 2) // 2
    chosen, chances = _thinned(weights, max(budget // each, _FEWEST_TERMS))
    terms, scales = chosen + 1, 1 / np.sqrt(weights[chosen] * chances)

    def at(points: Floats) -> Floats:
        logs = blend.log_terms(points)
        shares = np.exp(np.maximum(logs - logs.max(0), -40))
        shares /= shares.sum(0)
        parts = [points[:0]]
        for chart, start, stop in blend.chart_terms():
            if (own := (start <= terms) & (terms < stop)).any():
                scores = _scores(chart, terms[own] - start, points)
                scores *= shares[terms[own]] * scales[own, None]
                parts.append(scores.reshape(-1, points.shape[1]))
        return np.vstack(parts)

    return Sensitivities(at, each * len(terms))

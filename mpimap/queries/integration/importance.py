"""Importance sampling of a view, by conditional draws from the base or the guide."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from mpimap.arrays import Floats
from mpimap.backends.sobol import even_points
from mpimap.measures.columns import inside, to_unit
from mpimap.measures.measure import Measure
from mpimap.queries.integration.gradient import joint_gradient
from mpimap.queries.integration.replicates import (
    REPLICATES,
    Estimate,
    log_average,
    log_mean_exp,
    quantiles,
)
from mpimap.queries.view import Box, View

BLOCK = 2**13
_MOST_DRAWS = 2**16
_ADAPT_ABOVE, _ADAPTATIONS, _STRETCH_CELLS = 0.02, 5, 32


class Importance:
    """The mean weight is the joint model's integral over the axes that are drawn."""

    ceiling = np.inf  # no bound on the log weights is known

    def __init__(self, view: View, source: Measure) -> None:
        self.view, self.source = view, source
        self._order = [*view.given, *view.free]
        self._ordered = source.select(self._order)
        self._slice = self._ordered.slice(view.fixed()[:, 0])

    @classmethod
    def best(cls, view: View) -> "Importance":
        """The guide serves only if its weights are more even than the base's."""
        model = view.model
        plain = cls(view, model.base)
        if model.guide is None:
            return plain
        return min(plain, cls(view, model.guide), key=lambda option: option._unevenness())

    def _unevenness(self) -> float:
        logs = self.draw(np.random.default_rng(0).random((len(self.view.free) + 1, 2**12)))[1]
        return float(log_mean_exp(2 * logs) - 2 * log_mean_exp(logs))

    def log_ratio(self, ordered: Floats) -> Floats:
        """log(f / source) at points whose rows are the given axes, then the free ones."""
        model, points = self.view.model, ordered[np.argsort(self._order)]
        if self.source is model.base:
            logs = model.exponent(to_unit(model.base.columns, points)[0])
        else:
            unit, log_base = model.base.locate(points)
            logs = model.exponent(unit) + log_base - self.source.logpdf(points)
        logs[~inside(model.base.columns, points)] = -np.inf
        return logs

    def log_weights(self, free_points: Floats) -> Floats:
        return self.log_ratio(self.view.known(free_points)) + self._slice.log_mass

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        """Points of the free axes, and log weights. The arguments are those of `Slice.draw`."""
        points, logs = self._slice.draw(uniforms, evenness)
        return points, logs + self.log_ratio(self.view.known(points))

    def _hidden_draws(
        self, points: Floats, count: int, shifts: Floats
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """For some kept points at a time: `count` whole points at each, and the source's logs."""
        even = even_points(len(shifts), count, 0)
        even, step = even[:, np.argsort(even[0])], min(max(BLOCK // count, 1), 512)
        for start in range(0, points.shape[1], step):
            own = slice(start, start + step)
            known = self.view.known(points[:, own])
            uniforms = even[:, None] + shifts[:, own, None]
            uniforms = (uniforms - (uniforms >= 1)).clip(1e-12)
            uniforms[0] = (np.arange(count) + shifts[0, own, None]) / count
            hidden, logs = self._ordered.draw_at_each(known, uniforms)
            yield own, np.vstack([known.repeat(count, 1), hidden]), logs

    def integrate_hidden(self, points: Floats, count: int, shifts: Floats) -> Floats:
        """The log of f's integral over the hidden axes, by `count` draws at each kept point.

        `shifts`, (hidden + 1, points), moves each point's even set of draws round the unit cube.
        """
        result = np.empty(points.shape[1])
        for own, draws, logs in self._hidden_draws(points, count, shifts):
            result[own] = log_mean_exp(logs + self.log_ratio(draws).reshape(logs.shape))
        return result

    def hidden_gradient(self, points: Floats, count: int, shifts: Floats) -> Floats:
        """The gradient of that log integral, which is the mean of the joint model's gradient.

        The same mean for the source is known exactly, so its error is taken off.
        """
        view, lead = self.view, len(self.view.given) + len(points)
        result = self._ordered.select(range(lead)).gradient(view.known(points))
        for own, draws, logs in self._hidden_draws(points, count, shifts):
            joint = joint_gradient(view.model, draws[np.argsort(self._order)])[self._order]
            weights = softmax(logs + self.log_ratio(draws).reshape(logs.shape), 1)
            terms = (
                joint * weights.ravel() - self._ordered.gradient(draws) * softmax(logs, 1).ravel()
            )
            result[:, own] += terms[:lead].reshape(lead, -1, count).sum(2)
        return result[len(view.given) :]


class BoxImportance(Importance):
    """Draws that all lie in a box."""

    def __init__(self, view: View, source: Measure, box: Box) -> None:
        super().__init__(view.keeping(list(box)), source)
        self._in_box, self._sides = self._slice.within(list(box.values())), len(box)
        self._stretches: list[Floats] = []  # piecewise linear maps of the limited axes' uniforms

    def _traced(self, uniforms: Floats) -> tuple[Floats, Floats, Floats]:
        """Points and log weights, with the stretched uniforms that they came from."""
        stretched, log_slopes = uniforms.copy(), np.zeros(uniforms.shape[1])
        for edges, row in zip(self._stretches, stretched[1:], strict=False):
            cells, places = np.divmod(row * _STRETCH_CELLS, 1)
            widths = np.diff(edges)[cells.astype(int)]
            row[:] = edges[cells.astype(int)] + places * widths
            with np.errstate(divide="ignore"):
                log_slopes += np.log(widths * _STRETCH_CELLS)
        points, logs = self._in_box.draw(stretched)
        return points, logs + log_slopes + self.log_ratio(self.view.known(points)), stretched

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        return self._traced(uniforms)[:2]

    def _adapt(self, replicate: int) -> None:
        """Move draws to where the weight is, as Lepage's VEGAS does.

        In a far corner, the first columns must be drawn with the later ones' limits in mind.
        """
        _, logs, stretched = self._traced(self._uniforms(2**12, replicate))
        weights = np.exp(0.7 * (logs - logs.max()))  # tempered, since a few may hold it all
        weights = 0.8 * weights / weights.sum() + 0.2 / len(weights)
        self._in_box.favour(stretched, weights)
        inner = np.arange(1, _STRETCH_CELLS) / _STRETCH_CELLS
        limited = stretched[1 : 1 + self._sides]
        self._stretches = [np.r_[0, quantiles(row, weights, inner), 1] for row in limited]

    def _uniforms(self, count: int, replicate: int) -> Floats:
        return even_points(len(self.view.free) + 1, count, replicate)

    def log_mass(self, goal: float) -> Estimate:
        def log_weights(count: int, replicate: int) -> Floats:
            return self.draw(self._uniforms(count, replicate))[1]

        rough = log_average(log_weights, goal, 0)
        if rough.error <= goal:
            return rough
        if rough.error <= _ADAPT_ABOVE:
            plain = log_average(log_weights, goal, _MOST_DRAWS)
            # More draws cut a true error at least fourfold. Else the first ones missed the weight.
            if plain.error <= max(goal, _ADAPT_ABOVE / 4):
                return plain
        for turn in range(_ADAPTATIONS):
            self._adapt(REPLICATES + turn)
        return log_average(log_weights, goal, _MOST_DRAWS)

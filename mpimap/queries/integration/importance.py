"""Importance sampling of a view, by conditional draws from the base or the guide."""

from functools import cached_property

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.measures.columns import inside, to_unit
from mpimap.measures.student.blend import Base, choose
from mpimap.measures.student.truncated import draw_in_box
from mpimap.queries.integration.replicates import (
    REPLICATES,
    Estimate,
    even_points,
    log_average,
    log_mean_exp,
    quantiles,
)
from mpimap.queries.view import Box, View

BLOCK = 2**13
_TRIALS_PER_TERM = 16
_MOST_DRAWS = 2**16
_ADAPT_ABOVE, _ADAPTATIONS, _TILT_CELLS = 0.02, 5, 32


class Importance:
    """The mean weight is the joint model's integral over the axes that are drawn."""

    ceiling = np.inf  # no bound on the log weights is known

    def __init__(self, view: View, source: Base) -> None:
        self.view, self.source = view, source
        self._order = [*view.given, *view.free]
        self._ordered = source.select(self._order)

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

    def _shares(self, known: Floats) -> tuple[Floats, Floats]:
        """The terms' shares at points of the leading axes, (count, terms), and the log total."""
        if len(known):
            logs = self._ordered.select(range(len(known))).log_terms(known).T
        else:
            logs = np.log(self.source.term_weights)[None]
        peak = logs.max(1, keepdims=True)
        shares = np.exp(np.maximum(logs - peak, -300), order="C")
        total = shares.sum(1, keepdims=True)
        return shares / total, (peak + np.log(total))[:, 0]

    @cached_property
    def _terms(self) -> tuple[Floats, float]:
        shares, log_total = self._shares(self.view.fixed())
        return shares[0], float(log_total[0])

    def _log_ratio(self, ordered: Floats) -> Floats:
        """log(f / source) at points whose rows are the given axes, then the free ones."""
        model, points = self.view.model, ordered[np.argsort(self._order)]
        if self.source is model.base:
            logs = model.exponent(to_unit(model.base.columns, points)[0])
        else:
            unit, log_base = model.base.locate(points)
            logs = model.exponent(unit) + log_base - self.source.logpdf(points)
        logs[~inside(model.base.columns, points)] = -np.inf
        return logs

    def _finish(self, terms: Ints, known: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
        if len(known) < len(self._order):
            known = np.vstack([known, self._ordered.draw(terms, uniforms, known)])
        return known[len(self.view.given) :], self._log_ratio(known)

    def log_weights(self, free_points: Floats) -> Floats:
        return self._log_ratio(self.view.known(free_points)) + self._terms[1]

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        """Points of the free axes, and log weights. `uniforms` has one row more than the points.

        An `evenness` between 0 and 1 draws more often from the slight terms, and so from the tails.
        """
        shares, log_total = self._terms
        chances = shares ** (1 - evenness)
        terms = choose(chances, uniforms[0])
        points, logs = self._finish(terms, self.view.fixed(len(terms)), uniforms[1:])
        return points, logs + (log_total + np.log(shares / chances * chances.sum()))[terms]

    def integrate_hidden(self, points: Floats, count: int, shifts: Floats) -> Floats:
        """The log of f's integral over the hidden axes, by `count` draws at each kept point.

        `shifts`, (hidden + 1, points), moves each point's even set of draws round the unit cube.
        """
        even = even_points(len(shifts), count, 0)
        even = even[1:, np.argsort(even[0])]
        result, step = np.empty(points.shape[1]), min(max(BLOCK // count, 1), 512)
        for start in range(0, len(result), step):
            own = slice(start, start + step)
            known = self.view.known(points[:, own])
            shares, log_total = self._shares(known)
            # One draw is always from the product, which no bound cuts off.
            reserved = np.maximum(shares[:, 0], 1 / count)
            rest = np.maximum(1 - reserved, 1e-300) / np.maximum(shares[:, 1:].sum(1), 1e-300)
            edges = np.cumsum(shares, 1) * rest[:, None] + (reserved - shares[:, 0] * rest)[:, None]
            rows = np.arange(len(edges))[:, None]
            strata = (np.arange(count) + shifts[0, own, None]) / count + rows
            found = np.searchsorted((np.minimum(edges, 1) + rows).ravel(), strata)
            terms = (found - rows * edges.shape[1]).clip(0, edges.shape[1] - 1)
            uniforms = even[:, None] + shifts[1:, own, None]
            uniforms = (uniforms - (uniforms >= 1)).clip(1e-12).reshape(len(even), -1)
            logs = self._finish(terms.ravel(), known.repeat(count, 1), uniforms)[1]
            factors = np.log(shares[:, 0] / reserved)[:, None], -np.log(rest)[:, None]
            logs = logs.reshape(terms.shape) + np.where(terms == 0, *factors)
            result[own] = log_mean_exp(logs) + log_total
        return result


class BoxImportance(Importance):
    """Draws that all lie in a box."""

    def __init__(self, view: View, source: Base, box: Box) -> None:
        super().__init__(view.keeping(list(box)), source)
        self._limits = list(box.values())
        self._tilts: list[Floats] = []
        terms = np.arange(len(self._terms[0])).repeat(_TRIALS_PER_TERM)
        trial = np.tile(even_points(len(box), _TRIALS_PER_TERM, 0), len(self._terms[0]))
        masses = self._in_box(terms, trial)[1].reshape(-1, _TRIALS_PER_TERM)
        self._favour(self._terms[0] * np.sqrt((masses**2).mean(1)))

    def _favour(self, masses: Floats) -> None:
        """The terms' masses in the box are known only roughly, so every term keeps a chance."""
        options = masses + 1e-300, (masses + 1e-300) ** 0.3, self._terms[0]
        self._chances = np.dot([0.7, 0.1, 0.2], [option / option.sum() for option in options])

    def _in_box(self, terms: Ints, uniforms: Floats) -> tuple[Floats, Floats]:
        return draw_in_box(self._ordered, terms, self.view.fixed()[:, 0], self._limits, uniforms)

    def _traced(self, uniforms: Floats) -> tuple[Floats, Floats, Ints, Floats]:
        """Points and log weights, with the terms and the tilted uniforms that they came from."""
        shares, log_total = self._terms
        terms, rest = choose(self._chances, uniforms[0]), 1 + len(self._limits)
        tilted, factors = uniforms[1:rest].copy(), (shares / self._chances)[terms]
        for edges, row in zip(self._tilts, tilted, strict=False):
            cells, places = np.divmod(row * _TILT_CELLS, 1)
            widths = np.diff(edges)[cells.astype(int)]
            row[:] = edges[cells.astype(int)] + places * widths
            factors *= widths * _TILT_CELLS
        boxed, masses = self._in_box(terms, tilted)
        points, logs = self._finish(terms, self.view.known(boxed), uniforms[rest:])
        with np.errstate(divide="ignore"):
            return points, logs + np.log(masses * factors) + log_total, terms, tilted

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        return self._traced(uniforms)[:2]

    def _adapt(self, replicate: int) -> None:
        """Move draws to where the weight is, as Lepage's VEGAS does.

        In a far corner, the first columns must be drawn with the later ones' limits in mind.
        """
        _, logs, terms, tilted = self._traced(self._uniforms(2**12, replicate))
        weights = np.exp(0.7 * (logs - logs.max()))  # tempered, since a few may hold it all
        weights = 0.8 * weights / weights.sum() + 0.2 / len(weights)
        self._favour(np.bincount(terms, weights, len(self._chances)))
        inner = np.arange(1, _TILT_CELLS) / _TILT_CELLS
        self._tilts = [np.r_[0, quantiles(row, weights, inner), 1] for row in tilted]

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

"""Importance sampling of a view, by conditional draws from the base or the guide."""

from functools import cached_property

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.model.base import Base, choose
from mpimap.model.columns import inside, to_unit
from mpimap.queries.replicates import Estimate, even_points, log_average, log_mean_exp
from mpimap.queries.truncated import draw_in_box
from mpimap.queries.view import Box, View

BLOCK = 2**13
_TRIALS_PER_TERM = 8
_MOST_DRAWS = 2**17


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
        logs = self.draw(np.random.default_rng(0).random((len(self.view.free) + 2, 2**12)))[1]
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
        """Points of the free axes, and log weights. `uniforms` has two rows more than the points.

        An `evenness` between 0 and 1 draws more often from the slight terms, and so from the tails.
        """
        shares, log_total = self._terms
        chances = shares ** (1 - evenness)
        terms = choose(chances, uniforms[0])
        points, logs = self._finish(terms, self.view.fixed(len(terms)), uniforms[1:])
        return points, logs + (log_total + np.log(shares / chances * chances.sum()))[terms]

    def integrate_hidden(self, points: Floats, count: int, shifts: Floats) -> Floats:
        """The log of f's integral over the hidden axes, by `count` draws at each kept point.

        `shifts`, (hidden + 2, points), moves each point's even set of draws round the unit cube.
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
        shares = self._terms[0]
        terms = np.arange(len(shares)).repeat(_TRIALS_PER_TERM)
        trial = np.random.default_rng(0).random((len(box), len(terms)))
        masses = shares * self._in_box(terms, trial)[1].reshape(len(shares), -1).mean(1) + 1e-300
        # The trial is rough, so slight terms get more than their due.
        self._chances = 0.9 * masses / masses.sum() + 0.1 * masses**0.3 / (masses**0.3).sum()

    def _in_box(self, terms: Ints, uniforms: Floats) -> tuple[Floats, Floats]:
        return draw_in_box(self._ordered, terms, self.view.fixed()[:, 0], self._limits, uniforms)

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        shares, log_total = self._terms
        terms, rest = choose(self._chances, uniforms[0]), 1 + len(self._limits)
        boxed, masses = self._in_box(terms, uniforms[1:rest])
        points, logs = self._finish(terms, self.view.known(boxed), uniforms[rest:])
        with np.errstate(divide="ignore"):
            return points, logs + np.log(masses * (shares / self._chances)[terms]) + log_total

    def log_mass(self, goal: float) -> Estimate:
        def log_weights(count: int, replicate: int) -> Floats:
            return self.draw(even_points(len(self.view.free) + 2, count, replicate))[1]

        return log_average(log_weights, goal, _MOST_DRAWS)

"""Draws from a blend, given some columns or inside a box. The first uniform picks the term."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mpimap.arrays import Floats, Ints, choose
from mpimap.backends.sobol import even_points
from mpimap.measures.kinds import Interval
from mpimap.measures.student.truncated import draw_in_box

if TYPE_CHECKING:
    from mpimap.measures.student.blend import Blend

_TRIALS_PER_TERM = 16
_FAINT = 1e-4  # of the product's share, which has mass in every cell
_DOUBT = 0.8  # a power that evens out rough masses


def term_shares(blend: "Blend", given: Floats) -> tuple[Floats, Floats]:
    """The terms' shares at points of the leading axes, (count, terms), and the log total."""
    if len(given):
        logs = blend.select(range(len(given))).log_terms(given).T
    else:
        logs = np.log(blend.term_weights)[None]
    peak = logs.max(1, keepdims=True)
    shares = np.exp(np.maximum(logs - peak, -300), order="C")
    total = shares.sum(1, keepdims=True)
    return shares / total, (peak + np.log(total))[:, 0]


class BlendSlice:
    def __init__(self, blend: "Blend", given: Floats) -> None:
        self.blend, self.given = blend, given
        shares, log_total = term_shares(blend, given[:, None])
        self.shares, self.log_mass = shares[0], float(log_total[0])

    def known(self, count: int) -> Floats:
        return self.given[:, None].repeat(count, 1)

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        chances = self.shares ** (1 - evenness)
        terms = choose(chances, uniforms[0])
        points = self.blend.draw_terms(terms, uniforms[1:], self.known(len(terms)))
        return points, (self.log_mass + np.log(self.shares / chances * chances.sum()))[terms]

    def within(self, limits: Sequence[Interval]) -> "_BoxSlice":
        return _BoxSlice(self, limits)


class _BoxSlice:
    def __init__(self, whole: BlendSlice, limits: Sequence[Interval]) -> None:
        self._whole, self._limits = whole, limits
        count = len(whole.shares)
        trial = np.tile(even_points(len(limits), _TRIALS_PER_TERM, 0), count)
        masses = self._in_box(np.arange(count).repeat(_TRIALS_PER_TERM), trial)[1]
        self._set_chances(whole.shares * np.sqrt((masses.reshape(count, -1) ** 2).mean(1)))

    def _set_chances(self, masses: Floats) -> None:
        """The terms' masses in the box are known only roughly, so every term keeps a chance."""
        options = masses + 1e-300, (masses + 1e-300) ** 0.3, self._whole.shares
        self._chances = np.dot([0.7, 0.1, 0.2], [option / option.sum() for option in options])

    def _in_box(self, terms: Ints, uniforms: Floats) -> tuple[Floats, Floats]:
        low, high = np.reshape(self._limits, (-1, 2)).T[..., None]
        return draw_in_box(self._whole.blend, terms, self._whole.known(1), low, high, uniforms)

    def draw(self, uniforms: Floats) -> tuple[Floats, Floats]:
        whole, rest = self._whole, 1 + len(self._limits)
        terms = choose(self._chances, uniforms[0])
        boxed, masses = self._in_box(terms, uniforms[1:rest])
        known = np.vstack([whole.known(len(terms)), boxed])
        points = np.vstack([boxed, whole.blend.draw_terms(terms, uniforms[rest:], known)])
        with np.errstate(divide="ignore"):
            return points, np.log(masses * (whole.shares / self._chances)[terms]) + whole.log_mass

    def favour(self, uniforms: Floats, weights: Floats) -> None:
        terms = choose(self._chances, uniforms[0])
        self._set_chances(np.bincount(terms, weights, len(self._chances)))


def _chosen(edges: Floats, uniforms: Floats) -> Ints:
    """(points, draws) terms, from each point's cumulative chances."""
    # Point k's edges are moved up by k, so that one search serves all the points.
    rows = np.arange(len(edges))[:, None]
    found = np.searchsorted((np.minimum(edges, 1) + rows).ravel(), uniforms + rows)
    return (found - rows * edges.shape[1]).clip(0, edges.shape[1] - 1)


class BlendCells:
    """One draw through the middle of the cells shows roughly how much each term has in them."""

    def __init__(self, blend: "Blend", given: Floats, low: Floats, high: Floats) -> None:
        self._blend, self._given, self._low, self._high = blend, given, low, high
        shares, log_total = term_shares(blend, given)
        shares = np.broadcast_to(shares, (low.shape[1], shares.shape[1]))
        rows, terms = np.nonzero(shares >= _FAINT * shares[:, :1])
        masses, middles = np.zeros(shares.shape), np.full((len(low), len(rows)), 0.5)
        masses[rows, terms] = self._in_cells(rows, terms, middles)[1] * shares[rows, terms]
        chances = (masses + 1e-300) ** (1 if len(low) == 1 else _DOUBT)
        chances /= chances.sum(1, keepdims=True)
        self._edges, self._logs = (
            np.cumsum(chances, 1),
            np.log(shares / chances) + log_total[:, None],
        )

    def _in_cells(self, rows: Ints, terms: Ints, uniforms: Floats) -> tuple[Floats, Floats]:
        given, low, high = (own.take(rows, 1) for own in (self._given, self._low, self._high))
        return draw_in_box(self._blend, terms, given, low, high, uniforms)

    def draw(self, rows: Ints, uniforms: Floats) -> tuple[Floats, Floats]:
        terms, rest = _chosen(self._edges[rows], uniforms[0]).ravel(), 1 + len(self._low)
        own, tiled = rows.repeat(uniforms.shape[1]), np.tile(uniforms, len(rows))
        boxed, masses = self._in_cells(own, terms, tiled[1:rest])
        known = np.vstack([self._given.take(own, 1), boxed])
        points = np.vstack([boxed, self._blend.draw_terms(terms, tiled[rest:], known)])
        return points, (np.log(masses + 1e-300) + self._logs[own, terms]).reshape(len(rows), -1)


def draw_at_each(blend: "Blend", given: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
    shares, log_total = term_shares(blend, given)
    count = uniforms.shape[2]
    # One of several draws is always from the product, which no bound cuts off.
    reserved = np.maximum(shares[:, 0], (count > 1) / count)
    rest = np.maximum(1 - reserved, 1e-300) / np.maximum(shares[:, 1:].sum(1), 1e-300)
    edges = np.cumsum(shares, 1) * rest[:, None] + (reserved - shares[:, 0] * rest)[:, None]
    terms = _chosen(edges, uniforms[0])
    flat = uniforms[1:].reshape(len(uniforms) - 1, -1)
    points = blend.draw_terms(terms.ravel(), flat, given.repeat(count, 1))
    factors = np.log(shares[:, 0] / reserved)[:, None], -np.log(rest)[:, None]
    return points, np.where(terms == 0, *factors) + log_total[:, None]

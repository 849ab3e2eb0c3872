"""From rows as they were recorded to points of the latent columns, which the fit then sees."""

from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
from scipy.special import ndtr, ndtri

from mpimap.arrays import Floats, Ints
from mpimap.data.domain import Domain
from mpimap.data.hashes import hashed_uniforms
from mpimap.data.mixed.atoms import PointMasses, Retreat
from mpimap.data.mixed.kinds import Kinds, levels_of
from mpimap.data.mixed.ordering import category_orders
from mpimap.measures.codings import Aims, Coding, cells_of
from mpimap.measures.folds import Folded
from mpimap.measures.margins import Margin
from mpimap.measures.student.censored import Filler, learn_filler

_STREAM = 2**42
_ORDERING_ROWS = 2**16


@dataclass(frozen=True)
class Completion:
    recorded: Domain
    latent: Domain
    codings: dict[int, Coding]
    aims: dict[int, Aims]
    filler: Filler
    retreats: tuple[tuple[int, Retreat], ...] = ()  # each with its axis

    def __call__(self, points: Floats, keys: Ints, seed: int) -> Floats:
        """Each point is drawn within its cells, by a hash of its key."""
        low, high = _cells(points, self.latent, self.codings)
        own, streams = np.flatnonzero((low < high).any(0)), count(_STREAM * (1 + seed % 2**20))
        keys = keys[own]

        def uniforms(width: int) -> Floats:
            return np.stack([hashed_uniforms(keys, k) for k in islice(streams, width)], 1)

        if len(own):
            low[:, own] = self.filler(low[:, own], high[:, own], uniforms)
        for axis, retreat in self.retreats:
            low[axis] = retreat(low[axis])
        return low


def _cells(points: Floats, latent: Domain, codings: dict[int, Coding]) -> tuple[Floats, Floats]:
    low, high = np.empty((2, *points.shape))
    for axis, (kind, values) in enumerate(zip(latent.kinds, points, strict=True)):
        if coding := codings.get(axis):  # a row outside the sample may lie past an end's atom
            values = values.clip(*coding.bounds)
        low[axis], high[axis], _ = cells_of(coding, kind, values)
    return low, high


def _normal_scores(values: Floats) -> Floats:
    """By mid-ranks, and 0 in an empty cell."""
    known = np.sort(values[~np.isnan(values)])
    ranks = np.searchsorted(known, values) + np.searchsorted(known, values, "right")
    return np.where(np.isnan(values), 0, ndtri(ranks / (2 * len(known))))


def _orders(rows: Folded, kinds: Kinds, seed: int) -> dict[int, Ints]:
    points, codes = rows.points[:, :_ORDERING_ROWS], {}
    for axis, (kind, counts) in kinds.discrete.items():
        if kind == "category":
            own = np.where(np.isnan(points[axis]), -1, np.searchsorted(counts.values, points[axis]))
            codes[axis] = own, len(counts.values)
    if not codes:
        return {}
    scores = np.array([_normal_scores(values) for values in points])
    return category_orders(scores, codes, rows.weights[:_ORDERING_ROWS] / rows.redundancy, seed)


def _shares_below(coding: Coding, latent: Floats, weights: Floats) -> Floats:
    sums = np.bincount(np.searchsorted(coding.edges, latent), weights, len(coding.edges) + 1)
    return np.cumsum(sums)[:-1] / weights.sum()


def complete(
    rows: Folded, kinds: Kinds, domain: Domain, worth: float, seed: int
) -> tuple[Completion, Floats]:
    """The completion, and these rows' latent points. All rows are `worth` so many."""
    rng, orders = np.random.default_rng([seed, 13]), _orders(rows, kinds, seed)
    codings: dict[int, Coding] = {}
    masses: dict[int, PointMasses] = {}
    shares, margins, low, high = {}, [], domain.low.copy(), domain.high.copy()
    for axis, column in enumerate(rows.points):
        known = ~np.isnan(column)
        guess, weights, uniforms = column[known], rows.weights[known], rng.random(known.sum())
        if axis in kinds.discrete:
            codings[axis], shares[axis] = levels_of(
                axis, *kinds.discrete[axis], orders.get(axis), domain, worth
            )
            start, stop = map(ndtr, codings[axis].cells(guess)[:2])
            guess = ndtri((start + uniforms * (stop - start)).clip(1e-15, 1 - 1e-15))
        elif axis in kinds.atoms:
            masses[axis] = PointMasses(kinds.atoms[axis], guess, weights, (low[axis], high[axis]))
            codings[axis], guess = masses[axis].coding, masses[axis].guess(uniforms)
        if axis in codings:
            low[axis], high[axis] = (kind := codings[axis].latent_kind).low, kind.high
        size = rows.size * weights.sum() / rows.weights.sum()
        margins.append(
            Margin(guess, weights, max(size, 5), low[axis], high[axis], domain.periodic[axis])
        )
    latent = replace(domain, low=low, high=high)
    filler = learn_filler(rows, margins, *_cells(rows.points, latent, codings), seed)
    completion = Completion(domain, latent, codings, {}, filler)
    points = completion(rows.points, np.arange(len(rows.weights)), seed)
    retreats = tuple((k, retreat) for k in masses for retreat in masses[k].retreats(points[k]))
    for axis, retreat in retreats:
        points[axis] = retreat(points[axis])
    for axis, coding in codings.items():
        # The rows with an empty cell may differ from the others, so their draws count too.
        empty = np.isnan(rows.points[axis])
        if axis in kinds.atoms:
            shares[axis] = _shares_below(coding, points[axis], rows.weights)
        elif empty.any():
            drawn = _shares_below(coding, points[axis, empty], rows.weights[empty])
            shares[axis] += (drawn - shares[axis]) * rows.weights[empty].sum() / rows.weights.sum()
    aims = {
        k: masses[k].aims(points[k], rows.weights, own, worth) if k in masses else Aims(own)
        for k, own in shares.items()
    }
    return replace(completion, aims=aims, retreats=retreats), points

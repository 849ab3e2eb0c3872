"""The search for small clusters that lie apart from the other rows, in a few thousand of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import expit

from mpimap.arrays import Flags, Floats, kish
from mpimap.measures.folds import Folded
from mpimap.measures.student.em import LEAST_VARIANCE
from mpimap.measures.student.mixture import Mixture, blend

HEAVIEST = 0.04  # of the weight; ladders find heavier clusters
FEWEST_ROWS = 8
_NEIGHBOURS, _LINKS = 12, 2
_SELF_CONTAINED = 0.65  # the least share of its rows' neighbours that an island holds
_CLAIM = 5.0  # on an island's weight, so that it owns rows over which the mainland's sketch spills
_MOST_SEEDS, _MOST_MISSES, _STEPS = 100, 6, 15
_DOF = 30.0
_WIDEST_LEAN = 3.0  # times the rows' own variance
_FAR_SIDE = 3.0  # the image of an angle has no variance if the rows go all round


def bump_of(points: Floats, weights: Floats, near: Mixture, lean: float = 1) -> Mixture:
    """One component for these rows, with their weight. Few rows lean on the shape of `near`."""
    d, shares, count = len(points), weights / weights.sum(), kish(weights)
    poles = points[:, weights.argmax()] * near.circular
    local = near.localised(points, poles)
    local[near.circular] = local[near.circular].clip(-_FAR_SIDE, _FAR_SIDE)
    mean = local @ shares
    offsets = local - mean[:, None]
    scatter, shape = (offsets * shares) @ offsets.T, near.scales[0]
    size = np.trace(np.linalg.solve(shape, scatter)) / d
    pull = lean * d * min(4 * d / count, 1)
    # An island that is wide in some columns must not be widened in the others.
    narrowing = np.sqrt(size * np.diag(shape) / (_WIDEST_LEAN * np.diag(scatter) + 1e-100)).clip(1)
    target = size * shape / narrowing / narrowing[:, None]
    scale = (count * scatter + pull * target) / (count + pull) * (1 + 2 / count)
    scale += np.diag(1e-9 * np.diag(scale) + LEAST_VARIANCE * (1 + mean**2))
    parts = (weights.sum(), _DOF + d % 2, mean, scale, poles)
    weight, dofs, means, scales, poles = (np.array([part]) for part in parts)
    return Mixture(weight, dofs, means, scales, poles, near.circular).recentred()


def _grown(bump: Mixture, rows: Folded, others: Floats, near: Mixture) -> tuple[Mixture, Floats]:
    """EM for one component, beside a fixed log density. Also gives its log odds at each row."""
    for _ in range(_STEPS):
        odds, before = bump.rough_logpdf(rows.points) - others, bump.weights[0]
        if (own := odds > -7).sum() < 2:
            break
        bump = bump_of(rows.points.compress(own, 1), rows.weights[own] * expit(odds[own]), near)
        if abs(bump.weights[0] / before - 1) < 0.003:
            break
    return bump, odds


class _Graph:
    """Each row points to its nearest neighbours, as the shape of `near` measures distance."""

    def __init__(self, rows: Folded, near: Mixture) -> None:
        points, lines, shape = rows.points, ~near.circular, near.scales[0]
        white = np.linalg.solve(np.linalg.cholesky(shape[np.ix_(lines, lines)]), points[lines])
        turns = np.exp(2j * np.arctan(points[~lines])) / np.sqrt(np.diag(shape)[~lines, None])
        places = np.vstack([white, turns.real, turns.imag]).T
        distances, self._wider = KDTree(places).query(places, 3 * _NEIGHBOURS)
        self.neighbours = self._wider[:, :_NEIGHBOURS]
        self._weights, self._sparser = rows.weights, (len(points) + 2) * np.log(2)
        log_volumes = len(points) * np.log(distances[:, _NEIGHBOURS - 1] + 1e-300)
        self._log_densities = np.log(rows.weights[self.neighbours].mean(1)) - log_volumes
        self.log_crowding = np.log(rows.weights[self.neighbours].min(1)) - log_volumes

    def island(self, own: Flags) -> Flags | None:
        """These rows and all that a chain of neighbours leads into them, if that makes an island.

        On a piece of a curve the chain goes on and on, and the rows of a tail point inwards.
        """
        if not own.any():
            return None
        # Rows that are much sparser are strays, which lead nowhere.
        alike = self._log_densities > np.median(self._log_densities[own]) - self._sparser
        while self._weights @ own < HEAVIEST:
            if not (joining := alike & ~own & (own[self._wider].sum(1) >= _LINKS)).any():
                return own if own[self.neighbours[own]].mean() > _SELF_CONTAINED else None
            own = own | joining
        return None

    def closed_sets(self) -> Iterator[Flags]:
        """Sets of rows whose very nearest neighbours are all within the set."""
        nearest = self.neighbours[:, : _NEIGHBOURS // 2]
        count, each = nearest.shape
        links = np.ones(count * each), nearest.ravel(), each * np.arange(count + 1)
        labels = connected_components(csr_array(links, (count, count)), connection="strong")[1]
        leaking = labels[(labels[nearest] != labels[:, None]).any(1)]
        return (labels == label for label in np.setdiff1d(labels, leaking))


def search(rows: Folded, mainland: Mixture) -> tuple[list[Mixture], Mixture]:
    """A component for each island, and a mixture for all else. The rows' weights sum to about 1.

    Most islands show in the graph of neighbours. In many columns a gap is hardly wider than the
    distance between neighbours, so more are tried wherever the rows most outnumber the density.
    """
    if len(rows.weights) < 3 * _NEIGHBOURS:  # a few rows hold nearly all the weight
        return [], mainland
    d, pooled = len(rows.points), np.tensordot(mainland.weights, mainland.scales, 1)
    near = replace(mainland.keep(np.zeros(1, int)), scales=pooled[None])
    graph, logs = _Graph(rows, near), mainland.rough_logpdf(rows.points)
    crowding, neighbours = graph.log_crowding.copy(), graph.neighbours
    order = np.argsort(logs)
    crowding[order[np.cumsum(rows.weights[order]) > 3 * HEAVIEST]] = -np.inf
    islands, others, misses, taken = [], mainland, 0, np.zeros(len(logs), bool)
    for closed in graph.closed_sets():
        own = None if taken[closed].any() else graph.island(closed)
        if own is not None and kish(rows.weights[own]) >= FEWEST_ROWS * rows.redundancy:
            bump = bump_of(rows.points.compress(own, 1), rows.weights[own], near)
            islands.append(blend([bump], [_CLAIM]))
            logs = np.logaddexp(logs, islands[-1].rough_logpdf(rows.points))
            taken |= own
    crowding[taken] = -np.inf
    for _ in range(_MOST_SEEDS):
        if misses >= _MOST_MISSES or not np.isfinite(crowding).any():
            break
        start = neighbours[np.argmax(crowding - logs[neighbours].max(1))]
        crowding[np.isin(neighbours, start).sum(1) > 2] = -np.inf
        bump = bump_of(rows.points.take(start, 1), rows.weights[start], near)
        bump, odds = _grown(bump, rows, logs, near)
        owned, gains = rows.weights * expit(odds) + 1e-100, np.logaddexp(0, odds)
        count = kish(owned)
        gain = (gains @ rows.weights / owned.sum() - 1) * count / rows.redundancy
        if count < FEWEST_ROWS or gain < 10 + (d + 1) * (d + 2) / 2:
            misses += 2
            continue
        if graph.island(odds > 0) is not None:
            islands.append(blend([bump], [_CLAIM]))
            crowding[odds > 0], misses = -np.inf, 0
        else:  # the mainland's mixture has missed something else, such as a tail
            others, misses = blend([others, bump], [1, 1]), misses + 1
        logs = logs + gains
    return islands, others

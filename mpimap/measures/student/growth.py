"""A blend that goes on learning from many more rows than its sample had.

The members in its heaviest chart become one mixture, which climbs on as a ladder does.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mpimap.arrays import Flags, Floats
from mpimap.backends.pool import Pool, by_columns
from mpimap.measures.folds import FOLDS, Folded, Piece, floored
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.chart import Chart, fitting_points
from mpimap.measures.student.em import Rows, stepped
from mpimap.measures.student.ladder import best_tails, split, with_dof
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.student.patches import HELD_OUT, TRAINING, Partition, Patches, still_reaching
from mpimap.measures.student.stacking import stacked

_PATCH_ROWS = 1500  # at least
_GROWTH = 2.0
_LARGEST = 3000  # components; evaluation costs in proportion
_ROWS_PER_PARAMETER = 30  # at least
_BATCH_ROWS = 250  # for each component
_SETTLING_STEPS, _AVERAGED_STEPS = 3, 8
_PULL = 0.3  # rows per column
_HELD_ROWS = 200_000
_CHANCE = 3.0  # in a summed held-out log density


class _Learner:
    """A mixture, and which of its components reach each patch. Its methods are collective."""

    def __init__(self, mixture: Mixture, patches: Patches, reaching: Flags, turn: int = 0) -> None:
        self.mixture, self._patches, self._reaching, self._turn = mixture, patches, reaching, turn
        self._masses = np.zeros(reaching.shape, np.float32)
        wanted = _BATCH_ROWS * len(mixture.weights) / patches.size * len(TRAINING)
        self._lots = min(2 ** max(round(math.log2(wanted)), 0), len(TRAINING))  # in a batch

    def step(self, lots: range, rate: float) -> None:
        sums = self._patches.expect(self.mixture, self._reaching, lots, self._masses)
        pull = _PULL * len(self.mixture.circular)
        self.mixture = stepped(self.mixture, sums, self._patches.size, rate, pull, 1.0)

    def _run(self, steps: int) -> list[Mixture]:
        """Steps on the next batches, which also show the components that miss a patch."""
        mixtures = []
        for _ in range(steps):
            self.step(TRAINING[self._turn * self._lots % len(TRAINING) :][: self._lots], 1)
            self._turn += 1
            mixtures.append(self.mixture)
        self._reaching = still_reaching(self._reaching, self._masses)
        return mixtures

    def converge(self) -> None:
        """The mean of the steps over all batches has none of a single batch's noise."""
        self._run(_SETTLING_STEPS)
        steps = self._run(max(len(TRAINING) // self._lots, _AVERAGED_STEPS))
        parts = zip(*((own.weights, own.means, own.scales) for own in steps), strict=True)
        weights, means, scales = (np.mean(part, axis=0) for part in parts)
        self.mixture = replace(
            self.mixture, weights=weights, means=means, scales=scales
        ).recentred()

    def split(self, size: int, rng: np.random.Generator) -> "_Learner":
        mixture, parents = split(self.mixture, size, rng)
        return _Learner(mixture, self._patches, self._reaching.take(parents, 1), self._turn)


def _climbed(learner: _Learner, held: Rows, most: int, seed: int, pool: Pool) -> _Learner:
    rng, best, best_score = np.random.default_rng([seed, 10]), learner, -math.inf
    while True:
        learner.converge()
        # Scores come from all components, since leaving any out would favour light tails.
        rung = best_tails(learner.mixture, held, pool)
        learner.mixture, count = rung.mixture, len(rung.mixture.weights)
        if (score := float(floored(rung.held_out) @ held.weights)) < best_score + _CHANCE:
            return best
        best, best_score = learner, score
        if count * math.sqrt(_GROWTH) > most:
            return best
        learner = learner.split(min(math.ceil(count * _GROWTH), most), rng)


def _on_mainland(blend: Blend, points: Floats) -> Flags:
    kept = np.ones(points.shape[1], bool)
    for islands in (chart for chart in blend.charts if chart.apart):
        logs = islands.logpdf(points)
        near = np.flatnonzero(logs > blend.product.logpdf(points) + np.log(blend.product_weight))
        kept[near] = logs[near] < blend.logpdf(points.take(near, 1)) - np.log(2)
    return kept


def _beside(old: Blend, chart: Chart, share: float, rows: float) -> Blend:
    """`chart` takes this share of the mainland's mass."""
    islands = [own for own in old.charts if own.apart]
    mass = share * (1 - sum(own.mixture.weights.sum() for own in islands))
    others = [own for own in old.charts if share < 1 and not own.apart]
    charts = (
        chart.with_weights(chart.mixture.weights * mass * (1 - 1 / rows)),
        *(own.with_weights(own.mixture.weights * (1 - share)) for own in others),
        *islands,
    )
    return Blend(old.columns, float(old.product_weight * (1 - share) + mass / rows), charts)


def _sorted(
    trial: Blend, chart: Chart, sample: Folded, pieces: Iterable[Piece], rows: float, pool: Pool
) -> tuple[Patches, Piece]:
    """The mainland's rows in the chart, and some of those in fold 0 as they were recorded."""
    circular, held = chart.mixture.circular, []

    def mapped() -> Iterator[Piece]:
        for whole in pieces:
            piece = whole.where(_on_mainland(trial, whole.points))
            few = piece.uniforms * rows < FOLDS * _HELD_ROWS
            held.append(piece.where(few & (piece.folds == 0)))
            yield replace(piece, points=fitting_points(chart.warps, circular, piece.points)[0])

    images = fitting_points(chart.warps, circular, sample.points)[0]
    depth = int(np.log2(max(min(rows / _PATCH_ROWS, images.shape[1] / 8), 1)))
    patches = Patches(Partition.of(images, circular, depth), mapped(), pool)
    return patches, Piece.joined([piece for share in pool.gather(held) for piece in share])


def grown(
    trial: Blend,
    final: Blend,
    sample: Folded,
    pieces: Iterable[Piece],
    rows: float,
    effort: float,
    seed: int,
    pool: Pool,
) -> tuple[Blend, Blend]:
    """A trial base that has not seen fold 0, and a final one. Collective.

    `pieces` holds this rank's rows. The weights of all ranks' sum to about `rows`.
    """
    chart = max((c for c in trial.charts if not c.apart), key=lambda c: c.mixture.weights.sum())
    start, d = chart.mixture, len(trial.columns)
    patches, held = _sorted(trial, chart, sample, pieces, rows, pool)
    images = fitting_points(chart.warps, start.circular, held.points)[0]
    usual = start.tails[0][np.bincount(start.tails[1], start.weights).argmax()]
    start = with_dof(replace(start, weights=start.weights / start.weights.sum()), usual)
    most = min(_LARGEST * effort, patches.size / (_ROWS_PER_PARAMETER * (d + 1) * (d + 2) / 2))
    learner = _Learner(start, patches, patches.everywhere(start))
    learner = _climbed(learner, Rows(images, held.weights, 0), int(most), seed, pool)

    learnt = Chart(chart.warps, learner.mixture)
    rivals = trial, _beside(trial, learnt, 1, rows)
    logs = np.array([by_columns(rival.logpdf, held.points, pool) for rival in rivals])
    share = stacked(logs, held.weights, np.array([1, 0]), _CHANCE / held.weights.sum())[1]
    if not share:
        return trial, final
    learner.step(HELD_OUT, 1 / FOLDS)
    polished = Chart(chart.warps, learner.mixture.recentred())
    return _beside(trial, learnt, share, rows), _beside(final, polished, share, rows)

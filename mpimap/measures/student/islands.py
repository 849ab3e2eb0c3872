"""Small clusters that lie apart from the other rows.

A ladder splits its components by weight, so it seldom finds these, and it spoils its tails to
reach them. They are found first, among the rows that a sketch of the rest finds unlikely. Each
then has a mixture of its own, with just the mass of its rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mpimap.arrays import Flags, Floats, choose, kish
from mpimap.backends.halton import Halton
from mpimap.backends.pool import Pool
from mpimap.measures.columns import inside
from mpimap.measures.folds import FOLDS, Folded, Rarity, thinned
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.chart import Chart, fitting_points
from mpimap.measures.student.em import Rows, improve
from mpimap.measures.student.island_search import FEWEST_ROWS, HEAVIEST, bump_of, search
from mpimap.measures.student.ladder import climb, sketch, with_dof
from mpimap.measures.student.mixture import Mixture, blend
from mpimap.measures.warp import Warp

_SKETCH_ROWS = 2**14
_SEARCHED_ROWS = 400  # the least likely are all searched, and ever fewer of the others
_ROWS_PER_PARAMETER = 8  # from which an island may have several components
_LARGEST, _STEPS, _DRAWS = 32, 8, 2**10


def _fitted(bump: Mixture, rows: Folded, seed: int) -> Mixture:
    """A mixture of unit weight for an island's rows."""
    d, count = len(rows.points), kish(rows.weights)
    shares = rows.weights / rows.weights.sum()
    mixture = bump_of(rows.points, shares, bump)
    most = min(int(count / rows.redundancy / (_ROWS_PER_PARAMETER * (d + 2))), _LARGEST)
    held = rows.folds == rows.folds[0]
    if most < 2 or held.mean() > 0.5:  # too few rows to tell whether it is plump or thin
        thin = with_dof(bump_of(rows.points, shares, mixture, 0.02), 6 + d % 2)
        return blend([mixture, thin], [0.5, 0.5])
    weights = (rows.weights * (count / rows.redundancy / rows.weights.sum())).astype(np.float32)
    training, validation, both = (
        Rows(rows.points.compress(own, 1), weights[own], d) for own in (~held, held, held | ~held)
    )
    rungs = climb(mixture, training, validation, most, [seed, 8], Pool())
    best = max(rungs, key=lambda rung: float(rung.held_out @ validation.weights))
    return improve(best.mixture, both, _STEPS, len(both), 0, Pool())


@dataclass(frozen=True)
class _Ends:
    """Each column's outermost values, for rows that a skewed column's wide components cover."""

    values: Floats  # (2, dimension, marks), rising outwards: −x at the lower end, then x
    shares: Floats  # (marks,)

    @classmethod
    def of(cls, rows: Folded) -> "_Ends":
        d, count = rows.points.shape
        ranks = np.unique(np.geomspace(1, max(count / (100 * d), 1), 20).astype(int))[::-1]
        ordered = np.sort(rows.points)
        return cls(np.array([-ordered[:, ranks - 1], ordered[:, -ranks]]), 2 * d * ranks / count)

    def rarity(self, points: Floats) -> Floats:
        found = np.ones(points.shape[1])
        for sign, side in zip((-1, 1), self.values, strict=True):
            for values, marks in zip(points, side, strict=True):
                far = np.flatnonzero(values > marks[0] if sign > 0 else values < -marks[0])
                own = np.interp(sign * values[far], marks, self.shares)
                found[far] = np.minimum(found[far], own)
        return found


@dataclass(frozen=True)
class Islands:
    """The mixtures and `rows` are in the chart that `warps` make."""

    warps: tuple[Warp, ...]
    sketch: Mixture  # of the mainland
    bumps: Sequence[Mixture] = ()  # one component for each island
    rows: Folded | None = None  # in which they were found; the weights sum to 1
    members: Sequence[Floats] = ()  # some rows of each island, as they were recorded

    def _mapped(self, rows: Folded) -> Folded:
        points = fitting_points(self.warps, self.sketch.circular, rows.points)[0]
        return Folded(points, rows.weights / rows.weights.sum(), rows.folds, rows.redundancy)

    @cached_property
    def _whole(self) -> Mixture:
        return blend([self.sketch, *self.bumps], np.ones(1 + len(self.bumps)).tolist())

    def _owners(self, points: Floats) -> Floats:
        """Each point's island, or −1."""
        owners, best = np.full(points.shape[1], -1), self.sketch.rough_logpdf(points)
        for number, bump in enumerate(self.bumps):
            logs = bump.rough_logpdf(points)
            owners[logs > best], best = number, np.maximum(logs, best)
        return owners

    def rarity(self, sample: Folded) -> Rarity:
        """How to tell the share of the rows that are as unlikely as a given one."""
        mapped = self._mapped(sample)
        logs = self._whole.rough_logpdf(mapped.points)
        order = np.argsort(logs)
        ranks = np.unique(np.geomspace(1, len(logs), 40).astype(int)) - 1
        marks = logs[order[ranks]]
        shares = np.maximum(np.cumsum(mapped.weights[order])[ranks], 1 / len(logs))
        ends = _Ends.of(mapped)
        masses = np.array([*(bump.weights[0] for bump in self.bumps), 1])

        def rarity(points: Floats) -> Floats:
            points = fitting_points(self.warps, self.sketch.circular, points)[0]
            found = np.interp(self._whole.rough_logpdf(points), marks, shares)
            found = np.minimum(found, ends.rarity(points))
            # However dense an island is, enough of its rows must be kept to weigh it.
            return np.minimum(found, masses[self._owners(points)]) if self.bumps else found

        return rarity

    def searched(self, rows: Folded, seed: int) -> "Islands":
        """With the islands in these rows. Those that it knows only help to choose the rows."""
        rarities, mapped = self.rarity(rows)(rows.points), self._mapped(rows)
        uniforms = np.random.default_rng([seed, 7]).random(len(rarities))
        kept, weights = thinned(mapped.weights, rarities, _SEARCHED_ROWS, uniforms)
        few = replace(mapped.where(kept), weights=weights)
        bumps, others = search(few, self.sketch)
        found = Islands(self.warps, others, bumps, mapped)
        points, owners = rows.where(kept).points, found._owners(few.points)
        return replace(found, members=[points.compress(owners == k, 1) for k in range(len(bumps))])

    def on_mainland(self, sample: Folded) -> Flags:
        return self._owners(self._mapped(sample).points) < 0

    def beside(self, mainland: Blend, fold: int | None, seed: int) -> Blend:
        """The mainland and one more chart, which is fitted without the rows of this fold."""
        assert self.rows
        columns = mainland.columns
        rows = self.rows.where(self.rows.folds != (FOLDS if fold is None else fold))
        owners, mixtures, shares, rest = self._owners(rows.points), [], [], 1.0
        uniforms = Halton(len(columns) + 1, _DRAWS, (seed, 9)).points(0, _DRAWS)
        for number, bump in enumerate(self.bumps):
            if len((own := rows.where(owners == number)).weights) > 2:
                mixtures.append(mixture := _fitted(bump, own, seed))
                chosen = choose(mixture.weights, uniforms[0])
                draws = Chart(self.warps, mixture).draw(chosen, uniforms[1:], uniforms[:0])
                within = max(inside(columns, draws).mean(), 0.01)
                share = own.weights.sum() / rows.weights.sum()
                shares.append(share / within)
                rest -= share
        if not mixtures:
            return mainland
        charts = [chart.with_weights(chart.mixture.weights * rest) for chart in mainland.charts]
        charts.append(Chart(self.warps, blend(mixtures, shares), apart=True))
        return Blend(columns, float(mainland.product_weight * rest), tuple(charts))


def find_islands(
    sample: Folded,
    warps: tuple[Warp, ...],
    circular: Flags,
    outskirts: Callable[[Rarity], Folded] | None,
    seed: int,
) -> Islands | None:
    """`outskirts` thins all rows by their rarity, if the sample does not hold them all."""
    if HEAVIEST * len(sample.weights) < FEWEST_ROWS:
        return None
    points = fitting_points(warps, circular, sample.points[:, :_SKETCH_ROWS])[0]
    weights = (sample.weights[:_SKETCH_ROWS] / sample.redundancy).astype(np.float32)
    doublings = int(np.clip(np.log2(len(weights) / 40 / len(points)), 3, 5))
    rough = sketch(Rows(points, weights, len(points)), circular, doublings, [seed, 7])
    # A light component may be on an island, which would then not look unlikely.
    mainland = rough.keep(rough.weights > min(HEAVIEST, 0.3 / 2**doublings))
    islands = Islands(warps, mainland).searched(sample, seed)
    if outskirts:
        islands = islands.searched(outskirts(islands.rarity(sample)), seed)
    if not islands.bumps:
        return None
    # Where the islands are most of the rows, or all that varies, there is no mainland to set apart.
    rest = sample.where(islands.on_mainland(sample))
    ample = rest.weights.sum() > sample.weights.sum() / 2
    return islands if ample and np.ptp(rest.points, axis=1).all() else None

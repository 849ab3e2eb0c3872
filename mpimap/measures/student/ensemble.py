"""The mixture base: ladders in two charts, stacked on held-out rows and then fitted to all."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from mpimap.arrays import Flags, Floats
from mpimap.backends.pool import Pool
from mpimap.measures.columns import Column
from mpimap.measures.folds import FOLDS, Folded, Rarity
from mpimap.measures.margins import Margin
from mpimap.measures.product import Product
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.chart import Chart, fitting_points
from mpimap.measures.student.edges import Edge, Mend, find_edges, mends_for
from mpimap.measures.student.em import Rows, improve
from mpimap.measures.student.islands import find_islands
from mpimap.measures.student.ladder import Rung, climb, first, with_fitted_tails
from mpimap.measures.student.mixture import blend
from mpimap.measures.student.patches import Reach
from mpimap.measures.student.recipes import (
    Member,
    Recipe,
    affordable_members,
    recipe_shares,
    recipes_of,
)
from mpimap.measures.student.tails import with_held_tails
from mpimap.measures.warp import Warp

_MEMBERS = 4  # ladders in each chart; their average is much better than any one
_LARGEST = 288  # components in a rung
_SMALL = 600  # rows
_TOLERANCE = 0.012  # over √rows: the held-out score that may be given up to drop a recipe
_CHANCE = 3.0  # in the summed held-out log density of one column
_PULLS = (0.9, 0.15)  # rows per column; smooth data like the first, and clustered data the second
_MOST_HELD_OUT = 30_000
_COMPONENTS = 700  # in the whole base, about; evaluation costs in proportion
_POLISH_STEPS, _POLISH_ROWS = 8, 100  # the rows in a batch, for each component
_CHARGE = 1.5  # in the summed held-out log density, for each parameter of a warp


@dataclass(frozen=True)
class _View:
    """The sample in one chart."""

    warps: tuple[Warp, ...]
    circular: Flags
    sample: Folded
    parameters: float = 0  # of the warps

    @cached_property
    def _mapped(self) -> tuple[Floats, Floats]:
        return fitting_points(self.warps, self.circular, self.sample.points)

    def rows(self, chosen: Flags, member: int) -> Rows:
        weights = (self.sample.weights[chosen] / self.sample.redundancy).astype(np.float32)
        return Rows(
            self._mapped[0].compress(chosen, 1), weights, _PULLS[member % 2] * len(self.warps)
        )

    def log_jacobian(self, chosen: Flags) -> Floats:
        return self._mapped[1][chosen]


def _validating(sample: Folded, fold: int) -> Flags:
    """As many of a fold's rows as it takes to choose between mixtures."""
    held = sample.folds == fold
    return held & (np.cumsum(held) <= _MOST_HELD_OUT)


def trial_count(sample: Folded, effort: float) -> int:
    """One fold is too few to validate on if rows are few, and sooner so with few columns."""
    few = sample.size < _SMALL * max(10 / len(sample.points) ** 2, 1)
    return FOLDS if few and effort >= 1 else 1


def optimism(warps: Sequence[Warp], size: float) -> float:
    """Warps have seen the held-out rows, so their inner knots are charged, much as Akaike would."""
    return _CHARGE * sum(len(warp.knots) - 2 for warp in warps) / size


class Ensemble:
    """Collective, as are its methods. Each trial base has not seen the fold of its number."""

    def __init__(
        self,
        sample: Folded,
        margins: Sequence[Margin],
        columns: tuple[Column, ...],
        effort: float,
        seed: int,
        pool: Pool,
        outskirts: Callable[[Rarity], Folded] | None = None,
    ) -> None:
        self._columns, self._seed, self._pool = columns, seed, pool
        self.trials = trial_count(sample, effort)
        circular = np.array([margin.periodic for margin in margins])
        straight = tuple(margin.standardised() for margin in margins)
        self._islands = find_islands(sample, straight, circular, outskirts, seed)
        self.island_rows = tuple(self._islands.members if self._islands else ())
        if self._islands:
            sample = sample.where(self._islands.on_mainland(sample))
            margins = [margin.of(sample, axis) for axis, margin in enumerate(margins)]
        self._sample, self._margins = sample, margins
        self._held = [_validating(sample, fold) for fold in range(self.trials)]
        self._views = [_View(tuple(map(Margin.standardised, margins)), circular, sample)]
        if not circular.all():
            warps, parameters = zip(*map(Margin.normal_scores, margins), strict=True)
            self._views.append(_View(warps, circular, sample, sum(parameters)))

        recipes = self._climb(effort)
        weights = np.hstack([sample.weights[rows] for rows in self._held])
        # With few columns a rough mixture often gains a little by chance, and its spikes show.
        by_chance = _CHANCE / len(columns) * sample.redundancy / weights.sum()
        self.tolerance = _TOLERANCE / math.sqrt(sample.size) + by_chance
        logs, floor = self._held_out(recipes), 1 / (sample.size + 20)
        shares = recipe_shares(recipes, logs, weights, self.tolerance, floor)
        self._chosen = [pair for pair in zip(recipes, shares, strict=True) if pair[1]]
        self._members = affordable_members(recipes, shares, _COMPONENTS * effort)

    def _climb(self, effort: float) -> list[Recipe]:
        sample, pool, charts = self._sample, self._pool, range(len(self._views))
        members = max(round(_MEMBERS * min(effort, math.sqrt(effort))), self.trials)
        supported = sample.size / (len(self._columns) + 2)
        most = max(int(min(_LARGEST * math.sqrt(effort), supported)), 1)

        def ladder(task: tuple[int, int], team: Pool) -> list[Rung]:
            view, number, fold = self._views[task[0]], task[1], task[1] % self.trials
            rows = view.rows(sample.folds != fold, number), view.rows(self._held[fold], number)
            start = first(rows[0], view.circular)
            return list(climb(start, *rows, most, [self._seed, 2, *task], team))

        tasks = list(product(charts, range(members)))
        ladders = pool.map(ladder, tasks, group_size=max(pool.size // len(tasks), 1))
        return [r for c in charts for r in recipes_of(c, ladders[c * members :][:members])]

    def _held_out(self, recipes: list[Recipe]) -> Floats:
        """The log densities of the product and of each recipe, at each trial's held-out rows."""
        sample, columns = self._sample, self._columns
        floor = np.hstack([Product(columns).logpdf(sample.points[:, rows]) for rows in self._held])
        floor -= optimism([column.to_unit for column in columns], sample.size)
        if not any(column.periodic for column in columns):
            floor -= 50  # its maps are made for grids; only on a circle is it needed as a floor
        shifts = [
            np.hstack([view.log_jacobian(rows) for rows in self._held])
            - _CHARGE * view.parameters / sample.size
            for view in self._views
        ]
        return np.array([floor, *(r.held_out(self.trials) + shifts[r.chart] for r in recipes)])

    def _trial_members(self, fold: int) -> list[Member]:
        if self.trials == 1:
            return self._members
        return [recipe.member(fold, share) for recipe, share in self._chosen]

    def trial(self, fold: int) -> Blend:
        return self._blend(self._mended(self._trial_members(fold)), fold)

    def guide(self, product_share: float) -> Blend:
        """A trial base of which the product has this share, to bound importance weights."""
        trial = self.trial(0)
        weight = trial.term_weights[1:].sum() * product_share / (1 - product_share)
        return replace(trial, product_weight=float(weight))

    def final(self) -> Blend:
        def polish(member: Member, team: Pool) -> Member:
            rows = self._views[member.chart].rows(self._sample.folds >= 0, member.number)
            # Where quarters of the rows are ample, the last four steps average over them.
            ample = rows.size > 4 * _POLISH_ROWS * len(member.mixture.weights)
            steps, batch = (12, len(rows) // 4) if ample else (_POLISH_STEPS, len(rows))
            reach = Reach.if_it_pays(rows, member.mixture, team)
            mixture = improve(member.mixture, rows, steps, batch, 0, team, reach)
            if mixture.scales.size < rows.size / 100 and len(mixture.weights) <= 8:
                mixture = with_fitted_tails(mixture, rows, team)
            return replace(member, mixture=mixture)

        costs = [len(member.mixture.weights) for member in self._members]
        group_size = max(self._pool.size // len(costs), 1)
        charts = self._mended(self._pool.map(polish, self._members, costs, group_size))
        charts = with_held_tails(charts, self._margins, self._edges)
        return self._blend(charts, None)

    def _charts(self, members: list[Member]) -> dict[int, Chart]:
        charts = {}
        for number, view in enumerate(self._views):
            if own := [member for member in members if member.chart == number]:
                mixture = blend([m.mixture for m in own], [m.share for m in own])
                charts[number] = Chart(view.warps, mixture)
        return charts

    @cached_property
    def _edges(self) -> list[Edge]:
        return [edge for pair in enumerate(self._margins) for edge in find_edges(*pair)]

    @cached_property
    def _mends(self) -> list[tuple[int, Mend]]:
        """For each chart, those that do not validate clearly worse."""
        sample, found = self._sample, []
        trials = [self._charts(self._trial_members(fold)) for fold in range(self.trials)]
        rows = [(sample.points.compress(own, 1), sample.weights[own]) for own in self._held]
        for number in trials[0]:
            charts = [own[number] for own in trials]
            for mend in mends_for(self._edges, self._views[-1].warps if number == 0 else None):
                mended = list(map(mend, charts))
                parts = zip(charts, mended, rows, strict=True)
                changes = np.hstack([mend.changes(old, new, *own) for old, new, own in parts])
                if changes.sum() > -mend.doubt * np.sqrt(changes @ changes * sample.redundancy):
                    found.append((number, mend))
                    charts = mended
        return found

    def _mended(self, members: list[Member]) -> list[Chart]:
        charts = self._charts(members)
        for number, mend in self._mends:
            charts[number] = mend(charts[number])
        return list(charts.values())

    def _blend(self, charts: list[Chart], fold: int | None) -> Blend:
        """The mainland's charts, with the product and the islands."""
        rest = 1 - sum(share for _, share in self._chosen)
        mainland = Blend(self._columns, float(rest), tuple(charts))
        return self._islands.beside(mainland, fold, self._seed) if self._islands else mainland

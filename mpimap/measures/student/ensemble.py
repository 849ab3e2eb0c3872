"""The mixture base: ladders in two charts, stacked on held-out rows and then fitted to all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from mpimap.arrays import Flags, Floats
from mpimap.backends.pool import Pool
from mpimap.measures.columns import Column
from mpimap.measures.folds import FOLDS, Folded
from mpimap.measures.margins import Margin
from mpimap.measures.product import Product
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.chart import Chart, chart_points
from mpimap.measures.student.edges import Edge, find_edges, held_out_changes, sharpened
from mpimap.measures.student.em import Rows, improve
from mpimap.measures.student.ladder import Rung, climb, with_fitted_tails
from mpimap.measures.student.mixture import Mixture, blend
from mpimap.measures.student.stacking import stacked
from mpimap.measures.warp import Warp

_MEMBERS = 4  # ladders in each chart; their average is much better than any one
_LARGEST = 288  # components in a rung
_SMALL = 600  # rows
_TOLERANCE = 0.012  # over √rows: the held-out score that may be given up to drop a recipe
_CHANCE = 3.0  # in the summed held-out log density of one column
_PULLS = (0.3, 0.05)  # rows per column; smooth data like the first, and clustered data the second
_MEMBERS_PER_SHARE = 1.5
_COMPONENTS = 700  # in the whole base, about; evaluation costs in proportion
_POLISH_STEPS = 8


@dataclass(frozen=True)
class _View:
    """The sample in one chart."""

    warps: tuple[Warp, ...]
    circular: Flags
    sample: Folded

    @cached_property
    def _mapped(self) -> tuple[Floats, Floats]:
        points, log_jacobian = chart_points(self.warps, self.circular, self.sample.points)
        single = points.clip(-1e6, 1e6).astype(np.float32)
        return single, np.broadcast_to(log_jacobian, single.shape[1])

    def rows(self, chosen: Flags, member: int) -> Rows:
        weights = (self.sample.weights[chosen] / self.sample.redundancy).astype(np.float32)
        return Rows(
            self._mapped[0].compress(chosen, 1), weights, _PULLS[member % 2] * len(self.warps)
        )

    def log_jacobian(self, chosen: Flags) -> Floats:
        return self._mapped[1][chosen]


@dataclass(frozen=True)
class _Member:
    chart: int
    number: int
    share: float
    mixture: Mixture


def trial_count(sample: Folded, effort: float) -> int:
    """One fold is too few to validate on if rows are few, and sooner so with few columns."""
    few = sample.size < _SMALL * max(10 / len(sample.points) ** 2, 1)
    return FOLDS if few and effort >= 1 else 1


def optimism(warps: Sequence[Warp], size: float) -> float:
    """Warps have seen the held-out rows, so their inner knots are charged, much as Akaike would."""
    return 1.5 * sum(len(warp.knots) - 2 for warp in warps) / size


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
    ) -> None:
        self._sample, self._margins, self._columns, self._pool = sample, margins, columns, pool
        circular = np.array([margin.periodic for margin in margins])
        charts = [Margin.standardised, Margin.normal_scores][: 1 if circular.all() else 2]
        self._views = [_View(tuple(map(chart, margins)), circular, sample) for chart in charts]
        self._budget = _COMPONENTS * effort
        self.trials = trial_count(sample, effort)
        members = max(round(_MEMBERS * min(effort, math.sqrt(effort))), self.trials)
        most = max(min(int(_LARGEST * math.sqrt(effort)), int(sample.size / (len(margins) + 2))), 1)

        def ladder(task: tuple[int, int], team: Pool) -> list[Rung]:
            view, held = self._views[task[0]], sample.folds == task[1] % self.trials
            rows = view.rows(~held, task[1]), view.rows(held, task[1])
            return list(climb(*rows, circular, most, [seed, 2, *task], team))

        tasks = [(chart, member) for chart in range(len(charts)) for member in range(members)]
        ladders = pool.map(ladder, tasks, group_size=max(pool.size // len(tasks), 1))
        self._choose([ladders[start : start + members] for start in range(0, len(tasks), members)])

    def _choose(self, ladders: list[list[list[Rung]]]) -> None:
        """Stack the *recipes*: a chart and a rung, averaged over the ladders of each fold."""
        sample, trials = self._sample, range(self.trials)
        held = [sample.folds == fold for fold in trials]
        logs = [np.hstack([Product(self._columns).logpdf(sample.points[:, rows]) for rows in held])]
        logs[0] -= optimism([column.to_unit for column in self._columns], sample.size)
        if not any(column.periodic for column in self._columns):
            logs[0] -= 50  # its maps are made for grids; only on a circle is it needed as a floor
        recipes = []
        for chart, (view, own) in enumerate(zip(self._views, ladders, strict=True)):
            log_jacobian = np.hstack([view.log_jacobian(rows) for rows in held])
            log_jacobian -= optimism(view.warps, sample.size)
            for height in range(max(map(len, own))):
                rungs = [ladder[min(height, len(ladder) - 1)] for ladder in own]
                by_fold = [_mean_density(rungs[fold :: self.trials]) for fold in trials]
                logs.append(np.hstack(by_fold) + log_jacobian)
                recipes.append((chart, rungs))
        weights = np.hstack([sample.weights[rows] for rows in held])
        costs = np.array(
            [np.inf, *(len(rungs[0].mixture.weights) + chart / 2 for chart, rungs in recipes)]
        )
        # With few columns a rough mixture often gains a little by chance, and its spikes show.
        by_chance = _CHANCE / len(self._columns) * sample.redundancy / weights.sum()
        self.tolerance = _TOLERANCE / math.sqrt(sample.size) + by_chance
        shares = stacked(np.array(logs), weights, costs, self.tolerance)
        if not shares[1:].any():
            shares[1 + np.argmax(np.array(logs[1:]) @ weights)] = 0.01
        product_weight = max(shares[0], 1 / (sample.size + 20))
        shares = shares[1:] / shares[1:].sum() * (1 - min(product_weight, 0.99))
        self._members: list[_Member] = []
        self._by_fold: list[_Member] = []
        turn = 0
        for share, (chart, rungs) in zip(shares, recipes, strict=True):
            # A recipe of little weight needs few members to average out their noise.
            affordable = self._budget / len(rungs[0].mixture.weights)
            count = math.ceil(share * min(_MEMBERS_PER_SHARE * len(rungs), affordable))
            count = min(count, len(rungs))
            for number in (np.arange(count) + turn) % len(rungs):
                self._members.append(_Member(chart, number, share / count, rungs[number].mixture))
            turn += count
            if share and self.trials > 1:
                for fold in trials:
                    self._by_fold.append(_Member(chart, fold, share, rungs[fold].mixture))

    def _trial_members(self, fold: int) -> list[_Member]:
        return [member for member in self._by_fold if member.number == fold] or self._members

    def trial(self, fold: int) -> Blend:
        return self._assemble(self._trial_members(fold))

    def guide(self, product_share: float) -> Blend:
        """A trial base of which the product has this share, to bound importance weights."""
        trial = self.trial(0)
        weight = trial.term_weights[1:].sum() * product_share / (1 - product_share)
        return replace(trial, product_weight=float(weight))

    def final(self) -> Blend:
        def polish(member: _Member, team: Pool) -> _Member:
            rows = self._views[member.chart].rows(self._sample.folds >= 0, member.number)
            mixture = improve(member.mixture, rows, _POLISH_STEPS, len(rows), 0, team)
            if mixture.scales.size < rows.size / 100 and len(mixture.weights) <= 8:
                mixture = with_fitted_tails(mixture, rows, team)
            return replace(member, mixture=mixture)

        costs = [len(member.mixture.weights) for member in self._members]
        group_size = max(self._pool.size // len(costs), 1)
        return self._assemble(self._pool.map(polish, self._members, costs, group_size))

    def _charts(self, members: list[_Member]) -> dict[int, Chart]:
        charts = {}
        for number, view in enumerate(self._views):
            if own := [member for member in members if member.chart == number]:
                mixture = blend([m.mixture for m in own], [m.share for m in own])
                charts[number] = Chart(view.warps, mixture)
        return charts

    @cached_property
    def _edges(self) -> list[tuple[int, Edge]]:
        """Each chart's edges, but for those that validate clearly worse when sharpened."""
        sample, found = self._sample, []
        edges = [
            edge for axis, margin in enumerate(self._margins) for edge in find_edges(margin, axis)
        ]
        trials = [self._charts(self._trial_members(fold)) for fold in range(self.trials)]
        held = [sample.folds == fold for fold in range(self.trials)]
        rows = [(sample.points.compress(own, 1), sample.weights[own]) for own in held]
        for number, edge in product(trials[0], edges):
            pairs = zip(trials, rows, strict=True)
            changes = np.hstack(
                [held_out_changes(charts[number], edge, *own) for charts, own in pairs]
            )
            if changes.sum() > -2 * np.sqrt(changes @ changes * sample.redundancy):
                found.append((number, edge))
        return found

    def _assemble(self, members: list[_Member]) -> Blend:
        charts = self._charts(members)
        for number, edge in self._edges:
            charts[number] = sharpened(charts[number], edge)
        rest = 1 - sum(member.share for member in members)
        return Blend(self._columns, rest, tuple(charts.values()))


def _mean_density(rungs: list[Rung]) -> Floats:
    logs = np.array([rung.held_out for rung in rungs])
    peak = logs.max(0)
    return peak + np.log(np.exp((logs - peak).clip(-60)).mean(0))

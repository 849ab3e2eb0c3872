"""Which of the ladders' mixtures make up the base, and with what shares."""

import math
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.student.ladder import Rung
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.student.stacking import stacked

_MEMBERS_PER_SHARE = 1.5


@dataclass(frozen=True)
class Member:
    chart: int
    number: int  # of its ladder, which has not seen the fold of that number modulo the trials
    share: float
    mixture: Mixture


@dataclass(frozen=True)
class Recipe:
    """The rungs of one height in a chart's ladders. Their average is much better than any one."""

    chart: int
    rungs: list[Rung]

    @property
    def components(self) -> int:
        return len(self.rungs[0].mixture.weights)

    def held_out(self, trials: int) -> Floats:
        """For each fold in turn, the log of the mean density of the rungs that have not seen it."""
        return np.hstack([_mean_density(self.rungs[fold::trials]) for fold in range(trials)])

    def member(self, number: int, share: float) -> Member:
        return Member(self.chart, number, share, self.rungs[number].mixture)


def _mean_density(rungs: list[Rung]) -> Floats:
    logs = np.array([rung.held_out for rung in rungs])
    peak = logs.max(0)
    return peak + np.log(np.exp((logs - peak).clip(-60)).mean(0))


def recipes_of(chart: int, ladders: list[list[Rung]]) -> list[Recipe]:
    """A ladder that stopped early stays on its last rung."""
    return [
        Recipe(chart, [ladder[min(height, len(ladder) - 1)] for ladder in ladders])
        for height in range(max(map(len, ladders)))
    ]


def recipe_shares(
    recipes: list[Recipe], logs: Floats, weights: Floats, tolerance: float, floor: float
) -> Floats:
    """`logs` has the held-out log densities of the product, and then of each recipe.

    The shares leave the product at least `floor`.
    """
    costs = np.array([np.inf, *(recipe.components + recipe.chart / 2 for recipe in recipes)])
    shares = stacked(logs, weights, costs, tolerance)
    if not shares[1:].any():
        shares[1 + np.argmax(logs[1:] @ weights)] = 0.01
    return shares[1:] / shares[1:].sum() * (1 - np.clip(shares[0], floor, 0.99))


def affordable_members(recipes: list[Recipe], shares: Floats, components: float) -> list[Member]:
    """A recipe of little weight needs few members to average out their noise."""
    members: list[Member] = []
    for recipe, share in zip(recipes, shares, strict=True):
        ladders = len(recipe.rungs)
        wanted = share * min(_MEMBERS_PER_SHARE * ladders, components / recipe.components)
        count = min(math.ceil(wanted), ladders)
        numbers = (np.arange(count) + len(members)) % ladders
        members += [recipe.member(number, share / count) for number in numbers]
    return members

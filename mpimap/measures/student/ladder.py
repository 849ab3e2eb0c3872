"""Mixtures of growing size, each made by splitting components of the one before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import digamma

from mpimap.arrays import Floats, Ints
from mpimap.backends.pool import Pool, by_columns
from mpimap.measures.folds import floored
from mpimap.measures.student.em import Rows, improve
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.student.patches import Reach

_GROWTH = 1.5
_STEPS = 12  # of EM on each rung; a rung need not converge, since the next goes on from it
_OFFSET = 0.8  # of each half of a split component, in standard deviations
_FEW = 8  # components up to which several splits are tried
_TRIES, _TRY_STEPS, _TRY_ROWS = 4, 8, 1000
_PATIENT = 30  # components up to which one worse rung is forgiven
_MANY, _STEEP = 128, 0.03  # past _MANY components, a rung must gain this much on the one before
_DOFS = np.array([3.0, 5, 8, 14, 30, 100, 500, 5000])


@dataclass(frozen=True)
class Rung:
    mixture: Mixture
    held_out: Floats  # the log density of each validation row, in the chart's coordinates


def _dofs(dimension: int) -> Floats:
    """With dof + dimension even, a Student density is a whole power, which evaluates fastest."""
    return _DOFS + (_DOFS + dimension) % 2


def first(rows: Rows, circular: Floats) -> Mixture:
    """One component, from which a ladder can start in a chart of unit scale."""
    d = len(circular)
    turns = np.exp(2j * np.arctan(rows.points[circular])) @ rows.weights
    poles = np.zeros((1, d))
    poles[0, circular] = np.tan(np.angle(turns) / 2).clip(-1e6, 1e6)
    return Mixture(np.ones(1), _dofs(d)[[4]], np.zeros((1, d)), np.eye(d)[None], poles, circular)


def split(mixture: Mixture, size: int, rng: np.random.Generator) -> tuple[Mixture, Ints]:
    """Halve components, chosen by weight, across a random direction that leans to the longest.

    Also gives the component that each one comes from.
    """
    count, d = mixture.means.shape
    chosen = np.argsort(-np.log(mixture.weights) - rng.gumbel(size=count))[: size - count]
    grown = mixture.keep(parents := np.r_[np.arange(count), chosen])
    scales, random = mixture.scales[chosen], rng.normal(size=(len(chosen), d))
    direction = np.einsum("kab,kb->ka", scales, random)
    shift = _OFFSET * direction / np.sqrt((direction * random).sum(1, keepdims=True))
    for halves, sign in ((chosen, 1), (np.arange(count, count + len(chosen)), -1)):
        grown.weights[halves] /= 2
        grown.means[halves] += sign * shift
        grown.scales[halves] -= shift[:, :, None] * shift[:, None, :]
    return grown, parents


def with_dof(mixture: Mixture, dof: float) -> Mixture:
    """Other tails, about the same bulk: the mean log radius stays as it is."""
    old = mixture.dofs[:, None, None]
    factor = old / dof * np.exp(digamma(dof / 2) - digamma(old / 2))
    return replace(mixture, dofs=np.full_like(mixture.dofs, dof), scales=mixture.scales * factor)


def _nearby_dofs(mixture: Mixture) -> list[float]:
    """Its own degrees of freedom, then the next fewer and the next more."""
    dofs, own = np.unique(np.r_[_DOFS[0], _dofs(len(mixture.circular))]), mixture.dofs[0]
    return [own, *dofs[dofs < own][-1:], *dofs[dofs > own][:1]]


def best_tails(mixture: Mixture, validation: Rows, team: Pool) -> Rung:
    """This mixture, or one with tails a step heavier or lighter if they validate better."""
    options = [mixture, *(with_dof(mixture, dof) for dof in _nearby_dofs(mixture)[1:])]
    logs = by_columns(
        lambda x: np.array([o.rough_logpdf(x) for o in options]), validation.points, team
    )
    changes = (logs - logs[0]) * validation.weights
    # Heavier tails must gain a standard error, and lighter ones need only gain.
    heavier = [option.dofs.sum() < mixture.dofs.sum() for option in options]
    best = int(np.argmax(changes.sum(1) - heavier * np.sqrt((changes**2).sum(1))))
    return Rung(options[best], logs[best])


def with_fitted_tails(mixture: Mixture, rows: Rows, team: Pool) -> Mixture:
    """For a mixture too small to overfit its rows, which then choose its tails. Collective."""
    for _ in _DOFS:
        if (moved := best_tails(mixture, rows, team).mixture) is mixture:
            break
        mixture = moved
    return mixture


def _batch_size(mixture: Mixture, rows: Rows) -> int:
    # Uneven weights make a batch worth fewer rows than it has.
    thinning = len(rows) / rows.size
    return int(max(thinning * max(2000, 150 * len(mixture.weights)), len(rows) / 10))


def _most_promising(mixtures: list[Mixture], training: Rows) -> Mixture:
    few = Rows(training.points[:, :_TRY_ROWS].copy(), training.weights[:_TRY_ROWS], training.pull)
    tried = [improve(mixture, few, _TRY_STEPS, len(few), 0, Pool()) for mixture in mixtures]
    return max(tried, key=lambda mixture: float(mixture.rough_logpdf(few.points) @ few.weights))


def sketch(rows: Rows, circular: Floats, doublings: int, seed: list[int]) -> Mixture:
    """A quick mixture with light tails, which nothing has validated."""
    rng = np.random.default_rng(seed)
    mixture = with_dof(first(rows, circular), _dofs(len(circular))[3])
    for doubling in range(doublings + 1):
        if doubling:
            mixture = split(mixture, 2 * len(mixture.weights), rng)[0]
        mixture = improve(mixture, rows, _TRY_STEPS, len(rows), 0, Pool())
    # It was fitted with heavier ones, so that stray rows would not stretch it.
    return with_dof(mixture, _dofs(len(circular))[5])


def climb(
    mixture: Mixture, training: Rows, validation: Rows, most: int, seed: list[int], team: Pool
) -> Iterator[Rung]:
    """Rungs of up to `most` components, until they stop validating better. Collective."""
    rng = np.random.default_rng(seed)
    size, reach = len(mixture.weights), None
    scores: list[float] = []
    while True:
        start = int(rng.integers(1 << 20))
        reach, batch = (
            reach or Reach.if_it_pays(training, mixture, team),
            _batch_size(mixture, training),
        )
        mixture = improve(mixture, training, _STEPS, batch, start, team, reach)
        rung = best_tails(mixture, validation, team)
        yield rung
        scores.append(float(floored(rung.held_out) @ validation.weights) - len(scores) / 2)
        count = len(mixture.weights)
        stale = len(scores) - 1 - np.argmax(scores) >= (2 if count <= _PATIENT else 1)
        slow = count >= _MANY and scores[-1] - scores[-2] < _STEEP * validation.size
        if stale or slow or size >= most:
            return
        size = min(int(np.ceil(count * _GROWTH)), most)
        mixture, parents = split(rung.mixture, size, rng)
        if reach:
            reach.keep(parents)
        elif size <= _FEW:  # one unlucky split of few would leave two clusters under one component
            others = (split(rung.mixture, size, rng)[0] for _ in range(_TRIES - 1))
            mixture = _most_promising([mixture, *others], training)

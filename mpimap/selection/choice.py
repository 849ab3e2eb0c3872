"""The base and the terms of a default fit. Bases compete by how their fits end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpimap.arrays import Floats
from mpimap.data.loads import AllRows
from mpimap.data.sample import Sample
from mpimap.errors import ConvergenceError
from mpimap.measures.folds import floored
from mpimap.measures.measure import UniformOnCube
from mpimap.model.report import HeldOut
from mpimap.selection.bases import MOST_TRIALS, Bases, boxed, fit_bases, learn_from_all_rows
from mpimap.selection.graph import fit_graph
from mpimap.selection.search import Found, Search
from mpimap.selection.structure import Axes, Structure, find_structure, mean_and_error
from mpimap.selection.trial import base_alone, make_trials

_FEWEST_FOR_A_BOX = 2**13  # rows; with fewer, splines have too much to learn to beat a mixture
_PILOT_ROWS, _PILOT_EFFORT = 2**14, 0.25
_MOST_LOSS_ON_AN_ISLAND = 1.0  # in the mean log density of its rows, which the pilot has seen
_HOPELESS_SHARE = 0.15  # a rival whose error is so many times the box's will not catch up


@dataclass(frozen=True)
class Choice:
    bases: Bases
    found: Found
    held_out: HeldOut
    complete: bool = False  # whether its own test for misfits has found none


def _held_out(sample: Sample, folds: int = 1) -> tuple[Floats, Floats]:
    held = sample.folds < folds
    return sample.points.compress(held, 1), sample.weights[held]


def _mean(values: Floats, weights: Floats, sample: Sample) -> tuple[float, float]:
    return mean_and_error(values, weights, weights.sum() / sample.redundancy)


def _structure(bases: Bases, sample: Sample, search: Search) -> Structure:
    points, weights = _held_out(sample)
    pilot = bases.guide or bases.trials[0]
    return find_structure(pilot, points, weights, weights.sum() / sample.redundancy, search.pool)


def _over_a_product(
    bases: Bases, structure: Structure, rows: AllRows, search: Search, goals: Mapping[Axes, float]
) -> Choice:
    folds = min(len(bases.trials), MOST_TRIALS)
    fit = fit_graph(bases.final, structure.cliques, folds, rows, search, goals)
    points, weights = _held_out(rows.sample, folds)
    alone = float(np.average(bases.final.logpdf(points), weights=weights))
    return Choice(bases, fit.found, HeldOut(base=alone, final=alone + fit.found.gain), fit.complete)


def _corrected(bases: Bases, rows: AllRows, search: Search) -> Choice:
    trials = make_trials(rows.sample, bases, search.settings, search.pool)
    found = search.corrections(trials, partial(rows.loads, bases.final.columns, pool=search.pool))
    alone = base_alone(trials)
    return Choice(bases, found, HeldOut(base=alone, final=alone + found.gain))


def _log_densities(bases: Bases, found: Found | None, points: Floats) -> Floats:
    """Under the first trial's fit."""
    unit, logs = bases.trials[0].locate(points)
    for solution in found.solutions[:1] if found else []:
        logs = logs + solution.grids.evaluate(solution.values, unit) - solution.log_normaliser
    return floored(np.broadcast_to(logs, points.shape[1]))


def _hopeless(rival: Bases, box: Choice, sample: Sample) -> bool:
    """By the rival's share in the blend of the two that scores best on held-out rows.

    If their errors are independent, that is the box's share of the two errors together.
    """
    points, weights = _held_out(sample)
    leads = _log_densities(rival, None, points) - _log_densities(box.bases, box.found, points)
    excess = np.expm1(leads.clip(-30, 30))
    return bool(weights @ (excess / (1 + _HOPELESS_SHARE * excess)) < 0)  # the score's slope there


def _beats(box: Choice, rival: Choice, sample: Sample) -> bool:
    """By more than a standard error, since the box has made more choices on these rows."""
    points, weights = _held_out(sample)
    ours, theirs = (_log_densities(own.bases, own.found, points) for own in (box, rival))
    lead, error = _mean(ours - theirs, weights, sample)
    return lead > error


def _least_gain(pilot: Bases, box: Bases, axes: Axes, sample: Sample) -> float:
    """What the pilot's marginal adds to the box's held-out score, less its likely error."""
    points, weights = _held_out(sample)
    ours, theirs = (own.trials[0].select(axes).logpdf(points[list(axes)]) for own in (box, pilot))
    gain, error = _mean(floored(theirs - ours), weights, sample)
    return gain - 3 * error


def _in_a_box(pilot: Bases, rows: AllRows, search: Search) -> Choice | None:
    """Splines alone, unless the pilot shows dependence that no thin graph holds."""
    structure = _structure(pilot, rows.sample, search)
    if structure.loss > 3 * structure.loss_error + 1e-6:
        return None
    bases = boxed(rows.sample, rows.sample.domain, 1)
    # Triples are dear, so each must keep up with the pilot.
    triples = (axes for axes in structure.cliques if len(axes) == 3)
    goals: dict[Axes, float] = {
        axes: _least_gain(pilot, bases, axes, rows.sample) for axes in triples
    }
    try:
        box = _over_a_product(bases, structure, rows, search, goals)
    except ConvergenceError:
        return None
    # A rare cluster hardly counts in a score, but it is often what the rows were gathered for.
    for points in pilot.island_rows:
        losses = pilot.final.logpdf(points) - _log_densities(box.bases, box.found, points)
        if losses.size and losses.mean() > _MOST_LOSS_ON_AN_ISLAND:
            return None
    return box


def _quick_pilot(rows: AllRows, search: Search) -> Bases:
    sample, own = rows.sample, slice(_PILOT_ROWS)
    few = replace(
        sample,
        points=sample.points[:, own].copy(),
        weights=sample.weights[own],
        folds=sample.folds[own],
    )
    settings = replace(
        search.settings, base="mixture", effort=_PILOT_EFFORT * search.settings.effort
    )
    return fit_bases(few, sample.domain, settings, search.pool, rows)


def choose(best_base: Callable[[], Bases], rows: AllRows, search: Search) -> Choice:
    """Collective. `best_base` fits the base that is best by itself, which splines may spare."""
    sample, settings, box = rows.sample, search.settings, None
    tries_box = (
        settings.base == "auto" and not settings.one_prior and sample.size >= _FEWEST_FOR_A_BOX
    )
    # Uneven weights may need a tilt, which only the base's own fit can tell.
    quickly = tries_box and sample.size >= max(4 * _PILOT_ROWS, len(sample.weights) / 2)
    if quickly:
        box = _in_a_box(pilot := _quick_pilot(rows, search), rows, search)
        if box and box.complete and _hopeless(pilot, box, sample):
            return box
    bases = best_base()
    if tries_box and not quickly and not bases.tilt:
        box = _in_a_box(bases, rows, search)
    if bases.tilt:
        box = None
    if box and box.complete and _hopeless(bases, box, sample):
        return box
    if isinstance(bases.final, UniformOnCube):
        own = _over_a_product(bases, _structure(bases, sample, search), rows, search, {})
    else:
        own = _corrected(learn_from_all_rows(bases, rows, settings, search.pool), rows, search)
    return box if box and _beats(box, own, sample) else own

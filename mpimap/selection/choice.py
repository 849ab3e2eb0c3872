"""The base and the terms of a default fit. Bases compete by how their fits end."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mpimap.arrays import Floats
from mpimap.data.loads import AllRows
from mpimap.errors import ConvergenceError
from mpimap.measures.folds import floored
from mpimap.measures.measure import UniformOnCube
from mpimap.model.report import HeldOut
from mpimap.selection.bases import MOST_TRIALS, Bases, boxed
from mpimap.selection.search import Found, Search
from mpimap.selection.structure import Structure, find_structure
from mpimap.selection.trial import base_alone, make_trials

_HOPELESS_SHARE = 0.15  # a rival whose error is so many times the box's will not catch up
_FEWEST_FOR_A_BOX = 2**13  # rows; with fewer, splines have too much to learn to beat a mixture


@dataclass(frozen=True)
class Choice:
    bases: Bases
    found: Found
    held_out: HeldOut


def _structure(bases: Bases, rows: AllRows, search: Search) -> Structure:
    sample, held = rows.sample, rows.sample.folds == 0
    points, weights = sample.points.compress(held, 1), sample.weights[held]
    pilot = bases.guide or bases.trials[0]
    return find_structure(pilot, points, weights, weights.sum() / sample.redundancy, search.pool)


def _over_a_product(bases: Bases, structure: Structure, rows: AllRows, search: Search) -> Choice:
    sample, base, folds = rows.sample, bases.final, min(len(bases.trials), MOST_TRIALS)
    found = search.cliques(
        structure.cliques, partial(rows.loads, base.columns, pool=search.pool), folds
    )
    held = sample.folds < folds
    alone = np.average(base.logpdf(sample.points.compress(held, 1)), weights=sample.weights[held])
    return Choice(bases, found, HeldOut(base=float(alone), final=float(alone) + found.gain))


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


def _rivals_share(box: Choice, bases: Bases, found: Found | None, rows: AllRows) -> float:
    """The rival's share in the blend of the two fits that scores best on held-out rows.

    If their errors are independent, that is the box's share of the two errors together.
    """
    held = rows.sample.folds == 0
    points, weights = rows.sample.points.compress(held, 1), rows.sample.weights[held]
    leads = _log_densities(bases, found, points) - _log_densities(box.bases, box.found, points)
    excess, low, high = np.expm1(leads.clip(-30, 30)), 0.0, 1.0
    for _ in range(12):  # bisection on the slope of the score
        share = (low + high) / 2
        low, high = (share, high) if weights @ (excess / (1 + share * excess)) > 0 else (low, share)
    return share


def _beats(box: Choice, rival: Choice, rows: AllRows) -> bool:
    """By more than a standard error, since the box has made more choices on these rows."""
    sample, held = rows.sample, rows.sample.folds == 0
    points, weights = sample.points.compress(held, 1), sample.weights[held]
    ours, theirs = (_log_densities(own.bases, own.found, points) for own in (box, rival))
    lead = np.average(ours - theirs, weights=weights)
    variance = np.average((ours - theirs - lead) ** 2, weights=weights)
    return bool(lead > np.sqrt(variance * sample.redundancy / weights.sum()))


def _in_a_box(bases: Bases, rows: AllRows, search: Search) -> Choice | None:
    """Splines alone, unless the mixture shows dependence that no thin graph holds."""
    if search.settings.base != "auto" or bases.tilt or rows.sample.size < _FEWEST_FOR_A_BOX:
        return None
    structure = _structure(bases, rows, search)
    if structure.loss > 3 * structure.loss_error + 1e-9:
        return None
    try:
        return _over_a_product(boxed(rows.sample, rows.sample.domain, 1), structure, rows, search)
    except ConvergenceError:
        return None


def choose(bases: Bases, rows: AllRows, search: Search) -> Choice:
    """Collective. `bases` is the best base by itself."""
    box = _in_a_box(bases, rows, search) if not search.settings.one_prior else None
    if box and _rivals_share(box, bases, None, rows) < _HOPELESS_SHARE:
        return box
    if isinstance(bases.final, UniformOnCube):
        own = _over_a_product(bases, _structure(bases, rows, search), rows, search)
    else:
        own = _corrected(bases, rows, search)
    return box if box and _beats(box, own, rows) else own

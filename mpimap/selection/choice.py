"""The base and the terms of a default fit. Bases compete by how their fits end."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mpimap.arrays import Floats
from mpimap.data.loads import AllRows
from mpimap.data.sample import Sample
from mpimap.errors import ConvergenceError
from mpimap.measures.measure import Measure, UniformOnCube
from mpimap.measures.student.blend import Blend
from mpimap.model.report import HeldOut
from mpimap.selection.bases import MOST_TRIALS, Bases, boxed, fit_bases, learn_from_all_rows
from mpimap.selection.contest import (
    Choice,
    beats,
    held_out_rows,
    hopeless,
    keeps_the_islands,
    least_gain,
)
from mpimap.selection.graph import fit_graph
from mpimap.selection.light_rows import FEWEST_UNSEEN, unseen_rows
from mpimap.selection.search import Search
from mpimap.selection.structure import Axes, Structure, find_structure
from mpimap.selection.trial import base_alone, make_trials
from mpimap.solve.problem import Solution

_FEWEST_FOR_A_BOX = 2**13  # rows; with fewer, splines have too much to learn to beat a mixture
_PILOT_ROWS, _PILOT_EFFORT = 2**14, 0.25


def _structure(bases: Bases, sample: Sample, search: Search) -> Structure:
    points, weights = held_out_rows(sample)
    pilot = bases.guide or bases.trials[0]
    return find_structure(pilot, points, weights, weights.sum() / sample.redundancy, search.pool)


def _over_a_product(
    bases: Bases, structure: Structure, rows: AllRows, search: Search, goals: Mapping[Axes, float]
) -> Choice:
    folds = min(len(bases.trials), MOST_TRIALS)
    fit = fit_graph(bases.final, structure.cliques, folds, rows, search, goals)
    points, weights = held_out_rows(rows.sample, folds)
    alone = float(np.average(bases.final.logpdf(points), weights=weights))
    return Choice(bases, fit.found, HeldOut(base=alone, final=alone + fit.found.gain), fit.complete)


def _corrected(bases: Bases, rows: AllRows, search: Search) -> Choice:
    trials = make_trials(rows.sample, bases, search.settings, search.pool)
    found = search.corrections(trials, partial(rows.loads, bases.final.columns, pool=search.pool))
    alone = base_alone(trials)
    if found.solutions and not bases.tilt:
        bases = replace(bases, final=_with_islands_kept(bases.final, found.solutions[0]))
    return Choice(bases, found, HeldOut(base=alone, final=alone + found.gain))


def _in_a_box(pilot: Bases, rows: AllRows, search: Search) -> Choice | None:
    """Splines alone, unless the pilot shows dependence that no thin graph holds."""
    structure = _structure(pilot, rows.sample, search)
    if structure.loss > 3 * structure.loss_error + 1e-6:
        return None
    bases = boxed(rows.sample, rows.sample.domain, 1)
    # Triples are dear, so each must keep up with the pilot.
    triples = (axes for axes in structure.cliques if len(axes) == 3)
    goals: dict[Axes, float] = {
        axes: least_gain(pilot, bases, axes, rows.sample) for axes in triples
    }
    try:
        box = _over_a_product(bases, structure, rows, search, goals)
    except ConvergenceError:
        return None
    return box if keeps_the_islands(box, pilot) else None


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
    quickly = (
        tries_box and sample.size >= 4 * _PILOT_ROWS and unseen_rows(sample.weights) < FEWEST_UNSEEN
    )
    if quickly:
        box = _in_a_box(pilot := _quick_pilot(rows, search), rows, search)
        if box and box.complete and hopeless(pilot, box, sample):
            return box
    bases = best_base()
    if tries_box and not quickly and not bases.tilt:
        box = _in_a_box(bases, rows, search)
    if bases.tilt:
        box = None
    if box and box.complete and hopeless(bases, box, sample):
        return box
    if isinstance(bases.final, UniformOnCube):
        own = _over_a_product(bases, _structure(bases, sample, search), rows, search, {})
    else:
        own = _corrected(learn_from_all_rows(bases, rows, settings, search.pool), rows, search)
    return box if box and beats(box, own, sample) else own


def _with_islands_kept(base: Measure, correction: Solution) -> Measure:
    """A held-out score hardly minds what grids do to the mass of small, separate clusters."""
    if not isinstance(base, Blend):
        return base

    def factor(points: Floats) -> Floats:
        exponent = correction.grids.evaluate(correction.values, base.product.locate(points)[0])
        return np.exp(exponent - correction.log_normaliser)

    return base.with_islands_kept(factor)

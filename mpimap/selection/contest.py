"""How rival fits are compared, on the sample's held-out rows."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.data.sample import Sample
from mpimap.measures.folds import floored
from mpimap.model.report import HeldOut
from mpimap.selection.bases import Bases
from mpimap.selection.search import Found
from mpimap.selection.structure import Axes, mean_and_error

_MOST_LOSS_ON_AN_ISLAND = 1.0  # in the mean log density of its rows, which the pilot has seen
_HOPELESS_SHARE = 0.15  # a rival whose error is so many times the box's will not catch up


@dataclass(frozen=True)
class Choice:
    bases: Bases
    found: Found
    held_out: HeldOut
    complete: bool = False  # whether its own test for misfits has found none


def held_out_rows(sample: Sample, folds: int = 1) -> tuple[Floats, Floats]:
    held = sample.folds < folds
    return sample.points.compress(held, 1), sample.weights[held]


def _mean(values: Floats, weights: Floats, sample: Sample) -> tuple[float, float]:
    return mean_and_error(values, weights, weights.sum() / sample.redundancy)


def _log_densities(bases: Bases, found: Found | None, points: Floats) -> Floats:
    """Under the first trial's fit."""
    unit, logs = bases.trials[0].locate(points)
    for solution in found.solutions[:1] if found else []:
        logs = logs + solution.grids.evaluate(solution.values, unit) - solution.log_normaliser
    return floored(np.broadcast_to(logs, points.shape[1]))


def hopeless(rival: Bases, box: Choice, sample: Sample) -> bool:
    """Whether the rival has so much more error than the box that no correction could catch up.

    Neither error is known. But if they are independent, the blend of the two fits that scores best
    on held-out rows gives the rival the share box's error / (box's error + rival's error).
    """
    points, weights = held_out_rows(sample)
    leads = _log_densities(rival, None, points) - _log_densities(box.bases, box.found, points)
    excess = np.expm1(leads.clip(-30, 30))
    return bool(weights @ (excess / (1 + _HOPELESS_SHARE * excess)) < 0)  # the score's slope there


def beats(box: Choice, rival: Choice, sample: Sample) -> bool:
    """By more than a standard error, since the box has made more choices on these rows."""
    points, weights = held_out_rows(sample)
    ours, theirs = (_log_densities(own.bases, own.found, points) for own in (box, rival))
    lead, error = _mean(ours - theirs, weights, sample)
    return lead > error


def least_gain(pilot: Bases, box: Bases, axes: Axes, sample: Sample) -> float:
    """What the pilot's marginal adds to the box's held-out score, less its likely error."""
    points, weights = held_out_rows(sample)
    ours, theirs = (own.trials[0].select(axes).logpdf(points[list(axes)]) for own in (box, pilot))
    gain, error = _mean(floored(theirs - ours), weights, sample)
    return gain - 3 * error


def keeps_the_islands(box: Choice, pilot: Bases) -> bool:
    """A rare cluster hardly counts in a score, but it is often what the rows were gathered for."""
    losses = (
        pilot.final.logpdf(points) - _log_densities(box.bases, box.found, points)
        for points in pilot.island_rows
        if points.size
    )
    return all(loss.mean() <= _MOST_LOSS_ON_AN_ISLAND for loss in losses)

"""The normaliser of a solution, from sampled points that its solve never saw."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mpimap.backends.pool import Pool
from mpimap.measures.sampling import weighted_draws
from mpimap.model.model import Model

_BATCHES, _FIRST_SIZE = 10, 2**11
_HIGHEST = 100.0  # a log mass; a fit that reaches it has failed, and the caller will see that


def normalised(model: Model, goal: float, most: int, seed: Sequence[int], pool: Pool) -> Model:
    """The model with its normaliser from fresh draws, and that one's standard error. Collective.

    The draws grow until the error is below `goal`, or there are `most` of them.
    """

    def mass(size: int, number: int) -> float:
        blocks = weighted_draws(model.base, model.guide, size, (*seed, size, number), pool)
        logs = (model.exponent(block.points) + block.log_weights for block in blocks)
        return sum(np.exp(own.clip(max=_HIGHEST)).sum() for own in logs)

    # One large batch is more even than many small ones, so the batches grow, and not their number.
    size, largest = _FIRST_SIZE, most // _BATCHES
    while True:
        masses = pool.sum(np.array([mass(size, number) for number in range(_BATCHES)], float))
        error = float(masses.std(ddof=1) / masses.mean()) / math.sqrt(_BATCHES)
        # The error is itself uncertain, so the cheap first stage ends only well inside the goal.
        enough = error <= (goal / 2 if size == _FIRST_SIZE else goal)
        if enough or size >= largest or masses.max() >= math.exp(_HIGHEST):
            log_normaliser = model.log_normaliser + math.log(masses.mean())
            return replace(model, log_normaliser=log_normaliser, normaliser_error=error)
        growth = (1.15 * error / goal) ** 2
        # The error falls faster than this, by an unknown rate: so first go only part of the way.
        size = min(
            round(size * (max(growth, 3) if growth < 16 else growth**0.6) / 256) * 256, largest
        )

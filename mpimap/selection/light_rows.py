"""What uneven weights hide from a likelihood, and what the user should know of them."""

import numpy as np

from mpimap.arrays import Floats, kish
from mpimap.data.sample import Sample

FEWEST_UNSEEN = 16  # rows that could tell anything
_FEW_EFFECTIVE = 100  # rows; with fewer, the weights' own scatter is poorly known
_STRETCHES = 100  # of equally many rows, along a column
_CONTRAST = 256  # between the weights of two stretches; more than chance gives


def unseen_rows(weights: Floats) -> int:
    """How many of the lightest rows weigh as much as one effective row."""
    return int(np.searchsorted(np.cumsum(np.sort(weights)), weights.sum() / kish(weights))) + 1


def hidden_barriers(sample: Sample) -> list[str]:
    """The columns in which many rows, that weigh less than one effective row, part heavier ones.

    Light rows in the tails do not count, since a fit falls away there by itself.
    """
    if unseen_rows(sample.weights) < FEWEST_UNSEEN:
        return []
    names, domain, count = [], sample.domain, len(sample.weights)
    starts = np.arange(0, count, max(count // _STRETCHES, FEWEST_UNSEEN))[:-1]
    for name, periodic, values in zip(domain.names, domain.periodic, sample.points, strict=True):
        weights = sample.weights[np.argsort(values)]  # an effective row's is 1
        masses = np.add.reduceat(weights, starts) if len(starts) else weights.sum(keepdims=True)
        masses = np.roll(masses, -masses.argmax()) if periodic else masses
        masses = np.r_[masses, masses[:1]] if periodic else masses
        sides = np.minimum(np.maximum.accumulate(masses), np.maximum.accumulate(masses[::-1])[::-1])
        if (masses < np.minimum(sides / _CONTRAST, 1)).any():
            names.append(name)
    return names


def weight_warnings(sample: Sample, tilted: bool) -> list[str]:
    warnings, worth, count = [], kish(sample.weights), len(sample.weights)
    if worth < min(_FEW_EFFECTIVE, count / 10):
        shares = np.sort(sample.weights)[::-1].cumsum() / sample.weights.sum()
        heaviest = int(np.searchsorted(shares, 0.5)) + 1
        warnings.append(
            f"the weights are so uneven that the rows are worth {worth:.0f}: half of all weight "
            f"lies on {heaviest} of them. Masses and free energies have wide limits, and a heavy "
            "row that was never drawn could move them further; only more rows, or more even "
            "weights, can decide"
        )
    if not tilted and (names := hidden_barriers(sample)):
        warnings.append(
            f"only very light rows cross a barrier in {', '.join(map(repr, names))}, and this fit "
            "does not see them, so the barrier may be far higher than it shows. Such rows are "
            "followed if base, method, boundary, level, alpha and beta are left to the fit and "
            "their weights vary smoothly with the columns"
        )
    return warnings

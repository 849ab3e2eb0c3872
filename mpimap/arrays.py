"""Names for the array types in signatures, and what is done with weights everywhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[Any]


def kish(weights: Floats) -> float:
    """The number of equal rows whose mean is as accurate as the weighted mean."""
    return kish_of_sums(weights.sum(), weights @ weights)


def kish_of_sums(total: Any, squares: Any) -> float:
    return float(total**2 / squares)


def choose(weights: Floats, uniforms: Floats) -> Ints:
    """Indices drawn in proportion to the weights."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges[:-1], uniforms * edges[-1])

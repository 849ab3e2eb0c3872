"""Names for the array types in signatures, and the worth of weighted rows."""

from typing import Any

from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[Any]


def kish(weights: Floats) -> float:
    """The number of equal rows whose mean is as accurate as the weighted mean."""
    return float(weights.sum() ** 2 / (weights @ weights))

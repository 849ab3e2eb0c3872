"""Halton's sequence with its digits permuted at random.

Any run of it is even by itself, so ranks and the base's terms can each take one. SciPy's sequences
must be made from their start, and importing them takes longer than a small fit.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.compiled import kernel

_PRIMES = [n for n in range(2, 312) if all(n % k for k in range(2, n))]  # one for each of 64 axes
_BITS = 32


@kernel
def _fill(parts: Floats, first: int, out: Floats) -> None:
    """Count like an odometer. parts[place, digit] is what a digit adds to the point."""
    places, base = parts.shape
    digits, above = np.empty(places, np.int64), np.zeros(places + 1)
    for place in range(places):
        digits[place] = first % base
        first //= base
    changed = places - 1
    for i in range(len(out)):
        for place in range(changed, -1, -1):
            above[place] = above[place + 1] + parts[place, digits[place]]
        out[i], changed = above[0], 0
        while digits[changed] == base - 1:
            digits[changed] = 0
            changed += 1
        digits[changed] += 1


class Halton:
    """Points strictly inside the cube, under a first row that rises evenly over `count` of them."""

    def __init__(self, dimension: int, count: int, seed: Sequence[int]) -> None:
        rng = np.random.default_rng(seed)
        self._count, self._shift = count, rng.random()
        self._parts = []
        for base in _PRIMES[: dimension - 1]:
            places = math.ceil(_BITS / math.log2(base))
            digits = rng.random((places, base)).argsort(1).astype(float)
            digits[-1] += 0.5
            self._parts.append(digits * float(base) ** -np.arange(1, places + 1)[:, None])

    def points(self, start: int, stop: int) -> Floats:
        points = np.empty((len(self._parts) + 1, stop - start))
        points[0] = (np.arange(start, stop) + self._shift) / self._count
        for parts, row in zip(self._parts, points[1:], strict=True):
            _fill(parts, start, row)
        return points

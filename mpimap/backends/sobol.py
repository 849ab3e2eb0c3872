"""Sobol's sequence, with Matoušek's random linear scrambling.

Importing SciPy's takes longer than most queries. Halton's integrates smooth functions less well.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.errors import InputError

BITS = 30

# Joe and Kuo (2008): for each axis after the first, a primitive polynomial and its first numbers.
_STARTS = {
    3: (1,),
    7: (1, 3),
    11: (1, 3, 1),
    13: (1, 1, 1),
    19: (1, 1, 3, 3),
    25: (1, 3, 5, 13),
    37: (1, 1, 5, 5, 17),
    41: (1, 1, 5, 5, 5),
    47: (1, 1, 7, 11, 19),
    55: (1, 1, 5, 1, 1),
    59: (1, 1, 1, 3, 11),
    61: (1, 3, 5, 5, 31),
    67: (1, 3, 3, 9, 7, 49),
    91: (1, 1, 1, 15, 21, 21),
    97: (1, 3, 1, 13, 27, 49),
    103: (1, 1, 1, 15, 7, 5),
    109: (1, 3, 1, 15, 13, 25),
    115: (1, 1, 5, 5, 19, 61),
    131: (1, 3, 7, 11, 23, 15, 103),
    137: (1, 3, 7, 13, 13, 15, 69),
    143: (1, 1, 3, 13, 7, 35, 63),
    145: (1, 3, 5, 9, 1, 25, 53),
    157: (1, 3, 1, 13, 9, 35, 107),
    167: (1, 3, 1, 5, 27, 61, 31),
}
_PLACES = 1 << np.arange(BITS)[::-1]


@cache
def _directions() -> Ints:
    """(axes, BITS): what each bit of a point's number adds to its binary digits."""
    table = [[1] * BITS]
    for polynomial, start in _STARTS.items():
        numbers, degree = list(start), len(start)
        while len(numbers) < BITS:
            following = numbers[-degree]
            for back in range(1, degree + 1):
                following ^= (polynomial >> (degree - back) & 1) * numbers[-back] << back
            numbers.append(following)
        table.append(numbers)
    return np.array(table) * _PLACES


def net(directions: Ints, count: int) -> Ints:
    """The digits of the first `count` points, a power of 2."""
    digits = np.zeros((len(directions), count), np.int32)
    for bit in range(count.bit_length() - 1):
        digits[:, 1 << bit : 2 << bit] = digits[:, : 1 << bit] ^ directions[:, bit, None]
    return digits


def scrambled_net(dimension: int, count: int, rng: np.random.Generator) -> Ints:
    """Each digit is mixed with those above it, which keeps the points as even as they were."""
    if dimension > len(_directions()):
        raise InputError(f"{dimension} dimensions are too many to integrate over")
    bits = _directions()[:dimension, :, None] // _PLACES % 2
    mixing = np.triu(rng.integers(2, size=(dimension, BITS, BITS)), 1) + np.eye(BITS, dtype=int)
    return net((bits @ mixing % 2 @ _PLACES).astype(np.int32), count)


def shifted(digits: Ints, rng: np.random.Generator) -> Floats:
    """Points strictly inside the cube, each of them uniform."""
    shift = rng.integers(2**BITS, size=(len(digits), 1), dtype=np.int32)
    return ((digits ^ shift) + 0.5) * 2.0**-BITS


def sobol(dimension: int, count: int, seed: Sequence[int]) -> Floats:
    """(dimension, count) points. `count` is a power of 2."""
    rng = np.random.default_rng(seed)
    return shifted(scrambled_net(dimension, count, rng), rng)

"""Sobol points, in independent replicates that share one scrambled net."""

from functools import lru_cache

import numpy as np

from mpimap.arrays import Floats, Ints

_BITS = 30


@lru_cache(maxsize=16)
def _digits(dimension: int, count: int) -> Ints:
    from scipy.stats.qmc import Sobol  # slow to import

    points = Sobol(dimension, bits=_BITS, rng=0).random(count)
    return np.ascontiguousarray(points.T * 2**_BITS, np.int32)


def even_points(dimension: int, count: int, replicate: int) -> Floats:
    """(dimension, count) points strictly inside the cube. `count` is a power of 2.

    Each replicate has its own random digital shift, which makes every point uniform.
    """
    shift = np.random.default_rng(replicate).integers(2**_BITS, size=(dimension, 1), dtype=np.int32)
    return ((_digits(dimension, count) ^ shift) + 0.5) * 2.0**-_BITS

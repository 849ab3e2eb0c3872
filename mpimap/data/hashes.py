"""Random choices that are the same on whichever rank makes them, by SplitMix64."""

import numpy as np

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import inner_kernel, kernel


@inner_kernel
def _mixed(key: np.uint64, offset: np.uint64) -> np.uint64:
    z = key * np.uint64(0x9E3779B97F4A7C15) + offset
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def hashed_uniforms(keys: Ints, stream: int) -> Floats:
    """A number in (0, 1) for each key."""
    out = np.empty(len(keys))
    offset = np.uint64(stream + 1) * np.uint64(0xD1342543DE82EF95)
    for i in range(len(keys)):
        out[i] = (np.int64(_mixed(np.uint64(keys[i]), offset) >> np.uint64(12)) + 0.5) * 2.0**-52
    return out


@kernel
def _hashed_rows(bits: Ints) -> Ints:
    out = np.empty(len(bits), np.int64)
    for i in range(len(bits)):
        z = np.uint64(0)
        for word in bits[i]:
            z = _mixed(np.uint64(0) if word == np.uint64(1 << 63) else word, z)  # −0 is 0
        out[i] = np.int64(z)
    return out


def value_keys(points: Floats) -> Ints:
    """A key for each of (dimension, count) points, which its copies share."""
    return _hashed_rows(np.ascontiguousarray(points.T).view(np.uint64))

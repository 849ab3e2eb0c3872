"""Rows in memory, as a `Source`."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.io.source import Bounds, Category, Chunk

_CHUNK_VALUES = 2**17


class ArraySource:
    """This rank's own rows, which follow `first` rows on lower ranks."""

    weights_are_logs = False
    label = "X"

    def __init__(
        self, rows: Any, weights: Floats | None, names: Sequence[str], first: int = 0
    ) -> None:
        self._rows, self._weights, self._first = rows, weights, first
        self.names = tuple(names)
        self.bounds: tuple[Bounds, ...] = ((None, None),) * len(names)
        self.periodic = (False,) * len(names)
        self.labels: tuple[str | None, ...] = (None,) * len(names)
        self.categories: tuple[tuple[Category, ...] | None, ...] = (None,) * len(names)
        self.weight_name = None if weights is None else "sample_weight"

    def chunks(self, rank: int = 0, size: int = 1) -> Iterator[Chunk]:
        step = _CHUNK_VALUES // len(self.names)
        for start in range(0, len(self._rows), step):
            own = slice(start, start + step)
            weights = None if self._weights is None else np.asarray(self._weights[own], float)
            yield Chunk(np.ascontiguousarray(self._rows[own], float), weights, self._first + start)

    def locate(self, position: int) -> str:
        return f"{self.label}, row {position}"

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.names, self.categories, self._first)).encode())
        for chunk in self.chunks():
            digest.update(chunk.values.data)
            digest.update(b"" if chunk.weights is None else chunk.weights.tobytes())
        return digest.hexdigest()

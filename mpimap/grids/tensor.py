"""Tensor products of one-dimensional operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import kernel

Matrix = Any  # dense or sparse
_WIDEST_DENSE = 140  # up to here, BLAS beats a sparse product


def apply_axes(matrices: Sequence[Matrix], values: Floats) -> Floats:
    """(A_1 ⊗ … ⊗ A_k) times a flat array in C order."""
    for matrix in matrices:
        values = values.reshape(matrix.shape[1], -1).T @ matrix.T
    return values.ravel()


def apply_axes_transposed(matrices: Sequence[Matrix], values: Floats) -> Floats:
    for matrix in reversed(matrices):
        values = matrix.T @ values.reshape(-1, matrix.shape[0]).T
    return values.ravel()


def outer(vectors: Sequence[Floats]) -> Floats:
    result = np.ones(1)
    for vector in vectors:
        result = np.multiply.outer(result, vector).ravel()
    return result


def dense_if_small(matrix: sparse.csr_array) -> Matrix:
    return matrix.toarray() if min(matrix.shape) <= _WIDEST_DENSE else matrix


@dataclass(frozen=True)
class RowMatrix:
    """A matrix with the same small number of entries in every row."""

    entries: Floats  # (rows, few)
    places: Ints  # their columns
    width: int

    def sparse(self) -> sparse.csr_array:
        rows, few = self.entries.shape
        parts = self.entries.ravel(), self.places.ravel(), few * np.arange(rows + 1)
        return sparse.csr_array(parts, (rows, self.width))


@kernel
def _along_middle(entries: Floats, places: Ints, wide: Floats, tall: Floats, back: bool) -> None:
    """Add the matrix times `wide` to `tall`, or `back` its transpose times `tall` to `wide`."""
    rows, few = entries.shape
    for outer in range(len(tall)):
        if tall.shape[2] == 1:
            short, long = wide[outer].ravel(), tall[outer].ravel()
            for row in range(rows):
                if back:
                    for k in range(few):
                        short[np.uint32(places[row, k])] += entries[row, k] * long[row]
                else:
                    total = 0.0
                    for k in range(few):
                        total += entries[row, k] * short[np.uint32(places[row, k])]
                    long[row] = total
            continue
        for row in range(rows):
            for k in range(few):
                entry, own, other = entries[row, k], tall[outer, row], wide[outer, places[row, k]]
                source, target = (own, other) if back else (other, own)
                for i in range(len(source)):
                    target[i] += entry * source[i]


def spread_out(matrices: Sequence[RowMatrix], values: Floats) -> Floats:
    """(A_1 ⊗ … ⊗ A_k) times a flat array. The last axis goes first, while the array is small."""
    inner = 1
    for matrix in reversed(matrices):
        wide = np.ascontiguousarray(values).reshape(-1, matrix.width, inner)
        values = np.zeros((len(wide), len(matrix.entries), inner))
        _along_middle(matrix.entries, matrix.places, wide, values, False)
        inner *= len(matrix.entries)
    return values.reshape([len(matrix.entries) for matrix in matrices])


def gathered(matrices: Sequence[RowMatrix], values: Floats) -> Floats:
    """The transpose of `spread_out`."""
    done = 1
    for matrix in matrices:
        tall = np.ascontiguousarray(values).reshape(done, len(matrix.entries), -1)
        values = np.zeros((done, matrix.width, tall.shape[2]))
        _along_middle(matrix.entries, matrix.places, values, tall, True)
        done *= matrix.width
    return values.ravel()

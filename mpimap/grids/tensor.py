"""Tensor products of one-dimensional operators, and the one-dimensional hats.

A symmetric matrix over hats is kept as a *stencil*: along each axis, entry 2i belongs to the
product of hat i with itself, and entry 2i + 1 to its product with hat i + 1.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats, Ints
from mpimap.backends.compiled import kernel
from mpimap.grids.levels import Level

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


def tabulate(level: int, points: Floats) -> Matrix:
    """A row per point: the hats there."""
    cells = 2**level
    cell = np.minimum((points * cells).astype(np.intp), cells - 1)
    right = points * cells - cell
    entries = np.c_[1 - right, right].ravel(), np.c_[cell, cell + 1].ravel()
    starts = 2 * np.arange(len(points) + 1)
    return dense_if_small(sparse.csr_array((*entries, starts), (len(points), cells + 1)))


@cache
def _prolongation(coarse: int, fine: int) -> Matrix:
    nodes = np.linspace(0, 1, 2**fine + 1)
    return tabulate(coarse, nodes) if coarse else np.ones((len(nodes), 1))


def _prolongations(coarse: Level, fine: Level) -> list[Matrix]:
    return [_prolongation(a, b) for a, b in zip(coarse, fine, strict=True) if b]


def prolong(values: Floats, coarse: Level, fine: Level) -> Floats:
    """The same function, as values at a finer grid's nodes."""
    return values if coarse == fine else apply_axes(_prolongations(coarse, fine), values)


def restrict(load: Floats, fine: Level, coarse: Level) -> Floats:
    """A coarser grid's load, exactly."""
    return load if coarse == fine else apply_axes_transposed(_prolongations(coarse, fine), load)


@lru_cache(maxsize=32)
def neighbours(shape: tuple[int, ...]) -> tuple[Ints, Ints, Ints]:
    """The row, the column and the place in the stencil of each entry of a grid's matrix."""
    rows = columns = places = np.zeros(1, np.int32)
    for nodes in shape:
        entry = np.arange(1, 3 * nodes - 1, dtype=np.int32)
        row = entry // 3
        column = row + entry % 3 - 1
        rows = np.add.outer(rows * nodes, row).ravel()
        columns = np.add.outer(columns * nodes, column).ravel()
        places = np.add.outer(places * (2 * nodes - 1), row + column).ravel()
    return rows, columns, places


@kernel
def _multiply_lines(
    rows: Ints, columns: Ints, places: Ints, stencil: Floats, values: Floats, out: Floats
) -> None:
    last = values.shape[1] - 1
    for entry in range(len(rows)):
        line, x, y = stencil[places[entry]], values[columns[entry]], out[rows[entry]]
        y[0] += line[0] * x[0] + line[1] * x[1]
        for i in range(last - 1):
            y[i + 1] += (
                line[2 * i + 1] * x[i] + line[2 * i + 2] * x[i + 1] + line[2 * i + 3] * x[i + 2]
            )
        y[last] += line[2 * last - 1] * x[last - 1] + line[2 * last] * x[last]


def multiplier(shape: tuple[int, ...], stencil: Floats) -> Callable[[Floats], Floats]:
    """Multiplication by a stencil's matrix. It skips the lines where a density has no mass."""
    lines = stencil.reshape(-1, 2 * shape[-1] - 1)
    rows, columns, places = neighbours(shape[:-1])
    live = lines.any(1)[places]
    entries = rows[live], columns[live], places[live]

    def multiply(values: Floats) -> Floats:
        out = np.zeros(len(values))
        _multiply_lines(*entries, lines, values.reshape(-1, shape[-1]), out.reshape(-1, shape[-1]))
        return out

    return multiply

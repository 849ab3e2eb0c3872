"""The one-dimensional basis: B-splines of one degree, on 2^level equal cells of [0, 1].

Function i is nonzero on cells i − degree to i, so a level has 2^level + degree of them. They sum
to 1, and each level's space lies within the next one's. Level 0 is the constant alone. Hats are
degree 1, and their coefficients are the values at the nodes.

A symmetric matrix over the functions is kept as a *stencil*: the product of functions i and i + k
has the place (degree + 1) i + k.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import Polynomial
from scipy import sparse

from mpimap.arrays import Floats, Ints
from mpimap.grids.gauss import gauss_points
from mpimap.grids.levels import Level
from mpimap.grids.tensor import Matrix, RowMatrix, apply_axes, apply_axes_transposed, dense_if_small


@dataclass(frozen=True, eq=False)
class Pieces:
    """The polynomials that are nonzero on a cell. Every cell has the same ones, at other places."""

    coefficients: Floats  # (pieces, powers), the highest power first; the cell runs from 0 to 1
    places: Ints  # in the first cell
    stride: int  # by which each further cell moves them

    @classmethod
    def of(cls, polynomials: dict[int, Polynomial], stride: int) -> "Pieces":
        table = np.array([polynomial.coef[::-1] for polynomial in polynomials.values()])
        return cls(table, np.array(list(polynomials)), stride)

    def length(self, level: int) -> int:
        return self.stride * (2**level - 1) + int(self.places[-1]) + 1 if level else 1

    def at(self, level: int, points: Floats) -> RowMatrix:
        """A row for each point."""
        cells = (points * 2**level).astype(np.intp).clip(0, 2**level - 1)
        powers = np.vander(points * 2**level - cells, self.coefficients.shape[1])
        places = self.stride * cells[:, None] + self.places
        return RowMatrix(powers @ self.coefficients.T, places, self.length(level))


@dataclass(frozen=True)
class Basis:
    degree: int

    @cached_property
    def _polynomials(self) -> list[Polynomial]:
        """By the B-spline's formula in truncated powers."""
        p = self.degree
        return [
            sum(
                (
                    (-1) ** j * math.comb(p + 1, j) * Polynomial([p - k - j, 1]) ** p
                    for j in range(p - k + 1)
                ),
                Polynomial([0]),
            )
            / math.factorial(p)
            for k in range(p + 1)
        ]

    @cached_property
    def functions(self) -> Pieces:
        return Pieces.of(dict(enumerate(self._polynomials)), 1)

    @cached_property
    def products(self) -> Pieces:
        """Of pairs of functions, at their places in a stencil."""
        own, width = self._polynomials, self.degree + 1
        pairs = ((i, j) for i in range(width) for j in range(i, width))
        return Pieces.of({width * i + j - i: own[i] * own[j] for i, j in pairs}, width)

    def shape(self, level: Level) -> tuple[int, ...]:
        """The number of functions along each active axis of a grid."""
        return tuple(2**entry + self.degree for entry in level if entry)

    def count(self, level: Level) -> int:
        return math.prod(self.shape(level))

    def centres(self, level: int) -> Ints:
        """The node on which each function is centred. The first and last may lie outside."""
        return np.arange(2**level + self.degree) - self.degree // 2

    def tabulate(self, level: int, points: Floats) -> Matrix:
        """A row for each point: the functions there."""
        return dense_if_small(self.functions.at(level, points).sparse())

    @cache  # noqa: B019 (there are two bases, and they last)
    def stencil(self, level: int, derivative: int) -> Floats:
        """The integrals of the products of the functions' derivatives of this order."""
        own, width = [piece.deriv(derivative) for piece in self._polynomials], self.degree + 1
        points, weights = gauss_points(np.array([0.0, 1.0]), width)
        stencil, starts = np.zeros(self.products.length(level)), width * np.arange(2**level)
        for place in self.products.places:
            i, k = divmod(place, width)
            stencil[starts + place] += weights @ (own[i](points) * own[i + k](points))
        return stencil * 2.0 ** (level * (2 * derivative - 1))

    @cache  # noqa: B019
    def neighbours(self, level: int) -> tuple[Ints, Ints, Ints]:
        """The row, the column and the place in the stencil of each entry of a matrix."""
        size, p = 2**level + self.degree, self.degree
        rows, offsets = np.divmod(np.arange(size * (2 * p + 1), dtype=np.int32), 2 * p + 1)
        columns = rows + offsets - p
        rows, columns = (side[(columns >= 0) & (columns < size)] for side in (rows, columns))
        return rows, columns, (p + 1) * np.minimum(rows, columns) + np.abs(rows - columns)

    def matrix(self, level: int, stencil: Floats) -> sparse.csr_array:
        rows, columns, places = self.neighbours(level)
        return sparse.csr_array((stencil[places], (rows, columns)))

    def unknowns(self, level: int, end: str) -> tuple[Ints, Floats]:
        """Under a boundary condition, each coefficient is a sign times one of the unknowns.

        Those past a periodic end repeat the first ones, and those past a zero end mirror them.
        """
        centres, cells = self.centres(level), 2**level
        if end == "periodic":
            return centres % cells, np.ones(len(centres))
        if end == "zero":
            turned = (centres + cells) % (2 * cells) - cells
            return (np.abs(turned) - 1).clip(0, cells - 2), np.sign(turned) * (
                turned > -cells
            ) * 1.0
        return centres - centres[0], np.ones(len(centres))

    def dimension(self, level: int, end: str) -> int:
        """The number of unknowns."""
        if level <= 0:
            return int(level == 0 and end != "zero")
        return 2**level + {"free": self.degree, "periodic": 0, "zero": -1}[end]

    def extension(self, level: int, end: str) -> sparse.csr_array:
        """From the unknowns to the coefficients."""
        unknowns, signs = self.unknowns(level, end)
        return sparse.csr_array((signs, (np.arange(len(signs)), unknowns)))

    @cache  # noqa: B019
    def refinement(self, coarse: int, fine: int) -> sparse.csr_array:
        """From a function's coefficients on one level to those on a finer one."""
        size, p = 2**fine + self.degree, self.degree
        if coarse == 0:
            return sparse.csr_array(np.ones((size, 1)))
        if coarse == fine:
            return sparse.eye_array(size, format="csr")
        mask = [math.comb(p + 1, k) / 2**p for k in range(p + 2)]
        spread = sparse.diags_array(mask, offsets=p - np.arange(p + 2), shape=(size, size + p))
        return spread.tocsr()[:, ::2] @ self.refinement(coarse, fine - 1)

    @cache  # noqa: B019
    def _refinements(self, coarse: Level, fine: Level) -> list[Matrix]:
        pairs = zip(coarse, fine, strict=True)
        return [dense_if_small(self.refinement(a, b)) for a, b in pairs if b]

    def prolong(self, values: Floats, coarse: Level, fine: Level) -> Floats:
        """The same function, as coefficients on a finer grid."""
        return values if coarse == fine else apply_axes(self._refinements(coarse, fine), values)

    def restrict(self, load: Floats, fine: Level, coarse: Level) -> Floats:
        """A coarser grid's load, exactly."""
        if coarse == fine:
            return load
        return apply_axes_transposed(self._refinements(coarse, fine), load)


HATS, CUBICS = Basis(1), Basis(3)
BASES = {basis.degree: basis for basis in (HATS, CUBICS)}

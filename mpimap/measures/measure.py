"""What the rest of mpimap may ask of a base measure μ, and what only some of them offer.

Points are columns of a (dimension, count) array, in the data's own units. μ may put mass outside
the bounds. That mass does not count, so μ need not be normalised.

Draws are made from `uniforms`, which have a row for each column that is drawn and one more row
above those. They come with log weights, whose mean on the linear scale is the mass drawn from.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from mpimap.arrays import Floats, Ints
from mpimap.measures.columns import Column
from mpimap.measures.kinds import Interval
from mpimap.trees import Tree


class BoxSlice(Protocol):
    """A slice whose first columns are limited to a box, so that no draw misses the box."""

    def draw(self, uniforms: Floats) -> tuple[Floats, Floats]: ...

    def favour(self, uniforms: Floats, weights: Floats) -> None:
        """Learn from the draws that these uniforms gave, which turned out to have these weights."""


class Slice(Protocol):
    """μ on its trailing columns, at fixed values of the leading ones."""

    @property
    def log_mass(self) -> float: ...

    def draw(self, uniforms: Floats, evenness: float = 0) -> tuple[Floats, Floats]:
        """An `evenness` between 0 and 1 asks for more draws from the tails, with less weight."""

    def within(self, limits: Sequence[Interval]) -> BoxSlice: ...


class CellSlices(Protocol):
    """μ at many points of its leading columns, each with its own limits on the next ones."""

    def draw(self, rows: Ints, uniforms: Floats) -> tuple[Floats, Floats]:
        """For some of the points, the same `uniforms` at each.

        The results are (columns, rows × draws) and (rows, draws).
        """


class Lines(Protocol):
    """μ along its last column. Each *line* has its own values of the other columns."""

    @property
    def column(self) -> Column:
        """The last column, with a map onto [0, 1] that leaves room for all of μ's mass."""

    def __call__(self, unit: Floats, lines: Ints) -> Floats:
        """The distribution function, up to a constant for each line, at places in [0, 1].

        `unit` has a row of places for each entry of `lines`.
        """


@dataclass(frozen=True)
class Sensitivities:
    """How log μ would change with each fitted parameter, scaled to a variance of 1 / rows."""

    at: Callable[[Floats], Floats]  # from points to (parameters, count)
    cost: int  # how many there are


class Measure(Protocol):
    @property
    def columns(self) -> tuple[Column, ...]: ...

    def locate(self, points: Floats) -> tuple[Floats, Floats]:
        """The points in the unit cube, and the log density at each (or one for all)."""

    def logpdf(self, points: Floats) -> Floats: ...

    def select(self, axes: Sequence[int]) -> "Measure":
        """The marginal on these axes, in this order, with the other columns' bounds ignored."""

    def slice(self, given: Floats) -> Slice:
        """At these values of the leading columns, of which there may be none."""

    def draw_at_each(self, given: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
        """Draws from the slice at each of many points.

        `uniforms` is (rows, points, draws), and its first row rises along the draws. The results
        are (columns, points × draws) and (points, draws). A single draw is a plain one. Of
        several, at least one is within the bounds.
        """

    def in_cells(self, given: Floats, low: Floats, high: Floats) -> CellSlices: ...

    def with_columns(self, columns: tuple[Column, ...]) -> "Measure":
        """The same measure. The columns differ only in what it does not read."""

    def lines(self, given: Floats) -> Lines:
        """A line at each point of all columns but the last. With one column, there is one line."""

    def gradient(self, points: Floats) -> Floats:
        """Of `logpdf`: (dimension, count)."""

    def sensitivities(self, budget: int) -> Sensitivities: ...

    def tree(self) -> Tree:
        """What a model file holds of it, with its family's name under "family"."""


@runtime_checkable
class UniformOnCube(Protocol):
    """A measure that its columns' maps make uniform, so that grid cells can be integrated."""

    def log_jacobian(self, points: Floats) -> Floats: ...

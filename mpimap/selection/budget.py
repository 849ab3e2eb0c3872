"""How fine a term's grid may be. It grows with the rows, so that the error goes on falling."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mpimap.data.sample import Sample
from mpimap.grids.levels import Level, bounding
from mpimap.quadrature.choice import mesh_fits
from mpimap.quadrature.elimination import Scope, buckets
from mpimap.settings import Settings

_FINEST = {1: 11, 2: 8, 3: 5}  # by the number of a term's axes, so that its mesh stays small


def _scopes(terms: Sequence[Scope]) -> list[Scope]:
    """Of the tables that elimination needs."""
    return [bucket.scope for bucket in buckets(terms, defaultdict(lambda: 2))]


def is_thin(terms: Sequence[Scope]) -> bool:
    return max(map(len, _scopes(terms))) in _FINEST


@dataclass(frozen=True)
class Budget:
    finest: Level  # on each axis
    rows: float  # what all rows count as
    sample_rows: float
    effort: float
    memory: float

    @classmethod
    def of(cls, sample: Sample, settings: Settings) -> "Budget":
        # No cell should be finer than a recording step; about half of the values are in the tails.
        finest = (
            max(step.count.bit_length() - 2, 2) if step else _FINEST[1] for step in sample.steps
        )
        return cls(
            tuple(finest), sample.fitting_rows, sample.size, settings.effort, settings.memory
        )

    def most_cells(self, axes: int) -> float:
        """Solid grids cost far more a cell, and are further from resolving a density."""
        cells = 7 * self.rows**0.5 if axes > 2 else min(1000 * self.rows**0.25, 4 * self.rows)
        return max(min(cells * self.effort, self.memory * (8e3 if axes > 2 else 5e4)), 64)

    def finest_on(self, axes: Sequence[int]) -> Level:
        """A grid that covers every one that a term on these axes may get."""
        even = int(self.most_cells(len(axes))).bit_length() - 1
        top = min(_FINEST[len(axes)], even // len(axes) + (len(axes) > 1))
        return tuple(min(entry, top) * (axis in axes) for axis, entry in enumerate(self.finest))

    def on_one_mesh(self, terms: Sequence[Scope]) -> "Budget":
        """For terms that are integrated together: an axis is as fine as the tables allow."""
        finest = list(self.finest)
        for scope in _scopes(terms):
            for axis in scope:
                finest[axis] = min(finest[axis], _FINEST[len(scope)])
        budget = replace(self, finest=tuple(finest))
        while not mesh_fits(levels := [budget.finest_on(term) for term in terms], self.memory):
            if (top := max(bounding(levels)) - 1) < 2:
                break
            budget = replace(self, finest=tuple(min(entry, top) for entry in finest))
        return budget

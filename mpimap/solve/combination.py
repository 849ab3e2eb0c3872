"""The combination technique: the component solutions, added with the classical coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mpimap.arrays import Floats
from mpimap.grids.levels import combination_coefficients
from mpimap.quadrature.rule import Parts
from mpimap.solve.problem import Component
from mpimap.solve.sum_space import SumSpace


@dataclass(frozen=True)
class Members:
    """The component solutions, as members of the sum of their spaces."""

    rows: sparse.csr_array  # each one's coefficients in the whole space
    parts: Parts  # the same functions on their own grids, up to a constant
    classical: Floats  # the combination technique's coefficient of each
    best: int  # the one of least j

    @classmethod
    def of(cls, whole: SumSpace, components: list[Component]) -> "Members":
        columns, entries = zip(*(whole.member(c.level, c.values) for c in components), strict=True)
        starts = np.cumsum([0, *map(len, columns)])
        parts = np.concatenate(entries), np.concatenate(columns), starts
        coefficients = combination_coefficients(whole.grids.levels)
        return cls(
            sparse.csr_array(parts, (len(components), len(whole.load))),
            [(c.level, c.values) for c in components],
            np.array([coefficients[c.level] for c in components], float),
            int(np.argmin([c.objective for c in components])),
        )

    @property
    def combination(self) -> Floats:
        return self.classical @ self.rows

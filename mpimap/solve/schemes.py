"""A scheme is the set of component grids, with their priors."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.grids.levels import (
    Level,
    active_axes,
    combination_coefficients,
    covers,
    just_below,
    maximal,
)
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.grids.sparse_basis import SparseBasis, Synthesis
from mpimap.quadrature.choice import Quadrature
from mpimap.solve.additive_space import AdditiveSpace
from mpimap.solve.sparse_space import SparseSpace


@dataclass(frozen=True)
class OnePrior:
    """All grids share one prior, as in the papers."""

    levels: list[Level]  # the finest grids
    prior: Prior

    def prior_of(self, level: Level) -> Prior:
        return self.prior

    def guess(self, level: Level) -> Floats | None:
        return None

    def starts(self, levels: list[Level]) -> dict[Level, list[Level]]:
        """For each of these grids, those among them from whose solutions it starts."""
        known = set(levels)
        return {level: [k for k in just_below(level) if k in known] for level in levels}

    def space(
        self, grids: Grids, loads: Floats, quadrature: Quadrature, solver: str, pool: Pool
    ) -> SparseSpace:
        basis = SparseBasis(self.levels, self.prior)
        rule = quadrature.on_sum(Grids(basis.levels, grids.basis), merge=True)
        return SparseSpace(basis, Synthesis(basis, grids).tested(loads), rule, solver, pool)


@dataclass(frozen=True)
class Term:
    """A set of columns, with its grid and its prior."""

    level: Level
    prior: Prior
    values: list[Floats] = field(default_factory=list)  # its solutions, one for each held-out fold
    gain: float = 0.0  # in mean held-out log density, if this term alone is added to the base

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(active_axes(self.level))


@dataclass(frozen=True)
class Additive:
    """A sum of terms, each with its own prior."""

    terms: list[Term]
    trial: int = 0  # which of each term's `values` its grid starts from

    @cached_property
    def levels(self) -> list[Level]:
        return maximal(term.level for term in self.terms)

    @property
    def prior(self) -> Prior:
        """That of the term which adds most, over that term's columns alone, as its α needs."""
        term = max(self.terms, key=lambda term: term.gain)
        return replace(term.prior, ends=tuple(term.prior.ends[axis] for axis in term.axes))

    def prior_of(self, level: Level) -> Prior:
        """That of the term with this grid, or else of the narrowest term that covers it."""
        holding = (term for term in self.terms if covers(term.level, level))
        return min(holding, key=lambda term: (term.level != level, len(term.axes))).prior

    def guess(self, level: Level) -> Floats | None:
        own = (term for term in self.terms if term.level == level and term.values)
        return next((term.values[self.trial] for term in own), None)

    def starts(self, levels: list[Level]) -> dict[Level, list[Level]]:
        """Terms have other priors than their neighbours, so no grid starts from another."""
        return {level: [] for level in levels}

    def scaled(self, factor: float) -> "Additive":
        """With every prior this many times as strong."""
        terms = [
            replace(term, prior=replace(term.prior, strength=factor * term.prior.strength))
            for term in self.terms
        ]
        return replace(self, terms=terms)

    def space(
        self, grids: Grids, loads: Floats, quadrature: Quadrature, solver: str, pool: Pool
    ) -> AdditiveSpace:
        priors = {level: self.prior_of(level) for level in combination_coefficients(self.levels)}
        rule = quadrature.on_sum(Grids(list(priors), grids.basis), merge=False)
        load = np.concatenate([grids.load_on(loads, level) for level in priors])
        return AdditiveSpace(priors, load, rule, solver, pool)


Scheme = OnePrior | Additive

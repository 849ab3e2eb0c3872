"""The histograms and directions that bear on a view."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.columns import to_unit
from mpimap.model.evidence import Evidence
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.uncertainty.counts import Counts, Places
from mpimap.queries.uncertainty.directions import Directions
from mpimap.queries.uncertainty.draws import Draws
from mpimap.queries.uncertainty.ratio import Ratio

_MOST_HISTOGRAMS = 64  # of one size


class Witnesses:
    """Of a view's kept and given axes."""

    def __init__(self, integrals: Integrals, evidence: Evidence) -> None:
        view = integrals.view
        self.integrals, self.view, self._evidence = integrals, view, evidence
        known = tuple(sorted([*view.given, *view.kept]))
        stored = evidence.histograms[: len(known)]
        timed = sum(own.waves is not None for own in stored)
        self.whole = len(stored) == len(known)  # whether one histogram has all those axes
        rows = 1 / np.median(stored[0].heaviness[list(known)])
        self.draws = Draws(view.model, known, rows if self.whole else 0)

        def of_size(size: int) -> list[Counts]:
            sets = (own for own in combinations(known, size) if set(own) & set(view.kept))
            chosen = islice(sets, _MOST_HISTOGRAMS)
            return [Counts.of(view.model, evidence, own, self.draws) for own in chosen]

        self._widest = of_size(len(stored))
        # Where the widest had no room for a chain's waves, narrower ones show its slow changes.
        self._slow = of_size(timed) if 0 < timed < len(stored) else []

    @cached_property
    def directions(self) -> Directions:
        return Directions(self.view, self._evidence.priors, self.draws)

    def places(self, points: Floats) -> Places:
        """Of points on the given axes, and on the kept ones if they have those too."""
        axes = [*self.view.given, *self.view.kept][: len(points)]
        columns = [self.view.model.base.columns[axis] for axis in axes]
        return dict(zip(axes, to_unit(columns, points)[0], strict=True))

    def slice_in(self, counts: Counts) -> Floats:
        """The window about the given values."""
        return counts.windows(self.places(self.view.fixed())).toarray()[0]

    def account(self, compare: Callable[[Counts], Ratio]) -> Ratio:
        """For each ratio, that of the histogram which leaves it most in doubt."""
        ratios = [compare(own) for own in self._widest]
        best = np.argmax([own.variance for own in ratios], 0)
        each = np.arange(len(best))
        arrays: dict[str, Any] = {
            name: np.array([getattr(own, name) for own in ratios])[best, ..., each].T
            for name in vars(ratios[0]).keys() - {"freedom"}
        }
        ratio = replace(ratios[0], **arrays)
        if not (slow := [compare(own) for own in self._slow]):
            return ratio
        # A narrower histogram's cells may hold heavy rows that are no part of these masses.
        excess = [
            (own.variance - own.plain) * np.minimum(ratio.plain / own.plain, 1) for own in slow
        ]
        variance = ratio.variance + np.max(excess, 0).clip(0)
        return replace(ratio, variance=variance, freedom=slow[0].freedom)

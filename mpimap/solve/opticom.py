"""Opticom, which minimises j over the span of the component solutions, and its iteration."""

from dataclasses import replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.memo import Memo
from mpimap.solve.combination import Members
from mpimap.solve.newton import Minimum, Progress, newton
from mpimap.solve.objective import Iterate, evaluate
from mpimap.solve.span_space import SpanSpace
from mpimap.solve.sum_space import SumSpace

_START_TOLERANCE = 1e-2


def opticom(
    whole: SumSpace,
    members: Members,
    tolerance: float,
    memo: Memo[Progress | None],
    blends: Floats | None = None,
) -> tuple[SpanSpace, Minimum, Floats]:
    """Also returns each component's coefficient. Collective.

    Given `blends`, whose rows combine the components, it minimises over the span of those alone.
    """
    count = len(members.classical)
    span = SpanSpace(whole, members, blends)
    start: Iterate | Progress
    # Progress is kept in the whole space, since the span's coordinates depend on rounding.
    if memo.value:
        start = replace(memo.value, coefficients=span.projected(memo.value.coefficients))
    else:
        guesses = np.array(
            [members.classical, np.full(count, 1 / count), np.eye(count)[members.best]]
        )
        starts = (evaluate(span, span.projected(guess @ members.rows)) for guess in guesses)
        start = min(starts, key=lambda at: at.objective)

    def keep(progress: Progress) -> None:
        memo.keep(replace(progress, coefficients=span.embedded(progress.coefficients)))

    found = newton(span, start, tolerance, keep)
    return span, found, found.at.coefficients @ span.mixing


def opticom_iteration(
    whole: SumSpace, members: Members, tolerance: float, memo: Memo[Progress | None]
) -> tuple[Minimum, Floats]:
    """The minimiser over the sum of the component spaces. Collective.

    It starts from the best blend of the combination and the components' sum, whose coefficients
    it returns too.
    """
    blends = np.array([members.classical, np.ones(len(members.classical))])
    span, found, coefficients = opticom(whole, members, _START_TOLERANCE, Memo(None), blends)
    start = replace(found.at, coefficients=span.embedded(found.at.coefficients))
    return newton(whole, memo.value or start, tolerance, memo.keep), coefficients

"""A fit by splines alone, over a product base: first on a pilot's graph, then on what it misses."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from mpimap.backends.halton import Halton
from mpimap.data.loads import AllRows
from mpimap.data.sample import Sample
from mpimap.errors import ConvergenceError
from mpimap.grids.levels import active_axes
from mpimap.measures.measure import Measure
from mpimap.model.model import Model
from mpimap.quadrature.rule import SampledRule
from mpimap.queries.integration.thin import ThinDraws
from mpimap.queries.view import View
from mpimap.selection.budget import is_thin
from mpimap.selection.scout import scout
from mpimap.selection.search import Found, Search
from mpimap.selection.structure import Axes
from mpimap.selection.trial import draw_count, trial_of

_ROUNDS = 2
_MOST_GAIN = 2.0  # of a term, over that of its first Newton step
_BLOCK = 2**13


@dataclass(frozen=True)
class GraphFit:
    found: Found
    complete: bool  # whether no further set of up to three columns shows any misfit


def _rule(draws: ThinDraws, count: int, seed: tuple[int, ...], search: Search) -> SampledRule:
    """Collective."""
    sequence, own = Halton(draws.view.dimension + 1, count, seed), search.pool.share(count)
    starts = range(own.start, own.stop, _BLOCK)
    blocks = [draws.in_the_cube(sequence.points(k, min(k + _BLOCK, own.stop))) for k in starts]
    points, logs = zip(
        *(block for share in search.pool.gather(blocks) for block in share), strict=True
    )
    return SampledRule(np.hstack(points), np.hstack(logs))


def _misfits(base: Measure, found: Found, sample: Sample, search: Search) -> dict[Axes, float]:
    """Sets of columns on which the first trial's fit is wrong, the worst first. Collective.

    Each has the gain that one Newton step makes.
    """
    solution, settings = found.solutions[0], search.settings
    model = Model(base, None, solution.grids, solution.values, solution.log_normaliser, 0.0)
    draws = ThinDraws(View(model, tuple(range(len(base.columns)))), {})
    count = draw_count(sample, settings, 2**11)
    rule, fresh = (_rule(draws, count, (settings.seed, 7, use), search) for use in (0, 1))
    known = [term.axes for term in found.scheme.terms]
    candidates = scout([trial_of(sample, 0, base, rule, fresh)], search.budget, search.pool, known)
    return {tuple(active_axes(candidate.level)): candidate.gain for candidate in candidates}


def fit_graph(
    base: Measure,
    cliques: list[Axes],
    folds: int,
    rows: AllRows,
    search: Search,
    goals: Mapping[Axes, float],
) -> GraphFit:
    """Collective. It gives up if a clique falls short of its goal for the held-out gain."""
    binner = partial(rows.loads, base.columns, pool=search.pool)
    best = search.cliques(cliques, binner, folds, goals)
    for _ in range(_ROUNDS):
        if not (misfits := _misfits(base, best, rows.sample, search)):
            return GraphFit(best, complete=True)
        wider = list(cliques)
        for axes in misfits:
            # A misfit within a clique shows that its grid is at the budget, and no term can help.
            if not any(set(axes) <= set(own) for own in wider) and is_thin([*wider, axes]):
                wider.append(axes)
        if wider == cliques:
            break
        # A loop coarsens its terms, and is dear to solve. It must not lose more than it can gain.
        hope = _MOST_GAIN * sum(misfits[axes] for axes in wider[len(cliques) :])
        floors = {term.axes: term.gain - hope for term in best.scheme.terms}
        try:
            other = search.cliques(wider, binner, folds, floors, best.scheme.terms)
        except ConvergenceError:
            break
        if other.gain <= best.gain:
            break
        best, cliques = other, wider
    return GraphFit(best, complete=False)

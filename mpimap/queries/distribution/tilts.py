"""What the later columns add to a column's tilt, once they are integrated out.

Each part is a function of points in the joint model's unit cube, up to terms that do not depend
on the column.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import solve

from mpimap.arrays import Floats
from mpimap.grids.basis import CUBICS
from mpimap.grids.levels import Level, active_axes, on_axes
from mpimap.grids.scattered import Grids
from mpimap.measures.columns import Column, inside
from mpimap.queries.integration.importance import Importance
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.integration.thin import ThinIntegral, at_points
from mpimap.queries.view import View

_THIN_TOLERANCE, _THIN_TRIALS = 1e-4, 16
_TABLE_TOLERANCE = 0.03  # its error swings both ways, and cancels in a distribution function
_PAIRS, _DRAWS, _RIDGE = 2**13, 32, 0.02
_MOST_COEFFICIENTS = 500  # the finest level that stays within this is fitted


@dataclass(frozen=True)
class Part:
    axes: Sequence[int]  # those that it reads
    at: Callable[[Floats], Floats]


def _joined(view: View, wanted: Callable[[Level], bool]) -> tuple[Grids, Floats]:
    """Some of the model's grids, and their values."""
    grids = view.model.grids
    parts = [part for part in grids.parts(view.model.values) if wanted(part[0])]
    values = np.concatenate([np.empty(0), *(part[1] for part in parts)])
    return Grids([part[0] for part in parts], grids.basis), values


def _axes(grids: Grids) -> set[int]:
    return {axis for level in grids.levels for axis in active_axes(level)}


def own_grids(view: View) -> list[Part]:
    """The grids that have the last kept axis, and no hidden one to integrate out."""
    axis, hidden = view.kept[-1], view.hidden
    grids, values = _joined(
        view, lambda level: level[axis] > 0 and not any(level[k] for k in hidden)
    )
    return [Part(list(_axes(grids)), partial(grids.evaluate, values))] if grids.levels else []


def _touching(view: View, axes: set[int]) -> tuple[Grids, Floats]:
    return _joined(view, lambda level: any(level[k] for k in axes))


def eliminated(view: View, likely: Floats) -> Iterator[Part]:
    """Over a product base, each linked group of hidden axes reaches only its own neighbours."""
    axis, hidden = view.kept[-1], set(view.hidden)
    waiting = _axes(_touching(view, {axis})[0]) & hidden
    while waiting:
        group = {min(waiting)}
        while (wider := _axes(_touching(view, group)[0]) & hidden) != group:
            group = wider
        waiting -= group
        grids, values = _touching(view, group)
        neighbours = sorted(_axes(grids).intersection(view.kept))
        part = View(replace(view.model, grids=grids, values=values), tuple(neighbours), view.given)
        integral = ThinIntegral(
            part, {}, likely[neighbours, -_THIN_TRIALS:], _THIN_TOLERANCE, _TABLE_TOLERANCE
        )
        yield Part([*view.given, *neighbours], integral.on_cube)


def marginal_ratio(view: View) -> Part:
    """The whole tilt of the last kept axis: the kept axes' marginal over the base's."""
    integrals, base = Integrals(view), view.model.base.select([*view.given, *view.kept])

    def at(unit: Floats) -> Floats:
        rows = unit[list(view.kept)].clip(1e-12, 1 - 1e-12)
        points = np.array(list(map(Column.from_unit, view.columns, rows)))
        return integrals.log_integral(points) - base.logpdf(view.known(points))

    return Part(view.kept, at)


def fitted(view: View, importance: Importance) -> Part:
    """Splines of the column with each earlier one, fitted to Monte Carlo integrals.

    The integrals themselves would be slow, and would jump from one point to the next. What is
    fitted is the difference between two points of a line, so that the earlier columns' own effects
    cancel. One point is a likely one, and the base draws the other.
    """
    (*earlier, axis), known, rng = view.kept, [*view.given, *view.kept], np.random.default_rng(0)
    integrals, base = Integrals(view), view.model.base.select(known)
    first = integrals.likely_points(_PAIRS, 8)[: len(view.kept)]
    second = first.copy()
    uniforms = rng.random((2, first.shape[1], 1))
    second[-1] = base.draw_at_each(view.known(first)[:-1], uniforms)[0][0]
    within = inside(view.columns, second)
    shifts = rng.random((len(view.hidden) + 1, np.count_nonzero(within)))

    level = next((k for k in (4, 3) if len(earlier) * (2**k + 3) ** 2 <= _MOST_COEFFICIENTS), 2)
    pairs = [sorted((other, axis)) for other in earlier]
    grids = Grids([on_axes(view.dimension, pair, [level] * 2) for pair in pairs], CUBICS)
    importance = Importance(view, importance.source)

    def observed(points: Floats) -> tuple[sparse.csr_array, Floats]:
        unit = np.zeros((view.dimension, points.shape[1]))
        unit[known], logs = base.locate(view.known(points))
        logs = logs + sum(part.at(unit) for part in own_grids(view))
        blocks = [at_points([CUBICS.functions.at(level, unit[k]) for k in pair]) for pair in pairs]
        design = sparse.hstack([block.sparse() for block in blocks], "csr")
        return design, importance.integrate_hidden(points, _DRAWS, shifts) - logs

    (here, logs), (there, other_logs) = observed(first[:, within]), observed(second[:, within])
    design, gaps = here - there, logs - other_logs
    # Across a wide gap, one of the two points holds next to no mass.
    weighted = sparse.diags_array(1 / (1 + gaps**2)) @ design
    normal = (weighted.T @ design).toarray() + _RIDGE * np.eye(grids.size)
    values = solve(normal, weighted.T @ gaps, assume_a="pos")
    return Part(view.kept, partial(grids.evaluate, values))

"""The rows on which a fit makes its choices: merged, spread over their steps, and put in folds."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats, Ints, kish
from mpimap.data.domain import Batch, Domain
from mpimap.data.folding import ByHash, ByStretch, dealt
from mpimap.data.order import correlation_length
from mpimap.data.survey import Survey
from mpimap.data.ties import Steps, copies_by_chance, find_steps, spread
from mpimap.errors import InputError
from mpimap.measures.folds import FEWEST_ROWS, Folded


@dataclass(frozen=True)
class Sample(Folded):
    steps: list[Steps | None]
    domain: Domain
    rule: ByHash | ByStretch
    worth: float  # the independent rows that all rows are worth, for a mean
    fitting_rows: float  # what all rows count as, when a prior is weighed against them

    def folds_of(self, batch: Batch) -> Ints:
        """The folds of any rows as recorded, by the rule that gave the sample's rows theirs.

        A sample that holds all rows deals them out more evenly instead: use its own `folds`.
        """
        return self.rule.of(batch.points, batch.positions)

    def spread(self, batch: Batch, seed: int) -> Floats:
        """The batch's points, spread over their recording steps as the sample's are."""
        return spread(batch.points, self.steps, self.domain, batch.positions, seed)


def lexical_order(points: Floats) -> Ints:
    """Stable. Later columns are sorted only where earlier ones tie."""
    order = np.argsort(points[0])
    lead = points[0, order]
    same = lead[1:] == lead[:-1]
    tied = np.flatnonzero(np.r_[False, same] | np.r_[same, False])
    rows = np.sort(order[tied])
    order[tied] = rows[np.lexsort(points[::-1, rows])]
    return order


def _merged(points: Floats, weights: Floats) -> tuple[Floats, Floats, Ints]:
    """Distinct rows in lexical order, their summed weights, and where each first occurs."""
    order = lexical_order(points)
    points = points.take(order, 1)
    starts = np.flatnonzero(np.r_[True, (points[:, 1:] != points[:, :-1]).any(0)])
    return points.take(starts, 1), np.add.reduceat(weights[order], starts), order[starts]


def _refuse_degenerate(points: Floats, names: tuple[str, ...], label: str) -> None:
    d, count = points.shape
    few = points[:, :: max(count // 4000, 1)]
    centred = few - np.median(few, axis=1, keepdims=True)
    for name, values in zip(names, points, strict=True):
        if values.min() == values.max():
            raise InputError(
                f"{label}: column {name!r} is constant ({values[0]:g}), so it has no density; "
                "leave it out"
            )
    if count < d + 2:
        return
    for rows in (centred, points - np.median(few, axis=1, keepdims=True)):
        typical = [np.median(np.abs(row[row != 0])) if row.any() else 1.0 for row in rows]
        affine = np.vstack([rows / np.c_[typical], np.ones(rows.shape[1])])
        affine /= np.abs(affine).max(0)  # so that a wild row counts like any other
        _, spectrum, directions = np.linalg.svd(np.linalg.qr(affine.T, "r"))
        if spectrum[-1] > 1e-6 * spectrum[0]:
            return
    involved = [repr(names[axis]) for axis in np.flatnonzero(np.abs(directions[-1, :-1]) > 1e-6)]
    raise InputError(
        f"{label}: columns {', '.join(involved)} are collinear, so they have no joint "
        "density; leave one of them out"
    )


def _refuse_few(count: int, worth: float, found: Survey, label: str) -> None:
    d, rows = len(found.points), found.tally.rows
    least = max(d + 2, FEWEST_ROWS)
    shape = f"{rows} sample{'s' * (rows != 1)} in {d} column{'s' * (d != 1)}"
    if count < least:
        raise InputError(
            f"{label} has too few rows: {shape}"
            + (f", {count} of them distinct" if count < rows else "")
            + f". A fit needs at least {least}"
            + ("; is the table transposed?" if 1 < rows < d else "")
        )
    if worth < 2.5:
        raise InputError(
            f"{label} has too few rows: with these weights, {shape} are worth {worth:.1f}"
        )


def prepare(found: Survey, domain: Domain, label: str, seed: int) -> Sample:
    """The result depends on the order of the rows only if they are a chain."""
    rng = np.random.default_rng([seed, 1])
    recorded = domain.wrapped(found.points)
    points, weights, firsts = _merged(recorded, found.weights)
    if found.tally.rows > len(points):
        _refuse_degenerate(points, domain.names, label)
    steps = [find_steps(values, weights) for values in points]
    positions, redundancy = found.positions[firsts], 1.0
    rule: ByHash | ByStretch = ByHash(seed, np.empty(0, np.int64))
    if (copies := copies_by_chance(points, weights, steps, 2**17 + len(found.weights))) is not None:
        rule = ByHash(seed, None)
        if found.complete:
            points, weights = points.repeat(copies, 1), (weights / copies).repeat(copies)
        else:
            points, weights, positions = recorded, found.weights, found.positions
    else:
        times = np.argsort(firsts)
        length, redundancy = correlation_length(points.take(times, 1))
        if length > 1:
            totals = np.add.reduceat(weights[times], np.arange(0, len(times), length))
            rule = ByStretch(positions[times][length::length], dealt(totals, rng))
    weights = weights * (kish(weights) / weights.sum())
    _refuse_few(len(weights), weights.sum(), found, label)
    whole = found.complete and isinstance(rule, ByHash)
    folds = dealt(weights, rng) if whole else rule.of(points, positions)
    points = spread(points, steps, domain, np.arange(len(weights)), seed)
    order = rng.permutation(len(weights))
    rows = max(weights.sum() / redundancy, FEWEST_ROWS)
    if redundancy == 1:
        rows *= max(found.tally.effective_rows / kish(found.weights), 1)
    shuffled = points.take(order, 1), weights[order], folds[order]
    return Sample(*shuffled, redundancy, steps, domain, rule, rows / redundancy, rows)

"""The rows on which a fit makes its choices: merged, spread over their steps, and put in folds."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Flags, Floats, Ints, kish
from mpimap.data.domain import Batch, Domain
from mpimap.data.folding import ByHash, ByStretch, dealt
from mpimap.data.hashes import value_keys
from mpimap.data.order import Order, judge
from mpimap.data.repeats import Distinct, agree_by_chance, draws_of, point_masses
from mpimap.data.survey import Survey
from mpimap.data.ties import Steps, find_steps, spread, with_heaps
from mpimap.errors import InputError
from mpimap.measures.folds import FEWEST_ROWS, Folded


@dataclass(frozen=True)
class Sample(Folded):
    steps: list[Steps | None]
    domain: Domain
    rule: ByHash | ByStretch
    worth: float  # the independent rows that all rows are worth, for a mean
    fitting_rows: float  # what all rows count as, when a prior is weighed against them
    order: Order

    def folds_of(self, batch: Batch) -> Ints:
        """The folds of any rows as recorded, by the rule that gave the sample's rows theirs.

        A sample that holds all rows deals them out more evenly instead: use its own `folds`.
        """
        return self.rule.of(batch.points, batch.positions)

    def spread(self, batch: Batch, seed: int) -> Floats:
        """The batch's points, spread over their recording steps as the sample's are."""
        return spread(batch.points, self.steps, self.domain, batch.positions, seed)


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
    # Two clusters far apart lie on a line too, but the steps within each of them do not.
    steps = few[:, (lag := max(few.shape[1] // 8, 1)) :] - few[:, :-lag]
    for rows in (centred, *[steps][: lag > d], points - np.median(few, axis=1, keepdims=True)):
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
        cause = "with these weights" if np.ptp(found.weights) else "with so many repeats"
        raise InputError(f"{label} has too few rows: {cause}, {shape} are worth {worth:.1f}")


def _stretches(found: Survey, count: int, rng: np.random.Generator) -> ByStretch:
    """A chain in stretches of equally many moves."""
    moves = np.flatnonzero(np.r_[True, (found.points[:, 1:] != found.points[:, :-1]).any(0)])
    starts = moves[:: max(len(moves) // count, 1)]
    return ByStretch(
        found.positions[starts[1:]], dealt(np.add.reduceat(found.weights, starts), rng)
    )


def _draws(
    found: Survey, rows: Distinct, separate: Flags, rule: ByHash | ByStretch
) -> tuple[Floats, Floats, Ints]:
    """The points, weights and positions of the draws, in lexical order.

    The copies of a row are one draw, unless it is `separate` or they lie in different folds.
    """
    owners = np.arange(len(rows.counts)).repeat(rows.counts)
    members = rows.members
    new = np.r_[True, owners[1:] != owners[:-1]]
    if isinstance(rule, ByStretch):
        new[1:] |= np.diff(rule.of(rows.points, found.positions[members])) != 0
        new[1:] |= separate[owners[1:]] & (np.diff(members) > 1)  # a chain that stays draws nothing
    elif separate.any():
        new |= separate[owners]
        members = members[np.lexsort((found.weights[members], owners))]
    starts = np.flatnonzero(new)
    weights = np.add.reduceat(found.weights[members], starts)
    return rows.points.take(owners[starts], 1), weights, found.positions[members[starts]]


def _worth_of_all(found: Survey, weights: Floats) -> float:
    """Kish's number for all rows, with repeats as common among them as among the sample's draws."""
    if found.complete:
        return kish(weights)
    # Each term is the chance that two rows, picked by weight, are one draw.
    repeats = max(1 / kish(weights) - 1 / kish(found.weights), 0)
    return 1 / (1 / found.tally.effective_rows + repeats)


def prepare(found: Survey, domain: Domain, label: str, seed: int, asked: str = "auto") -> Sample:
    """The result depends on the order of the rows only if they are a chain.

    `asked` says whether they are: auto, independent or chain.
    """
    rng = np.random.default_rng([seed, 1])
    rows = Distinct.of(domain.wrapped(found.points), found.weights)
    if found.tally.rows > len(rows.points):
        _refuse_degenerate(rows.points, domain.names, label)
    steps = [find_steps(values, rows.weights) for values in rows.points]
    by_chance = agree_by_chance(rows, steps)
    separate = point_masses(rows, steps) | by_chance
    order = judge(found, asked)
    rule: ByHash | ByStretch
    if order.chain:
        rule = _stretches(found, order.stretches, rng)
    else:
        rule = ByHash(seed, None if by_chance else np.sort(value_keys(rows.points[:, separate])))
    whole = found.complete and not order.chain
    if whole and by_chance and (copies := draws_of(rows)) is not None:
        points, weights = rows.points.repeat(copies, 1), (rows.weights / copies).repeat(copies)
        folds = dealt(weights, rng)
    else:
        points, weights, positions = _draws(found, rows, separate, rule)
        folds = dealt(weights, rng) if whole else rule.of(points, positions)
    weights = weights * (kish(weights) / weights.sum())
    _refuse_few(len(weights), weights.sum(), found, label)
    steps = [with_heaps(step, values) for step, values in zip(steps, points, strict=True)]
    points = spread(points, steps, domain, np.arange(len(weights)), seed)

    independent = _worth_of_all(found, weights)
    # Detail is forgotten sooner than the mean is, and a thinned sample has fewer neighbours.
    redundancy = max(order.step_time * len(found.weights) / found.tally.rows, 1) ** 0.5
    fitting_rows = max(independent / order.step_time**0.5, weights.sum() / redundancy, FEWEST_ROWS)
    shuffled = rng.permutation(len(weights))
    return Sample(
        points=points.take(shuffled, 1),
        weights=weights[shuffled],
        folds=folds[shuffled],
        redundancy=redundancy,
        steps=steps,
        domain=domain,
        rule=rule,
        worth=min(independent, order.worth),
        fitting_rows=fitting_rows,
        order=order,
    )

"""The rows on which a fit makes its choices: merged, spread over their steps, and put in folds."""

from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Flags, Floats, Ints, kish
from mpimap.data.domain import Batch, Domain
from mpimap.data.folding import ByHash, ByStretch, dealt
from mpimap.data.hashes import value_keys
from mpimap.data.mixed.completion import Completion, complete
from mpimap.data.mixed.kinds import Census, Kinds, discrete_kind, find_kinds
from mpimap.data.order import Order, judge
from mpimap.data.refusals import refuse_collinear, refuse_constant, refuse_few
from mpimap.data.repeats import Distinct, agree_by_chance, draws_of, point_masses
from mpimap.data.survey import Survey
from mpimap.data.ties import Steps, find_steps, spread, with_heaps
from mpimap.measures.folds import FEWEST_ROWS, Folded


@dataclass(frozen=True)
class Sample(Folded):
    steps: list[Steps | None]
    domain: Domain
    rule: ByHash | ByStretch
    worth: float  # the independent rows that all rows are worth, for a mean
    fitting_rows: float  # what all rows count as, when a prior is weighed against them
    order: Order
    completion: Completion | None = None  # if there is one, `points` and `domain` are latent

    @property
    def recorded(self) -> Domain:
        """That which the rows are checked against."""
        return self.completion.recorded if self.completion else self.domain

    def folds_of(self, batch: Batch) -> Ints:
        """The folds of any rows as recorded, by the rule that gave the sample's rows theirs.

        A sample that holds all rows deals them out more evenly instead: use its own `folds`.
        """
        return self.rule.of(
            _comparable(batch.points) if batch.has_empty else batch.points, batch.positions
        )

    def spread(self, batch: Batch, seed: int) -> Floats:
        """The batch's points, spread over their steps and cells as the sample's are."""
        points = spread(batch.points, self.steps, self.recorded, batch.positions, seed)
        return self.completion(points, batch.positions, seed) if self.completion else points


def _comparable(points: Floats) -> Floats:
    """Empty cells become infinite, so that they equal each other."""
    return np.where(np.isnan(points), np.inf, points)


def _steps(values: Floats, weights: Floats, atoms: Floats | None = None) -> Steps | None:
    plain = np.isfinite(values) if atoms is None else np.isfinite(values) & ~np.isin(values, atoms)
    return find_steps(values, weights) if plain.all() else find_steps(values[plain], weights[plain])


def _final_steps(
    points: Floats, rows: Distinct, found: list[Steps | None], kinds: Kinds
) -> list[Steps | None]:
    """With their heaps. Values that have cells are not spread."""
    steps: list[Steps | None] = []
    for axis, (values, step) in enumerate(zip(points, found, strict=True)):
        atoms = kinds.atoms.get(axis, values[:0])
        if len(atoms):
            step = _steps(rows.points[axis], rows.weights, atoms)
        step = (
            None
            if axis in kinds.discrete
            else with_heaps(step, values[~(np.isnan(values) | np.isin(values, atoms))])
        )
        steps.append(step and replace(step, fixed=tuple(atoms.tolist())))
    return steps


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


def prepare(
    found: Survey,
    domain: Domain,
    label: str,
    seed: int,
    asked: str = "auto",
    infer: bool = True,
    census: Census | None = None,
) -> Sample:
    """The result depends on the order of the rows only if they are a chain.

    `asked` says whether they are: auto, independent or chain. Columns that have no declared kind
    are continuous, unless the rows are to `infer` it. A `census` is collective.
    """
    rng = np.random.default_rng([seed, 1])
    refuse_constant(found, domain, label)
    points, has_empty = domain.wrapped(found.points), found.empty[-1] and domain.missing == "use"
    rows = Distinct.of(_comparable(points) if has_empty else points, found.weights)
    steps = [_steps(values, rows.weights) for values in rows.points]
    discrete = (discrete_kind(column, axis, domain, infer) for axis, column in enumerate(points))
    by_chance = all(discrete) or agree_by_chance(rows, steps)
    separate = point_masses(rows, steps) | by_chance
    # No sampler writes labels, and a table is often grouped by one.
    order = judge(
        found.for_order([k for k in range(len(points)) if k not in domain.categories]), asked
    )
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
    refuse_few(len(weights), weights.sum(), found, label)
    if has_empty:
        points[np.isinf(points)] = np.nan
    kinds = find_kinds(points, weights, domain, infer, None if found.complete else census, label)
    continuous = [axis for axis in range(len(points)) if axis not in kinds.discrete]
    refuse_collinear(rows.points[continuous], [domain.names[axis] for axis in continuous], label)
    steps = _final_steps(points, rows, steps, kinds)
    points = spread(points, steps, domain, np.arange(len(weights)), seed)

    independent = _worth_of_all(found, weights)
    # Detail is forgotten sooner than the mean is, and a thinned sample has fewer neighbours.
    redundancy = max(order.step_time * len(found.weights) / found.tally.rows, 1) ** 0.5
    fitting_rows = max(independent / order.step_time**0.5, weights.sum() / redundancy, FEWEST_ROWS)
    shuffled = rng.permutation(len(weights))
    sample = Sample(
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
    if not (has_empty or kinds.discrete or kinds.atoms):
        return sample
    completion, points = complete(sample, kinds, domain, fitting_rows, seed)
    return replace(sample, points=points, domain=completion.latent, completion=completion)

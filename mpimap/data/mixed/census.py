"""How much of the rows' weight each value of a discrete column holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch, Domain
from mpimap.data.passes import Tally, sweep
from mpimap.errors import InputError
from mpimap.io.source import Source


@dataclass(frozen=True)
class Counts:
    values: Floats  # distinct, and rising
    sums: Floats  # (2, values): of the weights, and of their squares

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Counts":
        return cls._merged(values, np.array([weights, weights**2]))

    @classmethod
    def _merged(cls, values: Floats, sums: Floats) -> "Counts":
        known = ~np.isnan(values)
        distinct, places = np.unique(values[known], return_inverse=True)
        return cls(distinct, np.array([np.bincount(places, row[known]) for row in sums], float))

    def __add__(self, other: "Counts") -> "Counts":
        return self._merged(np.r_[self.values, other.values], np.c_[self.sums, other.sums])

    def scaled(self, factor: float) -> "Counts":
        return Counts(self.values, self.sums * [[factor], [factor**2]])

    def refuse_past(self, most: int, name: str, label: str) -> None:
        if len(self.values) > most:
            raise InputError(
                f"{label}: column {name!r} has over {most:,} distinct values, which is the limit "
                "for its kind; leave it out, or let it be continuous"
            )


def census(
    source: Source, domain: Domain, pool: Pool, limits: Mapping[int, int]
) -> dict[int, Counts]:
    """Of all rows, in the columns that have `limits` on their distinct values. Collective."""
    none = Counts(np.empty(0), np.empty((2, 0)))

    def leg(batches: Iterator[Batch], tally: Tally, earlier: list[Counts]) -> list[Counts]:
        counts = list(earlier)
        for batch in batches:
            weights, shrink = tally.add(batch)
            for k, (axis, most) in enumerate(limits.items()):
                counts[k] = counts[k].scaled(shrink) + Counts.of(batch.points[axis], weights)
                counts[k].refuse_past(most, domain.names[axis], source.label)
        shrink = tally.share(pool)
        shares = pool.gather([own.scaled(shrink) for own in counts])
        return [sum(parts, none) for parts in zip(*shares, strict=True)]

    purpose = f"the values of columns {list(limits)}"
    return dict(
        zip(limits, sweep(source, domain, purpose, [none] * len(limits), leg, pool)[1], strict=True)
    )

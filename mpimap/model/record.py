"""All that there is to keep of a density."""

from dataclasses import dataclass

from mpimap.model.evidence import Evidence
from mpimap.model.model import Model
from mpimap.model.report import Report


@dataclass(frozen=True, eq=False)
class Record:
    """A marginal or conditional keeps the joint model, and says which part of it is meant."""

    joint: Model
    report: Report
    evidence: Evidence | None  # None if the density was not fitted to rows
    kept: tuple[int, ...]
    given: dict[int, float]

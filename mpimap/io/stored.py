"""What a model file holds. Its layout follows these fields, so a change is a new version."""

from dataclasses import dataclass
from typing import Any

from mpimap.arrays import Floats, Ints
from mpimap.model.model import Model


@dataclass(frozen=True, eq=False)
class Evidence:
    """How much the rows told a fit, and where. Uncertainty is worked out from it.

    An *inflation* is the logarithm of how much unequal weights raise the variance of a bin's mass,
    over what `report["effective_rows"]` equal rows would give. Equal weights need no bins.
    """

    base_rows: float  # the independent rows that the base was fitted to
    redundancy: float  # of a chain's rows, as the fit allowed for it
    single_centres: Floats  # (dimension, bins), in the unit cube
    single_inflation: Floats  # (dimension, bins)
    pair_centres: Floats  # (dimension, coarser bins)
    pair_inflation: Floats  # (pairs of columns in lexical order, coarser bins, coarser bins)


@dataclass(frozen=True, eq=False)
class Stored:
    """A marginal or conditional keeps the joint model, and says which part of it is meant."""

    joint: Model
    report: dict[str, Any]
    kept: Ints
    given: Ints
    given_values: Floats
    evidence: Evidence | None

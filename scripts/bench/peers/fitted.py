"""What an estimator hands to the benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass

from mpimap.arrays import Floats

LogDensity = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Fitted:
    logpdf: LogDensity
    sample: Callable[[int], Floats] | None = None  # seeded; it makes a KL error far less noisy

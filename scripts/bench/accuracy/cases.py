"""The rows on which an estimator is fitted and tested."""

from dataclasses import dataclass
from typing import Any

from bench import known, public_tables
from mpimap.arrays import Floats

DENSITIES = known.KNOWN | known.OTHER_KNOWN
TABLES = public_tables.CASES | public_tables.OTHER_CASES
KNOWN_TEST_ROWS = 200_000


@dataclass(frozen=True)
class Case:
    name: str
    train: Floats
    test: Floats
    truth: known.Known | None = None

    @property
    def options(self) -> dict[str, Any]:
        return self.truth.options if self.truth else {}


def known_case(name: str, rows: int) -> Case:
    return Case(name, *known.draw(DENSITIES[name], rows, KNOWN_TEST_ROWS), DENSITIES[name])


def table_cases(name: str) -> tuple[Case, Case]:
    """A public table shuffled and as it is stored, with the same test rows."""
    split = public_tables.load(name)
    return Case(name, split.shuffled, split.test), Case(name, split.as_stored, split.test)

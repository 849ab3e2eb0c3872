"""The fits of the scaling study, and rows that are made as they are read."""

import functools
import gc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.fit.pipeline import fit
from mpimap.io.memory import ArraySource
from mpimap.io.readers import open_files
from mpimap.io.source import Chunk, Source
from mpimap.model.report import Report
from mpimap.settings import Settings

_TABLE_ROWS = 2**18
_CHUNK_ROWS = 2**14
_FILE_ROWS = 2_000_000


@functools.lru_cache(1)
def _tables(columns: int) -> tuple[Floats, Floats]:
    """A chain of bends, in which each column depends on the one before; and noise."""
    rng = np.random.default_rng(columns)
    bends = rng.normal(size=(_TABLE_ROWS + _CHUNK_ROWS, columns))
    for axis in range(1, columns):
        bends[:, axis] = 0.5 * bends[:, axis] + np.sin(2 * bends[:, axis - 1])
    return bends, 0.2 * rng.normal(size=bends.shape)


class Generated(ArraySource):
    """A `Source` of any length. Each chunk adds two tables at offsets of its own, so rows
    differ and yet cost about as little as those of a cached binary file."""

    label = "generated rows"

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__(np.empty((0, columns)), None, [f"x{axis}" for axis in range(columns)])
        self.rows, self._tables = rows, _tables(columns)

    def chunks(self, rank: int = 0, size: int = 1) -> Iterator[Chunk]:
        bends, noise = self._tables
        for first in range(rank * _CHUNK_ROWS, self.rows, size * _CHUNK_ROWS):
            count = min(_CHUNK_ROWS, self.rows - first)
            a, b = first % _TABLE_ROWS, first // _CHUNK_ROWS * 100_003 % _TABLE_ROWS
            yield Chunk(bends[a : a + count] + noise[b : b + count], None, first)

    def fingerprint(self) -> str:
        return repr((self.rows, self.names))


@dataclass(frozen=True)
class Case:
    title: str
    rows: int
    columns: int
    settings: Settings = Settings()
    text: bool = False  # whether the rows come from CSV files
    predicted: bool = False
    predicted_rows: int | None = None  # if predictions are for more rows than are measured

    def scaled(self, factor: float) -> "Case":
        return replace(self, rows=max(int(self.rows * factor), 1000))

    def source(self, folder: Path) -> Source:
        if not self.text:
            return Generated(self.rows, self.columns)
        return open_files([str(folder / "rows.csv")] * max(round(self.rows / _FILE_ROWS), 1))

    def write_files(self, folder: Path) -> None:
        if self.text:
            import polars

            rows = np.vstack([c.values for c in Generated(_FILE_ROWS, self.columns).chunks()])
            polars.DataFrame(rows).write_csv(folder / "rows.csv")

    def fit(self, source: Source, journal: Journal, pool: Pool) -> Report:
        reach = 6.0 if self.settings.base == "uniform" else None
        bounds = dict.fromkeys(range(self.columns), (reach and -reach, reach))
        domain = Domain.of(source, bounds, [])
        return fit(source, domain, self.settings, journal, pool).report

    def warm_up(self, folder: Path, pool: Pool) -> None:
        """Import the libraries and load the kernels, by a small fit of the same kind."""
        level = self.settings.level and 2
        small = replace(self, rows=30_000, settings=replace(self.settings, level=level, effort=0.1))
        small = replace(small, columns=min(self.columns, 3))
        small.fit(small.source(folder), Journal(), pool)


def forget_tables() -> None:
    """Empty mpimap's caches, so that a fit gains nothing from an earlier one in its process."""
    cached = type(_tables)
    for item in gc.get_objects():
        if isinstance(item, cached) and item.__module__.startswith("mpimap"):
            item.cache_clear()


def _given(method: str, level: int) -> Settings:
    return Settings(method, level, alpha=1.0, beta=10.0, base="uniform")


CASES = {
    "sparse6": Case("sparse, level 6, 3 columns", 100_000, 3, _given("sparse", 6), predicted=True),
    "reading": Case("CSV files, level 3, 3 columns", 20_000_000, 3, _given("opticom", 3), True),
    "default3": Case("default, 3 columns", 1_000_000, 3, predicted=True),
    "large6": Case("default, 6 columns", 1_000_000, 6, predicted=True, predicted_rows=10**9),
    "sparse7": Case("sparse, level 7, 3 columns", 100_000, 3, _given("sparse", 7)),
    "default8": Case("default, 8 columns", 250_000, 8, predicted=True),
    "large10": Case("default, 10 columns", 20_000_000, 10, predicted=True, predicted_rows=10**9),
    "stream3": Case("default, 3 columns", 10**8, 3),
}
QUICK_CASES = list(CASES)[:4]  # the others take minutes each

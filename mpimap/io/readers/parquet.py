"""Parquet files, by ranges of rows. Polars decodes only the row groups that a range meets."""

import json
import os
from collections.abc import Iterator, Sequence

import polars as pl

from mpimap.errors import InputError
from mpimap.io.readers.idle import named_column
from mpimap.io.readers.labels import order_of
from mpimap.io.readers.table import Block, Column, Share, Table

# Polars does not tell where row groups end. This is the size that PyArrow and pandas give them.
PIECE_ROWS = 1 << 20
_MOST_VALUES = 1 << 24


class ParquetTable(Table):
    rows: int

    def __init__(self, path: str) -> None:
        self._absolute = os.path.abspath(path)
        columns = [_column(name, dtype) for name, dtype in self._frame.collect_schema().items()]
        super().__init__(path, path, columns, named=True)
        with open(path, "rb") as stream:
            pandas = json.loads(pl.read_parquet_metadata(stream).get("pandas", "{}"))
        # An index that is a plain range is described there, and has no column.
        self.leave_out("row index", map(str, pandas.get("index_columns", [])))
        self.rows = self._frame.select(pl.len()).collect().item()
        if not self.rows:
            raise InputError(f"{path}: has no rows")

    @property
    def _frame(self) -> pl.LazyFrame:
        # An absolute path without globbing, so that Polars takes no name for a pattern or a URL.
        return pl.scan_parquet(self._absolute, glob=False, hive_partitioning=False)

    def blocks(self, indices: Sequence[int], burn_in: float, share: Share) -> Iterator[Block]:
        burnt = self.burnt(burn_in, self.rows)
        wanted = [self._expression(index).alias(str(k)) for k, index in enumerate(indices)]
        step = min(PIECE_ROWS, _MOST_VALUES // len(indices))
        for start in range((burnt // step + share.start) * step, self.rows, share.step * step):
            first = max(start, burnt)
            frame = self._frame.slice(first, start + step - first).select(wanted).collect()
            yield first, [series.to_numpy() for series in frame]  # a null becomes NaN or None

    def _expression(self, index: int) -> pl.Expr:
        return pl.nth(index) if self.columns[index].may_label else pl.nth(index).cast(pl.Float64)

    def locate(self, position: int) -> str:
        return f"row {position} (counting from 0)"


def _column(name: str, dtype: pl.DataType) -> Column:
    if dtype == pl.Boolean:
        return Column(name, "true or false", may_label=True)
    if (order := order_of(dtype)) is not None or dtype == pl.String:
        return Column(name, "text", may_label=True, order=order)
    if not dtype.is_numeric():
        content = "dates or times" if dtype.is_temporal() else "no plain numbers"
        return Column(name, content, readable=False)
    return named_column(name)

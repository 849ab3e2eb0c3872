"""The posterior weights of a nested sampling run's points."""

from collections.abc import Iterator, Sequence

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.table import Block, Column, Share, Table
from mpimap.io.readers.weighting import Weighting

_WEIGHT = "log_weight"


def log_weights(deaths: Floats, births: Floats) -> Floats:
    """Each point's likelihood times its shell of prior volume, over the evidence.

    A point lives from the log likelihood of its birth to its own. A death among n live points
    shrinks the volume by n / (n + 1), on average, and shells follow by the trapezium rule.
    """
    order = np.flatnonzero(births < deaths)  # the others lie outside the likelihood's support
    order = order[np.argsort(deaths[order], kind="stable")]
    alive = np.searchsorted(np.sort(births[order]), deaths[order]) - np.arange(len(order))
    volumes = np.r_[0, np.cumsum(-np.log1p(1 / alive)), -np.inf]
    logs = deaths[order] + volumes[:-2] + np.log1p(-np.exp(volumes[2:] - volumes[:-2]))
    result = np.full(len(deaths), -np.inf)
    result[order] = logs - np.logaddexp.reduce(logs)
    return result


def _whole_columns(table: Table, indices: Sequence[int]) -> tuple[Floats, dict[int, int]]:
    """Whole columns, and from each piece's position to the number of its first row."""
    blocks = dict(table.blocks(indices, 0, Share()))
    starts = np.cumsum([0, *(len(columns[0]) for columns in blocks.values())])
    return np.hstack(list(blocks.values())), dict(zip(blocks, starts.tolist(), strict=False))


def weighed(tables: Sequence[Table], contours: Sequence[str]) -> list[Table]:
    """The dead points and any live ones. `contours` names the columns of deaths and any births."""
    read = [
        _whole_columns(table, [table.names.index(name) for name in contours]) for table in tables
    ]
    dead = read[0][0].shape[1]
    deaths, *given = np.hstack([columns for columns, _ in read])
    if not np.all(deaths < np.inf):
        raise InputError(f"{tables[0].label}: a log likelihood of its run is NaN or infinite")
    if given:
        births = given[0]
        # A run that has ended lists its last live points among the dead too.
        points = np.rec.fromarrays([deaths, births])
        births[dead:][np.isin(points[dead:], points[:dead])] = np.inf
    else:  # each death was followed by one birth
        births = np.r_[np.full(len(deaths) - dead, -np.inf), deaths[:dead]]
        births = births[np.argsort(np.argsort(deaths, kind="stable"))]
    parts = np.split(log_weights(deaths, births), [dead])
    return [
        _Weighed(table, starts, logs)
        for table, (_, starts), logs in zip(tables, read, parts, strict=False)
        if table is tables[0] or np.isfinite(logs).any()
    ]


class _Weighed(Table):
    """Another table, and one more column, which is kept in memory."""

    weighting = Weighting(exponents=((_WEIGHT, 1),), purpose="these follow from the likelihoods")

    def __init__(self, table: Table, starts: dict[int, int], logs: Floats) -> None:
        columns = [*table.columns, Column(_WEIGHT, "weights")]
        super().__init__(table.path, table.label, columns, named=True)
        self.version, self.kind, self.notes = table.version, table.kind, table.notes
        self.sequential = table.sequential
        self._table, self._starts, self._logs = table, starts, logs

    def blocks(self, indices: Sequence[int], burn_in: float, share: Share) -> Iterator[Block]:
        if burn_in:
            raise InputError(f"{self.label}: nested sampling has no burn-in; leave out --burn-in")
        stored = [index for index in indices if index < len(self._table.columns)] or [0]
        for first, columns in self._table.blocks(stored, 0, share):
            logs = self._logs[self._starts[first] :][: len(columns[0])]
            by_index = dict(zip(stored, columns, strict=True))
            yield first, [by_index.get(index, logs) for index in indices]

    def locate(self, position: int) -> str:
        return self._table.locate(position)

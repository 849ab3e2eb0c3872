"""What a fit saves in its checkpoint, and when."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mpimap import __version__
from mpimap.arrays import Floats
from mpimap.backends.history import History, MapRecord
from mpimap.backends.journal import Journal
from mpimap.backends.memo import Memo
from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.data.passes import Bookmark, Bookmarked, Tally
from mpimap.errors import Stopped
from mpimap.fit.plan import Plan
from mpimap.io.atomic import PathLike
from mpimap.io.checkpoint import Identified, read_checkpoint, remove_drafts, write_checkpoint
from mpimap.io.memory import ArraySource
from mpimap.io.source import Source
from mpimap.settings import Settings
from mpimap.solve.newton import Progress
from mpimap.solve.problem import Component

PAUSE_SECONDS = 5.0  # the least time between saves of tasks, components and steps
PAUSE_RATIO = 20.0  # and the least in units of one save, which bounds their share of the time
_HARMLESS = ("solver", "group_size")  # settings on which the answer does not depend

Made = TypeVar("Made")


@dataclass(frozen=True)
class Loads:
    values: Floats
    tally: Tally


@dataclass
class State(Identified):
    bookmarks: list[Bookmark] = field(default_factory=list)
    maps: list[MapRecord] = field(default_factory=list)
    plan: Plan | None = None
    loads: Loads | None = None
    components: list[Component] = field(default_factory=list)
    progress: Progress | None = None

    def holdings(self) -> str:
        held = [
            self.plan and "the plan",
            *(f"{mark.tally.rows:,} rows of a pass" for mark in self.bookmarks),
            self.maps and f"{sum(len(m.results) for m in self.maps):,} tasks of the plan",
            self.loads and "the loads",
            self.components and f"{len(self.components)} component grids",
            self.progress and f"{self.progress.steps} Newton steps",
        ]
        return ", ".join(str(item) for item in held if item)


class Checkpoint:
    """Without a path it keeps nothing. All ranks start from the same state; rank 0 saves."""

    def __init__(self, path: PathLike | None, state: State, pool: Pool) -> None:
        self._path, self._state, self._writes = path, state, path is not None and pool.rank == 0
        self._pool = pool
        self._unsaved, self._due = False, time.monotonic() + PAUSE_SECONDS

    def save(self) -> None:
        if self._writes and self._path:
            start, self._unsaved = time.monotonic(), False
            write_checkpoint(self._path, self._state)
            now = time.monotonic()
            self._due = now + max(PAUSE_SECONDS, PAUSE_RATIO * (now - start))

    def flush(self) -> None:
        if self._unsaved:
            self.save()

    def _set(self, name: str, value: Any) -> None:
        setattr(self._state, name, value)
        self._unsaved = True
        if name not in ("maps", "components", "progress") or time.monotonic() >= self._due:
            self.save()

    def memo(self, name: str) -> Memo[Any] | None:
        if self._path is None:
            return None
        return Memo(getattr(self._state, name), partial(self._set, name))

    def stage(self, name: str, source: Source, make: Callable[[Source], Made]) -> Made:
        """The saved result of a stage that reads the rows, or else the one that `make` gives."""
        if getattr(self._state, name) is None:
            bookmarks, maps = self.memo("bookmarks"), self.memo("maps")
            with self._pool.remembering(History(maps) if maps else None):
                made = make(Bookmarked(source, bookmarks) if bookmarks else source)
            self._state.bookmarks, self._state.maps = [], []
            self._set(name, made)
        return getattr(self._state, name)


def _fresh_state(source: Source, domain: Domain, settings: Settings, pool: Pool) -> State:
    if isinstance(source, ArraySource):  # each rank has other rows
        data = repr((source.weights_are_logs, pool.gather(source.fingerprint())))
    else:
        data = "" if pool.rank else source.fingerprint()
    chosen = {name: value for name, value in asdict(settings).items() if name not in _HARMLESS}
    for name, low, high in zip(domain.names, domain.low, domain.high, strict=True):
        chosen[f"the range of column {name!r}"] = f"{float(low)}:{float(high)}"
    chosen["periodic"] = [domain.names[axis] for axis in np.flatnonzero(domain.periodic)]
    chosen["kinds"] = {domain.names[axis]: kind for axis, kind in domain.declared.items()}
    return State(data, chosen | {"mpimap's version": __version__})


@contextmanager
def checkpointing(
    path: PathLike | None,
    source: Source,
    domain: Domain,
    settings: Settings,
    journal: Journal,
    pool: Pool,
) -> Iterator[Checkpoint]:
    """Collective. However the block ends, the file then holds all that has been kept."""
    if path is None:
        yield Checkpoint(None, State("", {}), pool)
        return
    state = _fresh_state(source, domain, settings, pool)
    if pool.rank == 0:
        state = read_checkpoint(path, state)
        remove_drafts(path)
    state = pool.broadcast(state)
    checkpoint = Checkpoint(path, state, pool)
    if held := state.holdings():
        journal.say(f"resuming from {path}, which holds {held}")
    else:
        checkpoint.save()
    try:
        yield checkpoint
    except Stopped as stop:
        raise Stopped(f"{stop}; the same command resumes from {path}") from None
    finally:
        checkpoint.flush()

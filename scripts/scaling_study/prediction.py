"""Predicted times on many ranks: `-m scaling_study.prediction CASE FACTOR FOLDER RESULT.json ...`.

A fit runs once on one rank, and every collective result goes on a tape. The answers do not depend
on the number of ranks, so one process can then play rank r of P: it does that rank's real work,
and takes the other ranks' contributions from the tape. Between two collectives, the slower of the
first and the last rank sets the pace. Messages cost what `Network` says.
"""

import heapq
import json
import math
import pickle
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool, dearest_first
from mpimap.io.source import Chunk
from scaling_study.cases import CASES, Case, Generated, forget_tables


@dataclass(frozen=True)
class Network:
    latency: float  # seconds for each level of a binary tree
    bandwidth: float  # bytes per second

    def seconds(self, kind: str, size: int, ranks: int) -> float:
        """A sum moves its array twice. Other collectives first agree on a length."""
        rounds, trips = (1, 2) if kind in ("sum", "max") else (2, 1)
        moved = trips * size * (1 - 1 / ranks)
        return rounds * math.ceil(math.log2(ranks)) * self.latency + moved / self.bandwidth


@dataclass
class Event:
    kind: str
    result: bytes
    tasks: list["Actor"] = field(default_factory=list)  # of a map, each as it ran on one rank


@dataclass
class Stretch:
    """What lies between two collectives or phase boundaries."""

    phase: str
    work: float
    messages: float


class Actor(Pool, Journal):
    """Records a tape if it is given none, and otherwise plays a rank from it."""

    def __init__(
        self, network: Network, tape: list[Event] | None = None, rank: int = 0, size: int = 1
    ) -> None:
        Journal.__init__(self)
        self.network, self.rank, self.size = network, rank, size
        self.tape: list[Event] = []
        self.stretches: list[Stretch] = []
        self.unread = 0.0  # rows of this rank's share that each pass leaves out
        self.rates: dict[str, float] = {}  # seconds for a row, by the phase of the pass
        self._playing = None if tape is None else iter(tape)
        self.current, self._since = "other", time.process_time()

    def cut(self, messages: float = 0.0) -> None:
        now = time.process_time()
        self.stretches.append(Stretch(self.current, now - self._since, messages))
        self._since = now

    @contextmanager
    def phase(self, name: str, doing: str) -> Iterator[None]:
        self.cut()
        outer, self.current = self.current, name
        yield
        self.cut()
        self.current = outer

    def _next(self, kind: str) -> Event:
        assert self._playing
        if (event := next(self._playing)).kind != kind:
            raise RuntimeError(f"on {self.size} ranks the fit calls {kind}, not {event.kind}")
        return event

    def _collective(self, kind: str, alone: Any) -> Any:
        if self._playing:
            packed = self._next(kind).result
            self.cut(self.network.seconds(kind, len(packed), self.size))
            return pickle.loads(packed)
        self.cut()
        self.tape.append(Event(kind, pickle.dumps(alone, pickle.HIGHEST_PROTOCOL)))
        self._since = time.process_time()
        return alone

    def sum(self, local: Floats) -> Floats:
        return self._collective("sum", local)

    def max(self, local: Floats) -> Floats:
        return self._collective("max", local)

    def gather(self, local: Any) -> list[Any]:
        return self._collective("gather", [local])

    def broadcast(self, item: Any) -> Any:
        return self._collective("broadcast", item)

    def map(
        self,
        work: Callable[[Any, Pool], Any],
        tasks: Sequence[Any],
        costs: Sequence[float] | None = None,
        group_size: int = 1,
        done: Any = None,
    ) -> list[Any]:
        def act(task: Any, *part: Any) -> tuple[Actor, Any]:
            team = Actor(self.network, *part)
            result = work(task, team)
            team.cut()
            return team, result

        self.cut()
        if self._playing:
            event = self._next("map")
            teams, place = event.tasks, self.rank and group_size - 1
            if group_size > 1:
                pairs = zip(tasks, teams, strict=True)
                teams = [act(task, team.tape, place, group_size)[0] for task, team in pairs]
        else:
            acted = [act(task) for task in tasks]
            teams = [team for team, _ in acted]
            self.tape.append(event := Event("map", pickle.dumps([r for _, r in acted]), teams))
        handover = 2 * self.network.latency * (self.size > 1)
        ends = [0.0] * max(self.size // group_size, 1)
        for index in dearest_first(len(tasks), costs):
            seconds = sum(part.work + part.messages for part in teams[index].stretches)
            heapq.heapreplace(ends, ends[0] + seconds + handover)
        # The results go to the master, and then to all.
        messages = 2 * self.network.seconds("map", len(event.result), self.size)
        self.stretches.append(Stretch(self.current, max(ends), messages))
        self._since = time.process_time()
        return pickle.loads(event.result)


class Abridged(Generated):
    """Reads no more than the case's rows, and takes the pace of a pass from its later half."""

    def __init__(self, case: Case, actor: Actor) -> None:
        assert case.predicted_rows
        owed = case.predicted_rows / actor.size
        share = min(case.rows / min(actor.size, 2), owed)
        super().__init__(int(share * actor.size), case.columns)
        self._actor, actor.unread = actor, owed - share

    def chunks(self, rank: int = 0, size: int = 1) -> Iterator[Chunk]:
        marks = [(0, time.process_time())]
        for chunk in super().chunks(rank, size):
            yield chunk
            marks.append((marks[-1][0] + len(chunk.values), time.process_time()))
        (early, start), (late, stop) = marks[(len(marks) - 1) // 2], marks[-1]
        self._actor.rates[self._actor.current] = (stop - start) / (late - early)


def perform(case: Case, folder: Path, *part: Any) -> Actor:
    forget_tables()
    actor = Actor(*part)
    source = Abridged(case, actor) if case.predicted_rows else case.source(folder)
    actor.cut()
    actor.stretches.clear()
    case.fit(source, actor, actor)
    actor.cut()
    return actor


def summary(actors: list[Actor], rates: dict[str, float]) -> dict[str, Any]:
    """Seconds by phase, for the predicted rows; and in all, for the measured rows."""
    work: Counter[str] = Counter()
    messages: Counter[str] = Counter()
    for stretches in zip(*(actor.stretches for actor in actors), strict=True):
        work[stretches[0].phase] += max(stretch.work for stretch in stretches)
        messages[stretches[0].phase] += stretches[0].messages
    extra = {name: rates.get(name, 0) * actors[0].unread for name in work}
    return {
        "phases": {name: work[name] + messages[name] + extra[name] for name in work},
        "messages": dict(messages),
        "as_measured": work.total() + messages.total(),
    }


def main(name: str, factor: str, folder: str, result: str, constants: str, *counts: str) -> None:
    case, network = CASES[name].scaled(float(factor)), Network(**json.loads(constants))
    case.warm_up(Path(folder), Pool())
    alone = perform(case, Path(folder), network)
    predictions = {1: summary([alone], alone.rates)}
    for size in map(int, counts):
        parts = [(network, alone.tape, rank, size) for rank in (0, size - 1)]
        actors = [perform(case, Path(folder), *part) for part in parts]
        predictions[size] = summary(actors, alone.rates)
    Path(result).write_text(json.dumps(predictions))


if __name__ == "__main__":
    main(*sys.argv[1:])

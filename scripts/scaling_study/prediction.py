"""Predicted times on many ranks: `-m scaling_study.prediction CASE FACTOR FOLDER RESULT.json ...`.

The timed fit on one rank puts every collective result on a tape. The answers do not depend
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
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool, dearest_first
from mpimap.io.source import Chunk
from mpimap.model.report import Report
from scaling_study.cases import CASES, Case, Generated, forget_tables


@dataclass(frozen=True)
class Network:
    latency: float = 0.0  # seconds for each level of a binary tree
    bandwidth: float = math.inf  # bytes per second

    def seconds(self, kind: str, size: int, ranks: int) -> float:
        """A sum moves its array twice. Other collectives first agree on a length."""
        rounds, trips = (1, 2) if kind in ("sum", "max") else (2, 1)
        moved = trips * size * (1 - 1 / ranks)
        return rounds * math.ceil(math.log2(ranks)) * self.latency + moved / self.bandwidth


@dataclass
class Event:
    kind: str
    result: bytes
    tasks: list["Record"] = field(default_factory=list)  # of a map, each as it ran on one rank


@dataclass
class Stretch:
    """What lies between two collectives or phase boundaries."""

    phase: str
    work: float
    messages: float


@dataclass
class Record:
    tape: list[Event] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    rates: dict[str, float] = field(default_factory=Counter)  # a row's seconds in a phase's passes


class Actor(Pool, Journal):
    """Records a tape if it is given none, and otherwise plays a rank from it."""

    def __init__(
        self, network: Network, tape: list[Event] | None = None, rank: int = 0, size: int = 1
    ) -> None:
        Journal.__init__(self)
        self.network, self.rank, self.size = network, rank, size
        self.record = Record()
        self._playing = None if tape is None else deque(tape)
        self.current, self._since = "other", time.process_time()

    def cut(self, messages: float = 0.0) -> None:
        now = time.process_time()
        self.record.stretches.append(Stretch(self.current, now - self._since, messages))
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
        if (event := self._playing.popleft()).kind != kind:
            raise RuntimeError(f"on {self.size} ranks the fit calls {kind}, not {event.kind}")
        return event

    def _collective(self, kind: str, alone: Any) -> Any:
        if self._playing is not None:
            packed = self._next(kind).result
            self.cut(self.network.seconds(kind, len(packed), self.size))
            return pickle.loads(packed)
        self.cut()
        self.record.tape.append(Event(kind, pickle.dumps(alone, pickle.HIGHEST_PROTOCOL)))
        self._since = time.process_time()
        return alone

    def sum(self, local: Floats) -> Floats:
        return self._collective("sum", local)

    def max(self, local: Floats) -> Floats:
        return self._collective("max", local)

    def gather(self, local: Any) -> list[Any]:
        if self._playing and self._playing[0].kind != "gather":
            # Rows are changing ranks, which one rank's never do. The others' are like this one's.
            self.cut(
                self.network.seconds("gather", self.size * len(pickle.dumps(local)), self.size)
            )
            return [local] * self.size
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
        def act(task: Any, *part: Any) -> tuple[Record, Any]:
            team = Actor(self.network, *part)
            result = work(task, team)
            team.cut()
            return team.record, result

        self.cut()
        if self._playing is not None:
            event = self._next("map")
            teams, place = event.tasks, self.rank and group_size - 1
            if group_size > 1:
                pairs = zip(tasks, teams, strict=True)
                teams = [act(task, team.tape, place, group_size)[0] for task, team in pairs]
        else:
            acted = [act(task) for task in tasks]
            teams = [team for team, _ in acted]
            self.record.tape.append(
                event := Event("map", pickle.dumps([r for _, r in acted]), teams)
            )
        handover = 2 * self.network.latency * (self.size > 1)
        ends = [0.0] * max(self.size // group_size, 1)
        for index in dearest_first(len(tasks), costs):
            seconds = sum(part.work + part.messages for part in teams[index].stretches)
            heapq.heapreplace(ends, ends[0] + seconds + handover)
        # The results go to the master, and then to all.
        messages = 2 * self.network.seconds("map", len(event.result), self.size)
        self.record.stretches.append(Stretch(self.current, max(ends), messages))
        self._since = time.process_time()
        return pickle.loads(event.result)


class Paced(Generated):
    """Takes the pace of each pass from its later half."""

    def __init__(self, case: Case, actor: Actor) -> None:
        super().__init__(case.rows, case.columns)
        self._actor = actor

    def chunks(self, rank: int = 0, size: int = 1) -> Iterator[Chunk]:
        marks = [(0, time.process_time())]
        for chunk in super().chunks(rank, size):
            yield chunk
            marks.append((marks[-1][0] + len(chunk.values), time.process_time()))
        (early, start), (late, stop) = marks[(len(marks) - 1) // 2], marks[-1]
        self._actor.record.rates[self._actor.current] += (stop - start) / max(late - early, 1)


def perform(case: Case, actor: Actor, journal: Journal) -> Report:
    source = Paced(case, actor)
    actor.cut()
    actor.record.stretches.clear()
    report = case.fit(source, journal, actor)
    actor.cut()
    return report


def record_path(folder: str, name: str) -> Path:
    return Path(folder, f"{name}.record")


def summary(records: list[Record], extra: Mapping[str, float]) -> dict[str, Any]:
    """Seconds by phase: of work and of messages, and in all with each phase's `extra` work."""
    work: Counter[str] = Counter()
    messages: Counter[str] = Counter()
    for stretches in zip(*(record.stretches for record in records), strict=True):
        work[stretches[0].phase] += max(stretch.work for stretch in stretches)
        messages[stretches[0].phase] += max(stretch.messages for stretch in stretches)
    return {
        "phases": {name: work[name] + messages[name] + extra.get(name, 0) for name in work},
        "work": dict(work),
        "messages": dict(messages),
    }


def main(name: str, factor: str, folder: str, result: str, networks: str) -> None:
    """`networks` gives the latency and bandwidth for each number of ranks, in JSON."""
    case = CASES[name].scaled(float(factor))
    case.warm_up(Path(folder), Pool())
    alone = pickle.loads(record_path(folder, name).read_bytes())
    unread = (case.predicted_rows or case.rows) - case.rows

    def played(network: Network, rank: int, size: int) -> Record:
        forget_tables()
        actor = Actor(network, alone.tape, rank, size)
        perform(case, actor, actor)
        return actor.record

    def predicted(records: list[Record], size: int) -> dict[str, Any]:
        return summary(records, {key: rate * unread / size for key, rate in alone.rates.items()})

    predictions = {1: predicted([alone], 1)}
    for count, constants in json.loads(networks).items():
        size, network = int(count), Network(**constants)
        predictions[size] = predicted([played(network, rank, size) for rank in (0, size - 1)], size)
    Path(result).write_text(json.dumps(predictions))


if __name__ == "__main__":
    main(*sys.argv[1:])

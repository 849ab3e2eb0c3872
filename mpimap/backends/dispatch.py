"""The master's side of a map: which team does which task, and the results so far."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from mpimap.backends.parcel import Parcel

TASK, RESULT = 1, 2  # message tags


class Dispatcher:
    """Runs on rank 0, between pieces of that rank's own work. Teams go by their leaders' ranks.

    Each team starts on the task of its own number in `order`, without being told. `status` is an
    MPI status to work in, and `block` the MPI type of a parcel's blocks.
    """

    def __init__(
        self,
        comm: Any,
        status: Any,
        block: Any,
        order: Sequence[int],
        leaders: range,
        done: Callable[[int, Any], None],
    ) -> None:
        self._comm, self._status, self._block, self._done = comm, status, block, done
        self._waiting = deque(order[len(leaders) :])
        self._plenty = 2 * len(leaders)
        self._held = dict.fromkeys(leaders[1 : len(order)], 1)
        self._arriving: list[Any] = []
        self.results: dict[int, Any] = {}
        for leader in self._held:
            self._top_up(leader)

    def take(self) -> int | None:
        return self._waiting.popleft() if self._waiting else None

    def _top_up(self, leader: int) -> None:
        """A task in reserve spares a team the wait for a busy master, but unbalances the end."""
        while self._held[leader] < (2 if len(self._waiting) >= self._plenty else 1):
            index = self.take()
            self._comm.send(index, leader, TASK)
            self._held[leader] += 1

    def record(self, index: int, result: Any) -> None:
        self.results[index] = result
        self._done(index, result)

    def serve(self) -> None:
        while message := self._comm.Improbe(tag=RESULT, status=self._status):
            parcel = Parcel.empty(self._status.Get_count(self._block), self._block)
            self._arriving.append((message.Irecv(parcel.message), parcel))
        for request, parcel in list(self._arriving):
            if request.Test():
                self._arriving = [other for other in self._arriving if other[0] is not request]
                leader, index, result = parcel.item()
                self._held[leader] -= 1
                self._top_up(leader)
                self.record(index, result)

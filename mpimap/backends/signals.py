"""Requests to stop. A handler only takes note; the pool's next pulse acts, where that is safe."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from mpimap.errors import Stopped

_received: list[int] = []


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Within this block, SIGTERM and SIGUSR1 make the next pulse raise `Stopped`."""
    previous = {
        number: signal.signal(number, lambda number, _: _received.append(number))
        for number in (signal.SIGTERM, signal.SIGUSR1)
    }
    try:
        yield
    finally:
        # A launcher repeats its signal, and that must not cut the orderly exit short.
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_IGN if _received else handler)
        _received.clear()


def raise_if_signalled() -> None:
    if _received:
        raise Stopped(f"stopped by {signal.Signals(_received[0]).name}")

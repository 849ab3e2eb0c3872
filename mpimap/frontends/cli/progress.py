"""What a command says on standard error while it works."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 2.0  # seconds; a quicker run shows no progress


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    """Silent until the work proves long, so that bad input is met by one message alone."""

    def __init__(self, heading: str) -> None:
        self._heading: str | None = heading
        self._latest: str | None = None
        self._lock = threading.Lock()

    def say(self, text: str) -> None:
        with self._lock:
            self._latest = f"  {text}"
            if self._heading is None:
                tell(self._latest)

    def reveal(self, with_latest: bool = True) -> None:
        with self._lock:
            if self._heading is not None:
                tell(self._heading)
                if with_latest and self._latest:
                    tell(self._latest)
            self._heading = None


@contextmanager
def progress(heading: str, shown: bool = True) -> Iterator[Callable[[str], None] | None]:
    """Gives a way to say things. The heading appears once the block is long, or ends well."""
    if not shown:
        yield None
        return
    state = Progress(heading)
    timer = threading.Timer(PATIENCE, state.reveal)
    timer.start()
    try:
        yield state.say
    finally:
        timer.cancel()
        timer.join()
    state.reveal(with_latest=False)

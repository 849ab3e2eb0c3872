"""The time that each phase of a fit takes, and word of its progress."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Journal:
    def __init__(self, say: Callable[[str], None] | None = None) -> None:
        self.say = say or (lambda _: None)
        self._start = time.perf_counter()
        self._seconds: dict[str, float] = {}

    @contextmanager
    def phase(self, name: str, doing: str) -> Iterator[None]:
        """The time of a phase within another counts for the inner one alone."""
        self.say(doing)
        start, counted = time.perf_counter(), sum(self._seconds.values())
        yield
        own = time.perf_counter() - start - (sum(self._seconds.values()) - counted)
        self._seconds[name] = self._seconds.get(name, 0) + own

    def seconds(self) -> dict[str, float]:
        return {**self._seconds, "total": time.perf_counter() - self._start}

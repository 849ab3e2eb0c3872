"""Clocks, memory and tables for the benchmarks."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from threadpoolctl import threadpool_limits


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of a call on one thread, and its CPU seconds."""
    with threadpool_limits(1):
        start = time.process_time()
        result = work(*arguments)
        return result, time.process_time() - start


def best_seconds(work: Callable[..., Any], *arguments: Any, repeats: int = 3) -> float:
    return min(timed(work, *arguments)[1] for _ in range(repeats))


def peak_megabytes() -> float:
    """The peak resident memory of this process so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """Call this before making large arrays: a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))

"""Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interruptible(several_ranks: bool) -> Iterator[None]:
    """After Ctrl-C, whatever ends the block counts as a KeyboardInterrupt.

    numba turns one that arrives as a kernel returns into a SystemError.
    """
    pressed = False

    def handle(*_: Any) -> None:
        nonlocal pressed
        pressed = True
        if not (several_ranks and callable(signal.getsignal(signal.SIGTERM))):
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGTERM)  # the fit then stops all its ranks together

    previous = signal.getsignal(signal.SIGINT)
    if previous is not signal.SIG_IGN:  # as it is in a script's background job
        signal.signal(signal.SIGINT, handle)
    try:
        yield
    except Exception:
        if pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, previous)

"""Work that outlives a run: what an earlier run had done, and where this one puts its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from mpimap.arrays import Floats
from mpimap.solve.objective import Iterate, Space

Kept = TypeVar("Kept")


@dataclass
class Memo(Generic[Kept]):
    """One entry of a checkpoint. Only what rank 0 keeps is saved."""

    value: Kept
    changed: Callable[[Kept], None] = lambda _: None

    def keep(self, value: Kept) -> None:
        self.value = value
        self.changed(value)


@dataclass(frozen=True)
class Step:
    direction: Floats
    objective: float  # j where it starts
    slope: float  # of j along it

    def fits(self, at: Iterate, gradient: Floats) -> bool:
        if self.direction.shape != gradient.shape:
            return False
        here = at.objective, float(gradient @ self.direction)
        return np.allclose(here, (self.objective, self.slope), rtol=1e-9, atol=1e-11)


class Trail:
    """The directions of a fit's last Newton solves, in order.

    A resumed run retraces them instead of solving for them. It then stops just where an unbroken
    run does, which a start from the last iterate would not ensure.
    """

    def __init__(self, memo: Memo[list[Step]] | None) -> None:
        self._memo, self._taken = memo, 0

    def retracing(self, space: Space) -> Space:
        return _Retracing(space, self) if self._memo else space

    def direction(self, space: Space, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        assert self._memo
        known, number = self._memo.value, self._taken
        self._taken += 1
        if number < len(known) and known[number].fits(at, gradient):
            return known[number].direction
        direction = space.newton_step(at, moments, gradient)
        step = Step(direction, at.objective, float(gradient @ direction))
        self._memo.keep([*known[:number], step])
        return direction


class _Retracing:
    def __init__(self, space: Space, trail: Trail) -> None:
        self._space, self._trail = space, trail

    def __getattr__(self, name: str) -> Any:
        return getattr(self._space, name)

    def newton_step(self, at: Iterate, moments: Floats, gradient: Floats) -> Floats:
        return self._trail.direction(self._space, at, moments, gradient).copy()

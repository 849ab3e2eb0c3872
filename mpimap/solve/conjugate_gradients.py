"""Preconditioned conjugate gradients, for a Newton step that need not be exact."""

from collections.abc import Callable

from mpimap.arrays import Floats

Operator = Callable[[Floats], Floats]


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    step: Floats,
    residual: Floats,
    forcing: float,
    most: int,
    urgency: float = 0.5,
) -> bool:
    """Improve `step` and its `residual` in place, and tell whether they are good enough.

    The squared residual r must fall by the factor min(forcing, r^urgency). With an urgency above 0,
    steps get more exact near the minimum, and Newton's method converges faster than linearly.
    """
    direction = precondition(residual)
    size = residual @ direction
    goal = max(size * min(forcing, size**urgency), 1e-18)
    for _ in range(most):
        if size <= goal:
            break
        image = multiply(direction)
        length = size / (direction @ image)
        step += length * direction
        residual -= length * image
        correction = precondition(residual)
        size, previous = residual @ correction, size
        direction = correction + size / previous * direction
    return bool(size <= goal)

"""BLAS threads. Under several ranks they cost a factor of 5, and our matrices are small."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller(solver: str) -> ThreadpoolController:
    """It finds only the libraries that are loaded, and that search takes milliseconds."""
    if solver == "petsc":
        import mpimap.backends.petsc  # noqa: F401
    return ThreadpoolController()


def one_thread(solver: str = "scipy") -> AbstractContextManager[Any]:
    return _controller(solver).limit(limits=1)

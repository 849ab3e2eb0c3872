"""Maximum a posteriori density estimation on sparse grids, in parallel under MPI."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that `mpimap --help` and `mpimap.load` pay only for what they need.
_HOMES = {
    "ConvergenceError": "errors",
    "Density": "queries.density",
    "FitWarning": "errors",
    "InputError": "errors",
    "MAPDensity": "frontends.estimator",
    "corner": "frontends.plots.corner",
    "distances": "studies.distances",
    "dual_objective": "studies.dual",
    "load": "queries.density",
    "project": "studies.projection",
    "reproducing_kernel": "studies.dual",
}
__all__ = [name for name in _HOMES if name != "corner"]  # `import *` must not need Matplotlib


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mpimap' has no attribute {name!r}")
    return getattr(import_module(f"mpimap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

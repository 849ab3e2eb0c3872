"""Everything that a user can choose about a fit. Both front ends build one `Settings`."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from mpimap.errors import InputError

CHOICES = {
    "method": ("auto", "full", "combination", "opticom", "sparse", "linear"),
    "base": ("auto", "uniform", "marginals", "mixture"),
    "boundary": ("free", "zero"),
    "order": ("auto", "independent", "chain"),
    "missing": ("use", "drop", "error"),
    "solver": ("auto", "petsc", "scipy"),
}
DEGREES = (1, 3)
COLUMN_KINDS = ("continuous", "integer", "category")
MAX_COLUMNS = 64
MAX_CATEGORIES = 1000
MAX_INTEGERS = 100_000  # distinct values
MAX_LEVEL = 22
MAX_EFFORT = 100


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    level: int | None = None
    alpha: float | None = None
    beta: float | None = None
    degree: int | None = None
    base: str = "auto"
    boundary: str = "free"
    solver: str = "auto"
    seed: int = 0
    effort: float = 1.0  # scales the work that the search for a base and for grids may do
    memory: float = 4.0  # GB that a rank may spend on grids and quadrature
    group_size: int = 1
    order: str = "auto"  # whether neighbouring rows depend on each other
    missing: str = "use"  # what becomes of rows with empty cells

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
        if self.level is not None:
            self._require_integer("level", 1)
        if self.degree is not None and self.degree not in DEGREES:
            raise InputError(f"degree must be 1 or 3, not {self.degree!r}")
        self._require_integer("seed", 0)
        self._require_integer("group_size", 1)
        for name in ("alpha", "beta", "effort", "memory"):
            value = getattr(self, name)
            if value is None and name in ("alpha", "beta"):
                continue
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} must be a positive number, not {value!r}")
        if self.effort > MAX_EFFORT:
            raise InputError(f"effort must be at most {MAX_EFFORT}, not {self.effort!r}")
        if self.alpha is not None and not 1e-100 <= self.alpha <= 1e50:
            raise InputError(f"alpha must lie between 1e-100 and 1e50, not {self.alpha!r}")
        if self.beta is not None and not 1e-3 <= self.beta <= 1e5:
            raise InputError(f"beta must lie between 0.001 and 100000, not {self.beta!r}")

    @property
    def basis_degree(self) -> int:
        """The papers' prior goes with their hats, unless the degree is given."""
        return int(self.degree or (1 if self.one_prior else 3))

    @property
    def on_every_axis(self) -> bool:
        """A grid that is constant along an axis is neither full nor zero on the boundary."""
        return self.method == "full" or self.boundary == "zero"

    @property
    def one_prior(self) -> bool:
        """Whether all grids share the papers' prior. Otherwise each term has its own."""
        given = self.level or self.alpha or self.beta
        return bool(given or self.on_every_axis or self.method == "linear")

    @property
    def chosen_method(self) -> str:
        """Terms with their own priors combine so well that the iteration would add only cost."""
        return self.method if self.method != "auto" else "sparse" if self.one_prior else "opticom"

    def _require_integer(self, name: str, least: int) -> None:
        value = getattr(self, name)
        if not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")

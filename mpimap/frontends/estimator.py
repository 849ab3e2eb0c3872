"""The scikit-learn estimator."""

import warnings
from copy import copy
from dataclasses import fields
from inspect import currentframe
from numbers import Integral
from traceback import walk_stack
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.mpi import MPIPool
from mpimap.backends.pool import Pool
from mpimap.errors import FitWarning, InputError
from mpimap.fit.pipeline import fit
from mpimap.frontends.arguments import as_rows, domain_of, head_of, shared_source, source_of
from mpimap.frontends.scoring import log_densities, mean_log_density
from mpimap.io.memory import ArraySource
from mpimap.settings import Settings


def _seed(random_state: Any) -> int:
    """A whole number stands for itself, so that it means what --seed does."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _require_routing() -> None:
    """Without routing, model selection gives `log_weight` to `fit` and then scores without it.

    Only the callers tell that apart from a user who scores unweighted rows on purpose. And only an
    error in `fit` ends a search: one in `score` becomes a NaN, and the first candidate wins.
    """
    if get_config()["enable_metadata_routing"]:
        return
    for frame, _ in walk_stack(currentframe()):
        selecting = frame.f_globals.get("__name__", "").startswith("sklearn.model_selection.")
        if selecting and "score" in frame.f_code.co_name:
            raise InputError(
                "scikit-learn would score the held-out rows without their log_weight; call "
                "sklearn.set_config(enable_metadata_routing=True) first, which passes it on"
            )


class MAPDensity(DensityMixin, BaseEstimator):
    """A smooth, positive, normalised density, estimated from samples.

    Parameters
    ----------
    method : "auto", "full", "combination", "opticom", "sparse" or "linear"
    level, alpha, beta : the scheme's level, and the prior's weight and inverse length.
        Each is chosen from the data if None.
    degree : 1 for hats or 3 for cubic splines. If None, 1 under the papers' single prior, else 3
    base : "auto", "uniform", "marginals" or "mixture"; the density that the grids correct
    boundary : "free" or "zero"
    bounds : one (low, high) per column, one for all, or a dict of them by index or name.
        None leaves a side or a column open.
    periodic : a list of columns, by index or name
    kinds : a dict of "continuous", "integer" or "category", by index or name. The rows decide the
        kind of any other column; text, booleans and categoricals are categories.
    missing : "use", "drop" or "error"; what becomes of rows with empty cells
    order : "auto", "independent" or "chain"; whether neighbouring rows depend on each other
    solver : "auto", "petsc" or "scipy"
    random_state : a whole number, a RandomState or None
    effort : scales the work of the search for a base and for grids
    memory : GB that a rank may spend on grids and quadrature
    group_size : how many ranks share each component grid
    checkpoint : a file in which `fit` saves its progress, and from which it resumes
    comm : an mpi4py communicator. `fit` is then collective, and each rank passes its own rows.

    Attributes
    ----------
    density_ : the `Density`, which answers all other questions
    objective_ : the value of the objective j at the solution
    """

    # With metadata routing, weights reach both methods unless the user says otherwise.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "log_weight": True}
    __metadata_request__score: ClassVar = __metadata_request__fit

    def __init__(
        self,
        *,
        method: str = "auto",
        level: int | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        degree: int | None = None,
        base: str = "auto",
        boundary: str = "free",
        bounds: Any = None,
        periodic: Any = None,
        kinds: Any = None,
        missing: str = "use",
        order: str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        effort: float = 1.0,
        memory: float = 4.0,
        group_size: int = 1,
        checkpoint: Any = None,
        comm: Any = None,
    ) -> None:
        self.method, self.level, self.alpha, self.beta = method, level, alpha, beta
        self.base, self.boundary, self.bounds, self.periodic = base, boundary, bounds, periodic
        self.solver, self.random_state, self.comm = solver, random_state, comm
        self.effort, self.memory, self.group_size = effort, memory, group_size
        self.checkpoint, self.order = checkpoint, order
        self.degree, self.kinds, self.missing = degree, kinds, missing

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, log_weight: Any = None
    ) -> "MAPDensity":
        """Collective if `comm` is set. A rank without rows passes an empty X or None."""
        pool = Pool() if self.comm is None else MPIPool(self.comm)
        with pool.guard():
            if log_weight is not None:
                _require_routing()
            source = shared_source(X, sample_weight, log_weight, self.kinds, self._names, pool)
            chosen = {f.name: getattr(self, f.name) for f in fields(Settings) if f.name != "seed"}
            # The report is JSON, and a grid search may pass NumPy's scalars.
            chosen = {k: v.item() if isinstance(v, np.generic) else v for k, v in chosen.items()}
            settings = Settings(seed=pool.gather(_seed(self.random_state))[0], **chosen)
            domain = domain_of(source, self.bounds, self.periodic, self.kinds)
            support = np.array([domain.low, domain.high, domain.periodic]).tobytes()
            declared = frozenset(domain.declared.items())
            if len(set(pool.gather((settings, support, declared)))) > 1:
                raise InputError("the ranks were given different parameters")
            self.density_ = fit(source, domain, settings, Journal(), pool, self.checkpoint)
        self.objective_ = self.density_.report["objective"]
        for warning in self.density_.report["warnings"]:
            warnings.warn(warning, FitWarning, stacklevel=2)
        return self

    def score_samples(self, X: Any) -> Floats:
        """The log density of each row. Not collective."""
        source = self._source(X, None, None)
        return np.concatenate(list(log_densities(self.density_, source, self._missing)))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, log_weight: Any = None
    ) -> float:
        """The weighted mean log density. Not collective."""
        source = self._source(X, sample_weight, log_weight)
        return mean_log_density(self.density_, source, self._missing)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        check_is_fitted(self, "density_")
        return self.density_.sample(n_samples, _seed(random_state))

    @property
    def _missing(self) -> str:
        """In scores no row is dropped, so that all estimators are judged on the same rows."""
        return "error" if self.missing == "error" else "keep"

    def _source(self, X: Any, sample_weight: Any, log_weight: Any) -> ArraySource:
        check_is_fitted(self, "density_")
        rows = as_rows(X)
        validate_data(self, head_of(rows), reset=False, skip_check_array=True)
        return source_of(rows, sample_weight, log_weight, self.density_)

    def _names(self, head: Any) -> Any:
        """Records the columns of a first row, and gives their names if it has any."""
        validate_data(self, head, skip_check_array=True)
        return getattr(self, "feature_names_in_", None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # A communicator means nothing in another process, and loading one would start MPI.
        return {**super().__getstate__(), "comm": None}

    def __sklearn_clone__(self) -> "MAPDensity":
        return BaseEstimator.__sklearn_clone__(copy(self)).set_params(comm=self.comm)

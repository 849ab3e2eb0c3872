"""The scikit-learn estimator."""

from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin

from mpimap.arrays import Floats
from mpimap.backends.mpi import MPIPool
from mpimap.backends.pool import Pool
from mpimap.fitting.domain import Domain
from mpimap.fitting.journal import Journal
from mpimap.fitting.pipeline import fit
from mpimap.io.memory import ArraySource
from mpimap.settings import Settings


class MAPDensity(DensityMixin, BaseEstimator):
    def __init__(
        self,
        *,
        method: str = "auto",
        level: int | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        base: str = "auto",
        boundary: str = "free",
        bounds: Any = None,
        periodic: Any = None,
        solver: str = "auto",
        random_state: Any = 0,
        effort: float = 1.0,
        memory: float = 4.0,
        group_size: int = 1,
        comm: Any = None,
    ) -> None:
        self.method, self.level, self.alpha, self.beta = method, level, alpha, beta
        self.base, self.boundary, self.bounds, self.periodic = base, boundary, bounds, periodic
        self.solver, self.random_state, self.comm = solver, random_state, comm
        self.effort, self.memory, self.group_size = effort, memory, group_size

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> "MAPDensity":
        pool = Pool() if self.comm is None else MPIPool(self.comm)
        with pool.guard():
            rows = np.asarray(X)
            chosen = {f.name: getattr(self, f.name) for f in fields(Settings) if f.name != "seed"}
            first = sum(pool.gather(len(rows))[: pool.rank])
            source = ArraySource(
                rows, sample_weight, [f"x{k}" for k in range(rows.shape[1])], first
            )
            domain = Domain.of(source, dict(enumerate(self.bounds or ())), self.periodic or ())
            settings = Settings(seed=self.random_state, **chosen)
            self.density_ = fit(source, domain, settings, Journal(), pool)
        self.objective_ = self.density_.report["objective"]
        return self

    def score_samples(self, X: Any) -> Floats:
        return self.density_.logpdf(X)

    def score(self, X: Any, y: None = None) -> float:
        return float(self.score_samples(X).mean())

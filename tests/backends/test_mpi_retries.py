"""A solve that fails on one rank alone is tried again by all of them."""

import itertools

import numpy as np
import pytest
from launching import needs_mpi, results_of

from mpimap import MAPDensity
from mpimap.errors import SteepnessError
from mpimap.solve import components, sum_space


def fit_with_a_failure(comm, where):
    """The objective, after the last rank's first call of a function has failed."""
    owner, name = {"grid": (components, "solve_grid"), "factor": (sum_space, "GridSystem")}[where]
    real, calls, failures = getattr(owner, name), itertools.count(), []

    def fail_once():
        if comm.rank == comm.size - 1 and next(calls) == 0:
            failures.append(1)
            raise SteepnessError("planted")

    class FailingSystem(sum_space.GridSystem):
        def factor(self, stencil):
            fail_once()
            super().factor(stencil)

    def failing_solve(*arguments):
        fail_once()
        return real(*arguments)

    setattr(owner, name, failing_solve if where == "grid" else FailingSystem)
    rows = np.random.default_rng(comm.rank).beta(2, 3, (300, 2))
    given = {
        "level": 5,
        "alpha": 1e-3,
        "beta": 2.0,
        "degree": 3,
        "base": "uniform",
        "bounds": (0, 1),
    }
    report = MAPDensity(comm=comm, **given).fit(rows).density_.report
    setattr(owner, name, real)
    return report["objective"], len(failures)


def both_failures(comm):
    return [fit_with_a_failure(comm, where) for where in ("grid", "factor")]


@needs_mpi
def test_all_ranks_try_again(tmp_path):
    first, last = results_of(both_failures, 2, tmp_path)
    for (objective, _), (other, failures) in zip(first, last, strict=True):
        assert failures == 1 and objective == other == pytest.approx(first[0][0], abs=1e-6)

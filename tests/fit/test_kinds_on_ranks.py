"""A mixed table gives one density on any ranks, and through a checkpoint."""

import numpy as np
import pandas as pd
from launching import fit_on, needs_mpi, results_of

from mpimap.backends.mpi import MPIPool
from mpimap.backends.pool import Pool
from mpimap.errors import Stopped
from mpimap.fit import pipeline, plan

ARGUMENTS = "a.csv b.csv --columns kind,x,n,spent --effort 0.1"
ROWS = [["ant", 0.2, 1, 0], ["bee", 1.0, 2, 0.7], ["cat", None, 0, 0], ["dog", 0.1, 3, 0.2]]


def write_tables(folder):
    rng = np.random.default_rng(0)
    for name, kinds in (("a.csv", ["ant", "bee"]), ("b.csv", ["cat", "bee"])):
        kind = rng.choice(kinds, 3000)
        x = rng.normal(size=3000) + (kind == "bee")
        spent, seen = np.maximum(x + rng.normal(size=3000), 0), rng.random(3000) > 0.1
        table = {"kind": kind, "x": np.where(seen, x, np.nan), "n": rng.poisson(np.exp(x / 3))}
        pd.DataFrame(table | {"spent": spent}).to_csv(folder / name, index=False)


def answers(world):
    """With all rows in the sample, and with a third of them."""
    found = []
    for plan.SAMPLE_ROWS in (2**18, 20_000):
        found.append(fit_on(MPIPool(world), ARGUMENTS).logpdf(ROWS).tolist())
    return found


@needs_mpi
def test_any_ranks(tmp_path):
    write_tables(tmp_path)
    (alone,), (first, second) = (results_of(answers, ranks, tmp_path) for ranks in (1, 2))
    assert first == second
    np.testing.assert_allclose(first, alone, rtol=1e-6)


def test_a_checkpoint(tmp_path, monkeypatch):
    write_tables(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plan, "SAMPLE_ROWS", 20_000)
    unbroken, said = fit_on(Pool(), ARGUMENTS), []

    def stop(*_):
        raise Stopped("stopped")

    with monkeypatch.context() as patch, np.testing.assert_raises(Stopped):
        patch.setattr(pipeline, "solve", stop)
        fit_on(Pool(), f"{ARGUMENTS} --checkpoint saved.h5")
    resumed = fit_on(Pool(), f"{ARGUMENTS} --checkpoint saved.h5", said.append)
    assert any("resuming" in line for line in said)
    assert resumed.report["empty_cells"] == unbroken.report["empty_cells"]
    np.testing.assert_allclose(resumed.logpdf(ROWS), unbroken.logpdf(ROWS), rtol=1e-6)

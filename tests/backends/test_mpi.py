"""Fits under a real mpiexec give one answer on any number of ranks."""

import sys
from importlib.util import find_spec

import numpy as np
import pytest
from launching import (
    MPIMAP,
    PUBLISHED,
    ROWS,
    answer,
    fit_on,
    needs_mpi,
    needs_petsc,
    on_ranks,
    results_of,
    run,
    the_message,
    write_rows,
)

pytestmark = needs_mpi

CUBE = f"correlated_3d.csv {PUBLISHED} --level 3"
FITS = {
    **{
        f"{method} {solver}": f"{CUBE} --method {method} --solver {solver}"
        for method in ("full", "combination", "opticom", "sparse", "linear")
        for solver in ("scipy", "petsc")[: 1 + bool(find_spec("petsc4py"))]
    },
    "one grid of two cells": f"bimodal_2d.csv {PUBLISHED} --level 1 --method opticom",
    "full grid of two cells": f"bimodal_2d.csv {PUBLISHED} --level 1 --method full",
    "zero boundary": f"{CUBE} --method sparse --boundary zero",
    "default": "bimodal_2d.csv --effort 0.3",
    "more rows than the sample": f"{ROWS} --columns x,y --effort 0.1",
    "weights and rounding": f"{ROWS} --columns x,coarse --weights w --effort 0.1 --base marginals",
    "log weights": f"{ROWS} --columns x,y --log-weights logw {PUBLISHED} --level 4",
}
GROUPED = [name for name in FITS if name.startswith("opticom")]


class Counted:
    def __init__(self, source):
        self.source, self.rows = source, []

    def __getattr__(self, name):
        return getattr(self.source, name)

    def chunks(self, rank=0, size=1):
        for chunk in self.source.chunks(rank, size):
            self.rows.append(len(chunk.values))
            yield chunk


def every_fit(world):
    from mpimap import MAPDensity
    from mpimap.backends.mpi import MPIPool

    pool, found = MPIPool(world), {}
    for name, arguments in FITS.items():
        density = fit_on(pool, arguments)
        found[name] = answer(density)
        found[f"ranks of {name}"] = [part["rank"] for part in density.report["components"]]
    for name in GROUPED:
        for size in range(2, world.size + 1):
            density = fit_on(pool, f"{FITS[name]} --group-size {size}")
            found[f"{name} in groups of {size}"] = answer(density)
            leaders = {part["rank"] for part in density.report["components"]}
            found[f"leaders of {name} in groups of {size}"] = sorted(leaders)

    counted = []
    fit_on(
        pool,
        f"large.npy {PUBLISHED} --level 2",
        wrap=lambda source: counted.append(Counted(source)) or counted[0],
    )
    found["rows read"] = sum(counted[0].rows)

    rows = np.loadtxt("rows0.csv", delimiter=",", skiprows=1)
    # The last of three ranks has no rows.
    own = np.array_split(rows, 2)[world.rank % 2][: None if world.rank < 2 else 0]
    own = rows if world.size == 1 else own
    estimator = MAPDensity(base="uniform", bounds=[(0, 1)] * 2, level=3, alpha=1, beta=10)
    estimator.set_params(comm=world).fit(own[:, :2], sample_weight=own[:, 3])
    found["estimator"] = answer(estimator.density_)
    return found


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """By the number of ranks, then by rank."""
    folder = tmp_path_factory.mktemp("ranks")
    write_rows(folder)
    np.save(folder / "large.npy", np.random.default_rng(0).random((3_000_000, 2)))
    return {ranks: results_of(every_fit, ranks, folder) for ranks in (1, 2, 3)}


def test_every_fit_is_the_same_on_any_ranks(found):
    """One test for all, so that parallel test runners launch them once."""
    alone = found[1][0]
    pairs = [(name, name) for name in [*FITS, "estimator"]]
    pairs += [(name, name.replace("petsc", "scipy")) for name in FITS if "petsc" in name]
    for ranks, results in found.items():
        grouped = [(f"{n} in groups of {size}", n) for n in GROUPED for size in range(2, ranks + 1)]
        for name, twin in pairs + grouped:
            np.testing.assert_allclose(
                results[0][name],
                alone[twin],
                rtol=1e-8,
                atol=1e-8,
                err_msg=f"{name}, {ranks} ranks",
            )
            assert all(result[name] == results[0][name] for result in results), name

        assert set(results[0]["ranks of opticom scipy"]) == set(range(ranks))
        read = [result["rows read"] for result in results]
        assert sum(read) == 3_000_000 and max(read) < 1.3 * 3_000_000 / ranks

    for name in GROUPED:
        assert found[3][0][f"leaders of {name} in groups of 2"] == [0, 2]
        assert found[3][0][f"leaders of {name} in groups of 3"] == [0]


@needs_petsc
def test_petsc_options_apply_and_the_full_grid_spans_the_ranks(tmp_path):
    write_rows(tmp_path, 10)
    command = on_ranks(2, *MPIMAP, "fit", *CUBE.split(), "--method", "full", "-o", "model.h5")
    ended = run(command, tmp_path, PETSC_OPTIONS="-ksp_type minres -pc_type jacobi -ksp_view")
    assert ended.returncode == 0, ended.stderr
    for shown in ("KSP Object: 2 MPI processes", "type: minres", "type: jacobi", "type: mpiaij"):
        assert shown in ended.stdout


def fit_on_the_last_rank(world):
    from mpimap.backends.mpi import MPIPool

    if world.rank == 1:
        return fit_on(MPIPool(world.Split(1)), f"{CUBE} --method full").report["solver"]
    return world.Split(0) and None


@needs_petsc
def test_part_of_a_program_can_fit_while_the_rest_does_not(tmp_path):
    write_rows(tmp_path, 10)
    assert results_of(fit_on_the_last_rank, 2, tmp_path) == [None, "petsc"]


def test_a_launcher_of_another_library_is_explained(tmp_path):
    # What SLURM tells the tasks of `srun --mpi=none -n 2`.
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"}
    command = [*MPIMAP, "fit", "rows.csv", "-o", "model.h5"]
    first = run(command, tmp_path, **step)
    assert first.returncode == 2
    assert "each is rank 0 of 1" in the_message(first) and "--mpi=pmi2" in first.stderr
    second = run(command, tmp_path, **step | {"SLURM_PROCID": "1"})
    assert (second.returncode, second.stderr) == (0, "")
    assert not list(tmp_path.iterdir())


def test_tasks_without_mpi4py_are_told(monkeypatch):
    from mpimap import InputError
    from mpimap.backends.mpi import launched_pool

    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setattr("os.environ", {"PMI_SIZE": "4", "PMI_RANK": "0"})
    with pytest.raises(InputError, match="started as 4 tasks, but mpi4py"):
        launched_pool()

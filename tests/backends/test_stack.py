"""Launchers, PETSc builds and the kernel cache, as clusters have them."""

import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launching import (
    MPIEXEC,
    MPIMAP,
    PUBLISHED,
    TESTS,
    needs_mpi,
    needs_petsc,
    on_ranks,
    program,
    results_of,
    run,
    the_message,
)

from mpimap.backends.launcher import Launch, launched_as

ARGUMENTS = [TESTS / "data/bimodal_2d.csv", *PUBLISHED.split(), "--level", "2", "--json"]
FIT = [*MPIMAP, "fit", *map(str, ARGUMENTS), "--quiet", "-o", "model.h5"]
STEP = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}


def reports(ended):
    assert ended.returncode == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, Launch()),  # a job script
        (STEP, Launch(0, 4)),
        (STEP | {"PMI_RANK": "1", "PMI_SIZE": "2"}, Launch(1, 2)),
        ({"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "1"}, Launch(0, 1, exact=False)),
        ({"PALS_RANKID": "5", "PMIX_RANK": "5"}, Launch(5, 6, exact=False)),
        ({"PMIX_RANK": "0"}, Launch(0, 1, exact=False)),
    ],
)
def test_launchers_are_recognised(monkeypatch, variables, expected):
    monkeypatch.setattr("os.environ", variables)
    assert launched_as() == expected


@needs_mpi
def test_a_launcher_that_states_no_size(tmp_path):
    if "HYDRA" not in run([MPIEXEC, "--version"], tmp_path).stdout:
        pytest.skip("needs MPICH's launcher")
    ended = run([MPIEXEC, "-pmi-port", "-n", 2, *FIT], tmp_path)
    assert [report["ranks"] for report in reports(ended)] == [2]


def search_in_two_workers():
    from sklearn.model_selection import GridSearchCV

    from mpimap import MAPDensity

    rows = np.random.default_rng(0).beta(20, 20, (300, 1))
    estimator = MAPDensity(base="uniform", bounds=(0, 1), level=4, beta=3)
    grid = {"alpha": [1e3, 1e-2], "solver": ["auto", "petsc"]}
    search = GridSearchCV(estimator, grid, cv=2, n_jobs=2, refit=False, error_score="raise")
    os.write(1, f"{search.fit(rows).best_params_['alpha']}\n".encode())


@needs_mpi
@needs_petsc
def test_two_fits_in_one_task(tmp_path):
    ended = run(on_ranks(1, "sh", "-ec", "; ".join([shlex.join(FIT)] * 2)), tmp_path)
    assert [report["solver"] for report in reports(ended)] == ["petsc"] * 2


@needs_mpi
@needs_petsc
@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_worker_processes_under_a_launcher(tmp_path, ranks):
    assert (
        reports(run(on_ranks(ranks, *program(search_in_two_workers)), tmp_path)) == [0.01] * ranks
    )


def fit_alone_then_start_mpi():
    from mpimap import MAPDensity

    MAPDensity(base="uniform", bounds=(0, 1), level=2, alpha=1, beta=3).fit([[0.2], [0.4]])
    assert "petsc4py.PETSc" not in sys.modules
    from mpi4py import MPI

    assert MPI.COMM_WORLD.size == 2


@needs_mpi
def test_a_serial_fit_leaves_the_world_to_the_program(tmp_path):
    assert reports(run(on_ranks(2, *program(fit_alone_then_start_mpi)), tmp_path)) == []


def at_a_terminal(*command):
    """Run it as an interactive shell would, and print what it printed."""
    os.setsid()
    os.open(os.ttyname(pty.openpty()[1]), os.O_RDWR)
    return subprocess.run(command, process_group=0, check=False).returncode


def test_a_fit_in_the_shell_of_srun_pty(tmp_path):
    shell = STEP | {"SLURM_PTY_PORT": "1"}
    assert reports(run(FIT, tmp_path, **shell))[0]["ranks"] == 1
    # With a default MPI plugin, starting MPI would wait for the shell's idle tasks.
    wired = shell | {"PMI_RANK": "0", "PMI_SIZE": "4", "PMI_FD": "99"}
    assert reports(run(program(at_a_terminal, *FIT), tmp_path, **wired))[0]["ranks"] == 1


def test_a_petsc4py_without_its_library(tmp_path):
    (tmp_path / "petsc4py").mkdir()
    fault = "libpetsc.so.3.21: cannot open shared object file"
    (tmp_path / "petsc4py/__init__.py").write_text(
        f"def init(*_, **__): raise ImportError({fault!r})"
    )
    assert reports(run(FIT, tmp_path))[0]["solver"] == "scipy"
    ended = run([*FIT, "--solver", "petsc"], tmp_path)
    assert ended.returncode == 2 and fault in the_message(ended)


@needs_petsc
@pytest.mark.parametrize("option", ["-pc_type jacobbi", "-pc_factor_mat_solver_type mumsp"])
def test_a_misspelt_petsc_option(tmp_path, option):
    ended = run(FIT, tmp_path, PETSC_OPTIONS=option)
    assert ended.returncode == 2 and ended.stderr.splitlines() == [the_message(ended)]
    assert option.split()[1] in ended.stderr and not list(tmp_path.iterdir())


def test_every_blas_gets_one_thread(tmp_path):
    """threadpoolctl before 3.5 overlooks the libraries in NumPy's and SciPy's wheels."""
    script = """
import scipy.linalg, threadpoolctl
from mpimap.backends.threads import one_thread
with one_thread():
    print([i["num_threads"] for i in threadpoolctl.threadpool_info() if i["user_api"] == "blas"])
"""
    [counts] = reports(run([sys.executable, "-c", script], tmp_path, OPENBLAS_NUM_THREADS="2"))
    assert set(counts) == {1}


KERNELS = {
    "size": "STEP = 1",
    "inner": "@inner_kernel\ndef inner(x): return x + 10",
    "outer": "from inner import inner\nfrom size import STEP\n"
    "@kernel\ndef outer(x): return inner(x) + STEP",
}
CALL = "from outer import outer; print([outer(0), sum(outer.stats.cache_hits.values())])"


def write_kernels(folder, **changes):
    for name, text in (KERNELS | changes).items():
        imports = "from mpimap.backends.compiled import inner_kernel, kernel"
        (folder / f"{name}.py").write_text(f"{imports}\n{text}\n")


def value_and_hits(folder, before=""):
    command = [sys.executable, "-B", "-c", before + CALL]
    return reports(run(command, folder, NUMBA_CACHE_DIR=str(folder / "cache")))[0]


def test_the_cache_serves_only_whole_and_current_kernels(tmp_path):
    write_kernels(tmp_path)
    assert [value_and_hits(tmp_path) for _ in range(2)] == [[11, 0], [11, 1]]
    write_kernels(tmp_path, size="STEP = 2")
    assert value_and_hits(tmp_path) == [12, 0]
    write_kernels(tmp_path, size="STEP = 2", inner=KERNELS["inner"].replace("10", "20"))
    assert value_and_hits(tmp_path) == [22, 0]
    [cached] = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    os.truncate(cached, 500)
    assert value_and_hits(tmp_path) == [22, 0]


def test_a_quota_under_the_cache(tmp_path):
    write_kernels(tmp_path)
    quota = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    assert value_and_hits(tmp_path, quota) == [11, 0]
    assert not any(map(Path.is_file, (tmp_path / "cache").rglob("*")))


def pass_over_two_gibibytes(world):
    from mpimap.backends.mpi import MPIPool

    def large(*_):
        return np.full(2**28 + 1, world.rank + 1.0)

    with (pool := MPIPool(world)).guard():
        ends = [part[-1] for part in pool.gather(large() if world.rank == 0 else [7])]
        mapped = pool.map(lambda task, _: large() if task else [0], [0, 1])
        return [*ends, mapped[1][-1], len(mapped[1])]


@needs_mpi
@pytest.mark.slow
def test_messages_of_over_two_gibibytes(tmp_path):
    assert results_of(pass_over_two_gibibytes, 2, tmp_path) == [[1, 7, 2, 2**28 + 1]] * 2

"""The jobs on a real SLURM of several nodes. Each scenario is a function that runs beside it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from launching import TESTS, TIMEOUT, answer, finish, fit_on, needs_mpi, program, start

import mpimap
from mpimap.backends.pool import Pool

ROOT = TESTS.parent
FIT = "rows.npy --effort 0.3"
pytestmark = [
    needs_mpi,
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() or not shutil.which("slurmd"), reason="needs root and SLURM"),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(0.5, 0.2, 60_000)
    y, z = 0.5 + 0.3 * np.sin(9 * x) + 0.08 * rng.normal(size=(2, len(x)))
    np.save(tmp_path / "rows.npy", np.c_[x, y, z * x, rng.beta(2, 3, len(x))])
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def start_slurm(command, folder, *options, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = [ROOT / "scripts/with_slurm.sh", "--share", sys.prefix, *options]
    return start([*script, *command], folder, PATH=path, **environment)


def beside_slurm(command, folder, *options, **environment):
    """What the jobs printed."""
    ended = finish(start_slurm(command, folder, *options, **environment))
    printed = "".join(path.read_text() for path in sorted(folder.glob("slurm-*.out")))
    assert ended.returncode == 0, ended.stderr + printed
    return printed


def output(command):
    return subprocess.check_output(command.split(), text=True).strip()


def until(condition):
    deadline = time.monotonic() + TIMEOUT / 2
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def submit(options=""):
    return output(f"sbatch --parsable {options} {ROOT}/jobs/fit.sbatch {FIT} -o model.h5")


def assert_same_as_one_rank(ranks=2):
    density = mpimap.load("model.h5")
    assert density.report["ranks"] == ranks
    np.testing.assert_allclose(answer(density), answer(fit_on(Pool(), FIT)), rtol=1e-8, atol=1e-8)
    assert not list(Path().glob("*.checkpoint*")) + list(Path().glob(".*.part"))


def fit_and_count_the_traffic():
    submit("--wait --nodes 2")
    sent = [link["stats64"]["rx"]["bytes"] for link in json.loads(output("ip -j -s link"))]
    assert sorted(sent)[-2] > Path("rows.npy").stat().st_size / 4  # two nodes shared their rows


def test_a_fit_with_a_cold_shared_cache(folder):
    cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    assert "compiling" in beside_slurm(program(fit_and_count_the_traffic), folder, **cache)
    assert_same_as_one_rank()
    (folder / "slurm-1.out").unlink()  # the next job has the same number, and would append
    assert "compiling" not in beside_slurm(program(fit_and_count_the_traffic), folder, **cache)
    assert_same_as_one_rank()


def test_a_fit_over_a_delayed_link(folder):
    beside_slurm(program(submit_and_wait, "--nodes 3 --ntasks 3"), folder, "--delay", 2)
    assert_same_as_one_rank(3)


def submit_and_wait(options):
    submit(f"--wait {options}")


def has_saved_tasks():
    from mpimap.io.checkpoint import CHECKPOINT

    paths = Path().glob("*.checkpoint")
    return any('"results": ["dict", [' in CHECKPOINT.read(path)[1]["outline"] for path in paths)


def lose_a_node(name):
    job = submit("--nodes 2")
    until(has_saved_tasks)
    output(f"lose_node {name}")
    until(lambda: output(f"squeue -h -t all -j {job} -o %T") in ("COMPLETED", "FAILED"))
    assert "Restarts=1" in output(f"scontrol show job {job}")


@pytest.mark.parametrize("name", ["node1", "node2"])  # the first has the job's script and rank 0
def test_a_node_is_lost_while_the_base_is_chosen(folder, name):
    # The delay makes the plan outlast the pause between saves.
    printed = beside_slurm(program(lose_a_node, name), folder, "--delay", 50)
    assert "resuming" in printed
    assert_same_as_one_rank()


def warn_the_last_task_of_an_array():
    """That task has the array's own number."""
    job = output(f"sbatch --parsable --array 0-1 --ntasks 1 {ROOT}/jobs/fit.sbatch")
    until(lambda: len(list(Path().glob("started*"))) == 2)
    Path(f"stop{job}").touch()
    until(lambda: "Restarts=1" in output(f"scontrol show job {job}_1"))
    assert "Restarts=0" in output(f"scontrol show job {job}_0")


def test_a_task_of_an_array_requeues_only_itself(folder):
    (fake := folder / "mpimap").write_text(
        "#!/bin/sh\ntouch started$SLURM_JOB_ID\n"
        "until [ -e stop$SLURM_JOB_ID ]; do sleep 0.1; done\nexit 75\n"
    )
    fake.chmod(0o755)
    command = ["sh", "-c", 'PATH=$PWD:$PATH exec "$@"', "sh"]
    beside_slurm([*command, *program(warn_the_last_task_of_an_array)], folder)


@pytest.mark.parametrize("kind", ["strong", "weak"])
def test_the_scaling_jobs(folder, kind):
    job = ["sbatch", "--wait", ROOT / f"jobs/{kind}_scaling.sbatch"]
    study = ["--cases", "large6", "--rows", 0.002, "--predict"]
    beside_slurm([*job, *study], folder, "--delay", 2)
    [path] = folder.glob("results/*/study.json")
    alone, both = json.loads(path.read_text())["measured"]["large6"]
    assert [len(run["ranks"]) for run in (alone, both)] == [1, 2]
    assert both["rows"] == alone["rows"] * (2 if kind == "weak" else 1)
    assert kind == "weak" or both["objective"] == pytest.approx(alone["objective"], abs=1e-8)


def test_nothing_outlives_a_script_that_is_killed(folder):
    def state():
        names = output("ps -e -o comm=").split()
        links = [link["ifname"] for link in json.loads(output("ip -j link"))]
        daemons = [name for name in names if name.startswith(("slurm", "munge"))]
        return daemons, links, Path("/proc/mounts").read_text(), Path("/etc/hosts").read_text()

    before = state()
    process = start_slurm(["srun", "-N3", "sh", "-c", "touch going; sleep 999"], folder)
    until((folder / "going").exists)
    assert state() != before
    process.send_signal(signal.SIGKILL)
    finish(process)
    until(lambda: state() == before)

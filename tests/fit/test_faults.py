"""Faults in real processes: no hang, no damaged file, no litter and one message."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from launching import (
    MPIMAP,
    PUBLISHED,
    TIMEOUT,
    finish,
    fit_on,
    needs_mpi,
    on_ranks,
    program,
    run,
    start,
    the_message,
    write_rows,
)

from mpimap.backends.pool import Pool

pytestmark = needs_mpi

FIT = f"correlated_3d.csv {PUBLISHED} --level 4 --method sparse"
OUTPUTS = "-o out/model.h5 --checkpoint out/saved.h5 --quiet"
COMMAND = f"fit {FIT} {OUTPUTS} --json".split()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write_rows(tmp_path, 10)
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def written(folder):
    return sorted(path.name for path in (folder / "out").iterdir())


def slow_saver(*arguments):
    """mpimap on a slow disk, saving at every chance, so that most moments fall within a write."""
    from mpimap.backends.launcher import launched_as
    from mpimap.fit import checkpoints as resume
    from mpimap.frontends.cli.main import main

    def slow_sync(_):
        if Path("out/saved.h5").exists():
            Path("saving").touch()
        time.sleep(0.1)

    resume.PAUSE_SECONDS = resume.PAUSE_RATIO = 0
    os.fsync = slow_sync
    Path(f"pid{launched_as().rank}").write_text(str(os.getpid()))
    return main(arguments)


def interrupted(folder, ranks, target, number, delay=0.0):
    """Send a signal to a rank, or else to the launcher, `delay` after the fit has got going."""
    (folder / "saving").unlink(missing_ok=True)
    command = program(slow_saver, *COMMAND)
    process = start(on_ranks(ranks, *command) if ranks > 1 else command, folder)
    deadline = time.monotonic() + TIMEOUT
    while not (folder / "saving").exists() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    time.sleep(delay)
    assert process.poll() is None, process.communicate()
    os.kill(process.pid if target is None else int((folder / f"pid{target}").read_text()), number)
    return finish(process)


def assert_resumes(folder):
    ended = run(on_ranks(2, *MPIMAP, *COMMAND), folder)
    assert ended.returncode == 0, ended.stderr
    expected = fit_on(Pool(), FIT).report["objective"]
    assert json.loads(ended.stdout)["objective"] == pytest.approx(expected, abs=1e-10)
    assert written(folder) == ["model.h5", "saved.h5"]


def test_signals_and_kills_at_random_moments(folder):
    for ranks, target, number in ((2, 1, signal.SIGTERM), (1, 0, signal.SIGUSR1)):
        ended = interrupted(folder, ranks, target, number)
        assert ended.returncode == 75
        assert f"{number.name}; the same command resumes from out/saved.h5" in the_message(ended)
        assert written(folder) == ["saved.h5"]
    delays = np.random.default_rng(0).uniform(0, 0.3, 2)
    for target, delay in zip((1, 0), delays, strict=True):
        assert interrupted(folder, 2, target, signal.SIGKILL, delay).returncode != 0
        assert "model.h5" not in written(folder)
    assert_resumes(folder)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_more_kills(folder, seed):
    rng = np.random.default_rng(seed)
    ranks = int(rng.integers(1, 4))
    ended = interrupted(folder, ranks, rng.integers(ranks), signal.SIGKILL, rng.uniform(0, 2))
    assert ended.returncode != 0
    assert_resumes(folder)


@pytest.mark.slow
def test_the_launcher_passes_a_signal_on(folder):
    ended = interrupted(folder, 2, None, signal.SIGUSR1)
    assert ended.returncode == 75 and "stopped by SIGUSR1" in the_message(ended)
    assert_resumes(folder)


def test_a_full_disk(folder):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace for a small disk")
    # It holds the first checkpoints, but not the one with every component.
    script = 'mount -t tmpfs -o size=96k none out && "$@"; status=$?; cp -a out kept; exit $status'
    ended = run([*private, "sh", "-c", script, "sh", *on_ranks(2, *MPIMAP, *COMMAND)], folder)
    assert ended.returncode == 2
    assert the_message(ended) == "mpimap: cannot write out/saved.h5: No space left on device"
    assert [path.name for path in (folder / "kept").iterdir()] == ["saved.h5"]
    said = []
    fit_on(Pool(), f"{FIT} --checkpoint kept/saved.h5", said.append)
    assert said[0].startswith("resuming from kept/saved.h5")


def test_a_bad_row_on_the_last_rank(folder):
    with open("rows2.csv", "a") as rows:
        rows.write("0.5,1.5,0,0,0\n")
    (folder / "out/model.h5").touch()
    fit = f"fit rows0.csv rows1.csv rows2.csv --columns x,y --bounds 0:1 {OUTPUTS}"
    ended = run(on_ranks(3, *MPIMAP, *fit.split()), folder)
    assert ended.returncode == 2
    assert "rows2.csv, line 4, column 'y': 1.5 is outside" in the_message(ended)
    assert (folder / "out/model.h5").read_bytes() == b""


def faulty_worker(*arguments):
    from mpimap.backends.launcher import launched_as
    from mpimap.frontends.cli.main import main
    from mpimap.solve.grid_space import GridSystem

    def fail(*_):
        raise ZeroDivisionError("planted")

    if launched_as().rank == 1:
        GridSystem.solve = fail
    return main(arguments)


def test_an_exception_in_a_member_of_a_team(folder):
    ended = run(on_ranks(3, *program(faulty_worker, *COMMAND, "--group-size", 2)), folder)
    assert ended.returncode == 1
    assert ended.stderr.count("ZeroDivisionError: planted") == 1 and "On rank 1" in ended.stderr
    assert written(folder) == ["saved.h5"]


def stuck_beside_a_failure():
    from mpimap.backends import mpi

    mpi._GRACE_SECONDS = 0.2
    with (pool := mpi.launched_pool()).guard():
        if pool.rank:
            raise MemoryError("no room for the factor")
        pool.comm.Barrier()


def test_ranks_that_are_stuck_in_a_library_are_aborted(folder):
    ended = run(on_ranks(2, *program(stuck_beside_a_failure)), folder)
    assert ended.returncode != 0
    assert the_message(ended) == "mpimap: rank 1: no room for the factor"


def test_a_truncated_checkpoint(folder):
    fit_on(Pool(), f"{FIT} {OUTPUTS}")
    os.truncate("out/saved.h5", 5000)
    ended = run(on_ranks(2, *MPIMAP, *COMMAND), folder)
    assert ended.returncode == 2
    assert "out/saved.h5 is a damaged or truncated checkpoint" in the_message(ended)
    assert written(folder) == ["saved.h5"] and os.path.getsize("out/saved.h5") == 5000


def test_the_model_cannot_be_its_own_checkpoint(folder, capsys):
    from mpimap.frontends.cli.main import main

    assert main([*COMMAND, "--checkpoint", "./out/model.h5"]) == 2
    assert "both the model and the checkpoint" in capsys.readouterr().err
    assert written(folder) == []

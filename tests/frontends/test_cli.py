"""`mpimap fit` and `info`, and the program as a process."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest

import mpimap
from mpimap.backends.compiled import announcing_compilation
from mpimap.backends.pool import Pool
from mpimap.backends.signals import stopping_on_signals
from mpimap.frontends.cli import progress
from mpimap.frontends.cli.interrupts import interruptible

DATA = Path(__file__).parents[1] / "data" / "bimodal_2d.csv"
GIVEN = ["--base", "uniform", "--level", "3", "--alpha", "0.01", "--beta", "1"]
BOX = [*GIVEN, "--bounds", "0:1"]


def test_json_report(cli):
    done = cli("fit", DATA, "-o", "m.h5", *BOX, "--method", "combination", "--json")
    report = json.loads(done.out)
    assert {"objective", "alpha", "beta", "columns", "solver"} < set(report)
    assert (report["method"], report["rows"], report["ranks"]) == ("combination", 5000, 1)
    assert report["converged"] and report["seconds"]["total"] > 0
    scheme = {tuple(c["levels"]): c["coefficient"] for c in report["components"]}
    assert scheme == {(1, 3): 1, (2, 2): 1, (3, 1): 1, (1, 2): -1, (2, 1): -1}
    assert json.loads(cli("info", "m.h5", "--json").out) == report


def test_a_short_fit_says_little(cli, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 1000)
    quiet = cli("fit", DATA, "-o", "m.h5", *BOX, "--quiet")
    assert (quiet.status, quiet.out, quiet.err) == (0, "", "")
    done = cli("fit", DATA, "-o", "m.h5", *BOX)
    assert done.err.startswith(f"{DATA}: using ") and done.err.count("\n") == 1
    assert done.out.startswith("wrote m.h5: 5,000 rows")


def test_progress_appears_in_the_middle_of_a_long_phase(monkeypatch):
    said, shown = [], threading.Event()
    monkeypatch.setattr(progress, "PATIENCE", 0.05)
    monkeypatch.setattr(progress, "tell", lambda text: (said.append(text.strip()), shown.set()))
    with progress.progress("heading") as say:
        say("slow")
        assert shown.wait(30)
        say("next")
    assert said == ["heading", "slow", "next"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["-1:1"], [(-1, 1), (-1, 1)]),
        (["1=-.5:2", "-pi:pi"], [(-np.pi, np.pi), (-0.5, 2)]),
        (["-1e1:1e1"], [(-10, 10), (-10, 10)]),
    ],
)
def test_negative_bounds(cli, texts, expected):
    bounds = [word for text in texts for word in ("--bounds", text)]
    assert cli("fit", DATA, "-o", "m.h5", *GIVEN, *bounds).status == 0
    assert np.array_equal(mpimap.load("m.h5").bounds, expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--bounds", "1"], "--bounds 1: write it as"),
        (["--bounds", "1:0"], "must increase"),
        (["--bounds", "nan:1"], "must increase"),
        (["--bounds", "z=0:1"], "--bounds: no column 'z'"),
        (["--bounds", "0:0.5"], "outside the bounds"),
        (["--periodic", "z"], "--periodic: no column 'z'"),
        (["--method", "best"], "--method"),
        (["--alpha", "-1e-3"], "alpha must be a positive number"),
        (["--kt", "2.5"], "--kt has no effect without --log-weights"),
        (["--level", "21", "--method", "full"], "GB"),
        (["--nonsense"], "--nonsense"),
    ],
)
def test_bad_options_leave_a_model_alone(cli, normal_fit, options, cause):
    before = normal_fit.model.read_bytes()
    Path("m.h5").write_bytes(before)
    assert cause in cli("fit", DATA, "-o", "m.h5", *BOX, *options).refusal
    assert os.listdir() == ["m.h5"] and Path("m.h5").read_bytes() == before


def test_only_a_model_or_an_empty_file_is_replaced(cli):
    import h5py

    with h5py.File("run.h5", "w") as file:
        file["a:b"] = np.random.default_rng(0).random((50, 2))
    Path("notes.txt").write_text("keep")
    Path("link.h5").symlink_to("run.h5")
    before = Path("run.h5").read_bytes()
    for output in ("run.h5", "link.h5"):
        assert "one of the inputs" in cli("fit", "run.h5:/a:b", "-o", output, *BOX).refusal
    for output in ("run.h5", "notes.txt"):
        assert "not an mpimap model" in cli("fit", DATA, "-o", output, *BOX).refusal
    assert "folder does not exist" in cli("fit", DATA, "-o", "no/m.h5", *BOX).refusal
    assert (Path("run.h5").read_bytes(), Path("notes.txt").read_text()) == (before, "keep")
    Path("m.h5").touch()
    for data, rows in ((DATA, 5000), ("run.h5:/a:b", 50)):
        assert cli("fit", data, "-o", "m.h5", *BOX).status == 0
        assert mpimap.load("m.h5").report["rows"] == rows


def test_info_explains_a_fit(cli, angle_fit):
    report, text = mpimap.load(angle_fit.model).report, cli("info", angle_fit.model).out
    assert "phi (periodic, -3.14159:3.14159), r (0:1)" in text
    assert "cubic splines, with a prior for each set of columns" in " ".join(text.split())
    assert all(f"{report['held_out'][key]:.4f}" in text for key in ("base", "final"))
    assert "converged" in text and f"{report['normaliser_error']:.1e}" in text
    assert all(f"{c['coefficient']:.4f}" in text for c in report["components"])


@pytest.mark.parametrize("method", ["full", "opticom", "linear"])
def test_info_on_a_given_problem(cli, method):
    cli("fit", DATA, "-o", "m.h5", *BOX, "--method", method)
    text = cli("info", "m.h5").out
    assert "alpha 0.01 (given)" in text and "not measured" in text and f" {method}: " in text


def test_info_on_a_saved_part(cli, normal_fit):
    mpimap.load(normal_fit.model).conditional({"b": -1.5}).save("part.h5")
    assert "given b = -1.5" in cli("info", "part.h5").out


def test_info_refuses_other_files(cli):
    assert "not an mpimap model" in cli("info", DATA).refusal
    assert "missing.h5" in cli("info", "missing.h5").refusal


def test_compiling_is_announced_once():
    said = []
    first, second = numba.njit(lambda: 1), numba.njit(lambda: 2)
    with announcing_compilation(said.append):
        assert first() + second() == 3
    with announcing_compilation(said.append):
        first()
    assert len(said) == 1 and said[0].startswith("compiling")


def test_without_a_writable_cache_it_compiles_and_says_why(python, tmp_path):
    (tmp_path / "file").touch()
    script = """
import numpy as np
from mpimap.backends.compiled import announcing_compilation, scratch
with announcing_compilation(print):
    print(scratch(2, 3, np.ones(1)).shape)
"""
    only = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    done = python("-c", script, NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"), **only)
    assert "NUMBA_CACHE_DIR" in done.out and done.out.endswith("(2, 3)\n"), done.err


def test_help_imports_no_library(python):
    done = python("-X", "importtime", "-m", "mpimap", "--help")
    assert done.status == 0 and "probability" in done.out
    assert "argparse" in done.err and "numpy" not in done.err


@pytest.mark.parametrize("ending", [signal.SIGPIPE, signal.SIGINT])
def test_an_endless_sample_streams_and_ends_quietly(cli, normal_fit, ending):
    cli("sample", normal_fit.model, "-n", 1)  # compiles
    command = [sys.executable, "-m", "mpimap", "sample", normal_fit.model, "-n", "1e15"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"a,b,c\n"
        if ending == signal.SIGINT:
            process.send_signal(ending)
        else:
            process.stdout.close()
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors) == (128 + ending, b"")


@pytest.mark.parametrize("several_ranks", [False, True])
def test_ctrl_c_is_known_in_any_disguise(several_ranks):
    previous, stages = signal.signal(signal.SIGINT, signal.default_int_handler), []
    with pytest.raises(KeyboardInterrupt), interruptible(several_ranks), stopping_on_signals():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise SystemError from None
        stages.append("went on to the next pulse")
        Pool().pulse()
    assert bool(stages) == several_ranks
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, previous)


def test_under_mpiexec_things_are_said_once(python, tmp_path):
    def run(*arguments):
        return python("-m", "mpimap", *arguments, ranks=2)

    assert json.loads(run("fit", DATA, "-o", "m.h5", *BOX, "--json").out)["ranks"] == 2
    assert len(run("score", "m.h5", DATA).table) == 5000
    assert run("--help").out.count("usage:") == 1
    assert "--output" in run("fit", DATA).refusal
    (tmp_path / "bad.csv").write_text("a,b\n" + "0.5,0.5\n" * 200 + "0.5,nan\n")
    assert "bad.csv, line 202, column 'b'" in run("fit", "bad.csv", "-o", "m.h5", *BOX).refusal

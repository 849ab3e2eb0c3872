"""Real processes for the tests of MPI, checkpoints and faults."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
_FOLDERS = sorted({path.parent for path in TESTS.rglob("test_*.py")})
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
TIMEOUT = 400  # only a hang should reach it, even while kernels compile on a busy machine
MPIMAP = [sys.executable, "-m", "mpimap"]
PUBLISHED = "--base uniform --bounds 0:1 --alpha 1 --beta 10"

needs_mpi = pytest.mark.skipif(not (MPIEXEC and find_spec("mpi4py")), reason="needs MPI")
needs_petsc = pytest.mark.skipif(not find_spec("petsc4py"), reason="needs PETSc")


def on_ranks(ranks, *command):
    return [MPIEXEC, "-n", str(ranks), *map(str, command)]


def program(function, *arguments):
    """The command that calls a test module's function with text arguments."""
    name = function.__name__
    call = f"import sys; from {function.__module__} import {name}; sys.exit({name}(*sys.argv[1:]))"
    return [sys.executable, "-c", call, *map(str, arguments)]


def start(command, folder, **environment):
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, [TESTS, TESTS.parent, *_FOLDERS])),
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # Open MPI's 3 ranks on 2 cores
        **environment,
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(
        list(map(str, command)), cwd=folder, env=environment, text=True, **pipes
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        process.terminate()
        try:
            process.wait(10)
        finally:
            process.kill()
        pytest.fail(f"{process.args} hangs")
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(command, folder, **environment):
    return finish(start(command, folder, **environment))


def results_of(function, ranks, folder):
    """Call `function(world)` on each rank, in `folder`. What each returned, through JSON."""
    ended = run(on_ranks(ranks, *program(_collect, function.__module__, function.__name__)), folder)
    assert ended.returncode == 0, ended.stderr
    return json.loads((folder / "results.json").read_text())


def _collect(module, name):
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    try:
        results = world.gather(getattr(__import__(module), name)(world))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        world.Abort(1)
    if world.rank == 0:
        Path("results.json").write_text(json.dumps(results))


def the_message(ended):
    """The one line in which mpimap says why it ended. A launcher may add its own."""
    lines = [line for line in ended.stderr.splitlines() if line.startswith("mpimap:")]
    assert len(lines) == 1 and "Traceback" not in ended.stderr, ended.stderr
    return lines[0]


def fit_on(pool, arguments, say=None, wrap=lambda source: source):
    """`mpimap fit ARGUMENTS` on any pool, without a model file."""
    from mpimap.backends.journal import Journal
    from mpimap.fit.pipeline import fit
    from mpimap.frontends.cli.inputs import domain_of, settings_of, source_of
    from mpimap.frontends.cli.parser import parse

    options = parse(["fit", "-o", "unused.h5", *arguments.split()])
    with pool.guard():
        source = source_of(options, pool)
        domain, settings = domain_of(options, source), settings_of(options)
        return fit(wrap(source), domain, settings, Journal(say), pool, options.checkpoint)


def answer(density):
    """Numbers that pin a fit down: j, the smoothing, and log densities across the unit cube."""
    import numpy as np

    points = np.random.default_rng(0).uniform(0.1, 0.9, (40, len(density.columns)))
    report = density.report
    return [
        report["objective"],
        *np.log([report["alpha"], report["beta"]]),
        *density.logpdf(points),
    ]


def write_rows(folder, count=30_000, files=6):
    """rows0.csv and so on: a wave x, y in the unit square, y rounded as `coarse`, and weights."""
    import numpy as np

    rng = np.random.default_rng(1)
    x = rng.beta(2, 2, count)
    y = (0.5 + 0.25 * np.sin(9 * x) + 0.06 * rng.normal(size=count)).clip(0.01, 0.99)
    rows = np.c_[x, y, y.round(2), rng.exponential(size=count) * (rng.random(count) > 0.02)]
    rows = np.c_[rows, 800 + rng.normal(size=count) + np.linspace(0, 1, count)]
    for number, part in enumerate(np.array_split(rows, files)):
        path = folder / f"rows{number}.csv"
        np.savetxt(path, part, "%.9g", ",", header="x,y,coarse,w,logw", comments="")
    for name in ("bimodal_2d.csv", "correlated_3d.csv"):
        shutil.copy(TESTS / "data" / name, folder)


ROWS = " ".join(f"rows{number}.csv" for number in range(6))

"""Running a peer on a case: in this process, or as a program in another interpreter."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.accuracy.cases import Case
from bench.accuracy.scores import DRAWS, Answers, Result, answers_of, assess
from bench.peers import classical, histogram
from bench.tools import timed

MIXTURE, HISTOGRAM = "gaussian_mixture", "smoothed_histogram"
FLOW, RELEASE = "spline_flow", "mpimap 0.1.0"
# These evaluate in a time that grows with the training rows, so they get few test rows.
KERNEL_PEERS = ("vine_copula", "kernel_validated", "kernel_scott")
KERNEL_TEST_ROWS = 5000

_FOLDER = Path(classical.__file__).parent
SOURCES = dict.fromkeys((MIXTURE, *KERNEL_PEERS), _FOLDER / "classical.py") | {
    HISTOGRAM: _FOLDER / "histogram.py",
    FLOW: _FOLDER / "flow_program.py",
    RELEASE: _FOLDER / "release_program.py",
}


@dataclass(frozen=True)
class Elsewhere:
    """How to run a peer that this environment cannot import."""

    python: str = sys.executable
    checkout: Path | None = None  # of the release
    budget: float | None = None  # the flow's CPU seconds


def applies(peer: str, case: Case) -> bool:
    return peer != HISTOGRAM or case.train.shape[1] <= histogram.MOST_COLUMNS


def run_here(peer: str, case: Case) -> Result:
    if peer == HISTOGRAM:
        fit = partial(histogram.smoothed_histogram, periodic=case.options.get("periodic", ()))
    else:
        fit = getattr(classical, peer)
    most_rows = KERNEL_TEST_ROWS if peer in KERNEL_PEERS else None
    answers, _ = timed(answers_of, *timed(fit, case.train), case, most_rows)
    return assess(case, answers)


def run_elsewhere(peer: str, case: Case, where: Elsewhere) -> Result:
    task = {"options": case.options, "budget": where.budget, "draws": DRAWS if case.truth else 0}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = str(where.checkout or "")
    with TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "train.npy", case.train)
        np.save(folder / "test.npy", case.test)
        (folder / "task.json").write_text(json.dumps(task))
        subprocess.run([where.python, SOURCES[peer], folder], check=True, env=environment)
        with np.load(folder / "answers.npz") as answers:
            return assess(case, Answers(**answers))

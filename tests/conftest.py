"""Fixtures that several test files share."""

import io
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import launching
import numpy as np
import pytest
from reading import small_pieces  # noqa: F401
from threadpoolctl import threadpool_limits

from mpimap.frontends.cli.main import main

MEAN = np.array([1.0, -2.0, 30.0])
COVARIANCE = np.array([[1.0, 0.6, 0.0], [0.6, 1.0, -1.5], [0.0, -1.5, 25.0]])


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Idle BLAS threads spin, and slow the other test processes many times over."""
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be limited)

    with threadpool_limits(1):
        yield


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def table(self):
        import pandas

        assert self.status == 0, self.err
        return pandas.read_csv(io.StringIO(self.out))

    @property
    def refusal(self):
        """The one message of a command that met bad input."""
        lines = [line for line in self.err.splitlines() if not line.startswith("compiling")]
        assert (self.status, self.out) == (2, ""), self.err
        assert [line[:8] for line in lines].count("mpimap: ") == 1, self.err
        assert "Traceback" not in self.err
        return lines[-1]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def python(tmp_path):
    """Runs Python in a new process, or in `ranks` of them under mpiexec."""

    def run(*arguments, ranks=None, **environment):
        command = [sys.executable, *map(str, arguments)]
        if ranks and not (launching.MPIEXEC and find_spec("mpi4py")):
            pytest.skip("needs MPI")
        command = launching.on_ranks(ranks, *command) if ranks else command
        done = launching.run(command, tmp_path, **environment)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


@dataclass
class Fitted:
    data: Path
    model: Path
    rows: np.ndarray
    truth: object = None


def _fitted(folder, header, rows, *options):
    data, model = folder / "data.csv", folder / "model.h5"
    np.savetxt(data, rows, delimiter=",", header=header, comments="")
    assert main(["fit", str(data), "-o", str(model), "--quiet", "--effort", "0.2", *options]) == 0
    return Fitted(data, model, rows)


@pytest.fixture(scope="session")
def normal_fit(tmp_path_factory):
    """A fit to a correlated normal in the columns a, b and c."""
    from scipy.stats import multivariate_normal

    rows = np.random.default_rng(0).multivariate_normal(MEAN, COVARIANCE, 5000)
    fitted = _fitted(tmp_path_factory.mktemp("normal"), "a,b,c", rows)
    fitted.truth = multivariate_normal(MEAN, COVARIANCE)
    return fitted


@pytest.fixture(scope="session")
def angle_fit(tmp_path_factory):
    """A fit to phi, von Mises about ±π with concentration 2, and r, Beta(2, 2) on [0, 1]."""
    rng = np.random.default_rng(1)
    rows = np.c_[rng.vonmises(np.pi, 2, 5000), rng.beta(2, 2, 5000)]
    options = ["--periodic", "phi", "--bounds", "phi=-pi:pi", "--bounds", "r=0:1"]
    return _fitted(tmp_path_factory.mktemp("angle"), "phi,r", rows, *options)


@pytest.fixture(scope="session")
def odd_names_fit(tmp_path_factory):
    """A fit whose column names mean something to spreadsheets, Matplotlib and PLUMED."""
    rows = np.random.default_rng(2).normal(size=(300, 3))
    return _fitted(tmp_path_factory.mktemp("odd"), r"=1+2,$\nope{ x$ #2,density", rows)

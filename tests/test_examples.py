"""The code in the manual runs, and the worked examples give the answers that they state."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy.integrate import quad
from scipy.stats import chi2, norm

import mpimap

ROOT = Path(__file__).parents[1]
pytest.importorskip("matplotlib")


def blocks(page, heading=""):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    text = text.split(f"## {heading}")[1].split("\n## ")[0] if heading else text
    found = re.findall(r"^```(\w[\w ]*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found
    return found


@pytest.fixture
def follow(cli):
    """Runs a page or one section of it, and gives the variables of its Python."""
    Path("tests").symlink_to(ROOT / "tests")

    def run(page, heading=""):
        variables = {}
        for language, code in blocks(page, heading):
            if language == "python":
                exec(code, variables)
            elif language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    program, *arguments = shlex.split(line)
                    done = cli(*arguments)
                    assert (program, done.status) == ("mpimap", 0), done.err
        return variables

    return run


def test_a_table_of_measurements(follow):
    follow("examples.md", "A table of")
    short = pandas.read_csv("short.csv").iloc[0]
    assert short["probability"] == pytest.approx(97 / 272, abs=0.02)
    assert short["lower"] < 97 / 272 < short["upper"]
    assert pandas.read_csv("waits.csv")["waiting"].mean() == pytest.approx(81, abs=2)
    assert len(pandas.read_csv("scores.csv")) == 272


def test_a_table_with_labels(follow):
    follow("examples.md", "A table with")
    visited, people = pandas.read_csv("visited.csv"), pandas.read_csv("people.csv")
    assert visited["probability"][0] == pytest.approx(1 - np.exp(-1.5), abs=0.04)
    shares = (people["home"] == "country").mean(), (people["wage"] == 0).mean()
    assert shares == pytest.approx((0.3, 0.25), abs=0.03)


def test_an_mcmc_chain(follow):
    found = follow("examples.md", "An MCMC chain")
    assert found["posterior"].bounds[2] == (0, None)
    assert found["means"] == pytest.approx([0.7, 0.3, 0.1], abs=0.01)
    assert found["heavy"] == pytest.approx(np.exp(-3), abs=0.015)
    edge = pandas.read_csv("mass.csv").iloc[0]
    assert (edge["mass"], edge["density"]) == pytest.approx((0, 10), rel=0.25)


def test_a_biased_simulation(follow):
    def profile(phi):
        return 10 * np.cos(phi) ** 2 + 3 * np.sin(phi)

    follow("examples.md", "A biased")
    right, left = (quad(lambda x: np.exp(-profile(x) / 2.494), a, a + np.pi)[0] for a in (0, np.pi))
    exact = 2.494 * np.log(left / right)
    assert f"be {exact:.2f} kJ/mol" in (ROOT / "docs/examples.md").read_text(encoding="utf-8")
    _, phi, _, bias = np.loadtxt("COLVAR").T
    counted = 2.494 * np.log(np.divide(*np.bincount(phi > 0, np.exp(bias / 2.494))))
    assert counted == pytest.approx(5.29, abs=0.005)
    assert pandas.read_csv("state.csv")["free_energy"][0] == pytest.approx(counted, abs=0.1)
    table = pandas.read_csv("profile.csv")
    assert np.std(table["free_energy"] - profile(table["phi"])) < 0.5
    assert "#! SET periodic_psi true" in Path("fes.dat").read_text()


def test_the_umbrella_recipe(follow):
    pytest.importorskip("pymbar")
    found = follow("recipes.md", "Umbrella")
    left, right = (quad(lambda x: np.exp(-4 * (x * x - 1) ** 2 - x), a, a + 3)[0] for a in (-3, 0))
    assert np.log(left / right) == pytest.approx(1.86, abs=0.005)
    assert found["log_ratio"] == pytest.approx(1.86, abs=0.2)
    assert found["profile"] - found["profile"][0] == pytest.approx([0, 5, 2], abs=0.3)


def test_the_evidence_recipe(follow):
    found = follow("recipes.md", "The evidence")
    assert found["log_evidence"] == pytest.approx(-7, abs=0.02)
    assert 0.002 < found["error"] < 0.01


def test_the_tension_recipe(follow):
    shift = np.array([3.4, -0.8])
    exact = norm.isf(chi2(2).sf(shift @ np.linalg.solve([[2, 0.6], [0.6, 1.5]], shift)) / 2)
    assert f"is {exact:.2f} σ" in (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
    assert follow("recipes.md", "The tension")["sigmas"] == pytest.approx(exact, abs=0.1)


def test_the_page_of_queries(follow):
    found = follow("queries.md")
    low, high = found["quantiles"].T
    assert np.median(high - low) == pytest.approx(2 * 1.645, rel=0.05)
    assert found["places"].std(0) == pytest.approx([12**-0.5] * 3, rel=0.05)


def test_the_command_line_page(follow):
    follow("cli.md")
    assert len(pandas.read_csv("draws.csv")) == 100_000
    assert pandas.read_csv("waiting.csv")["waiting"].tolist() == list(range(40, 101))


def test_the_python_page(follow):
    assert follow("python.md")["density"].columns == ("eruptions", "waiting")


@pytest.mark.slow
def test_the_python_page_under_mpi(python, tmp_path):
    ((_, code),) = blocks("python.md", "Under MPI")
    done = python("-m", "mpi4py", "-c", code, ranks=2)
    assert done.status == 0, done.err
    assert mpimap.load(tmp_path / "model.h5").report["rows"] == 4000

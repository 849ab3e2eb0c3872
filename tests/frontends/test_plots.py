"""What the pictures show, read back from their artists and files."""

import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mpimap

pytest.importorskip("matplotlib")
from mpimap.frontends.plots.corner import Rows, corner  # noqa: E402
from mpimap.frontends.plots.scheme import scheme  # noqa: E402


def test_contours_hold_68_and_95_per_cent(normal_fit):
    figure = corner(mpimap.load(normal_fit.model).marginal(["c", "b"]), points=50)
    first, pair, last = figure.axes
    assert (pair.get_xlabel(), pair.get_ylabel(), last.get_xlabel()) == ("c", "b", "b")
    assert first.get_xlim() == pair.get_xlim() and last.get_xlim() == pair.get_ylim()
    outlines = pair.collections[-1].get_paths()
    shares = [outline.contains_points(normal_fit.rows[:, [2, 1]]).mean() for outline in outlines]
    assert shares == pytest.approx([0.95, 0.68], abs=0.02)
    x, y = first.lines[0].get_data()
    assert y == pytest.approx(stats.norm(30, 5).pdf(x), abs=0.006)


def test_free_energy_view(angle_fit):
    density = mpimap.load(angle_fit.model).marginal(["phi"])
    rows = Rows(angle_fit.rows.T[:1] + 2 * np.pi, np.ones(5000))
    (axes,) = corner(density, kt=2.5, rows=rows, confidence=0.9, points=20).axes
    assert axes.get_xlim() == (-np.pi, np.pi) and "2.5" in axes.get_ylabel()
    assert len(axes.lines) == 2 and len(axes.collections) == 1
    for x, y in (line.get_data() for line in axes.lines):
        assert len(x) > 30 and np.median(np.abs(y - 5 * (1 + np.cos(x)))) < 0.4


def test_a_chain_s_labels_reach_the_saved_model(cli):
    rows = np.random.default_rng(0).normal(size=(300, 2))
    np.savetxt("run_1.txt", np.c_[np.ones((300, 2)), rows])
    Path("run.paramnames").write_text("a \\Omega_m\nb\n")
    assert cli("fit", "run_1.txt", "-o", "m.h5", "--effort", 0.1).status == 0
    density = mpimap.load("m.h5")
    assert density.labels == (r"\Omega_m", None)
    assert density.marginal(["b", "a"]).labels == (None, r"\Omega_m")


def test_data_beneath_follow_their_weights():
    x = np.random.default_rng(0).normal(size=20_000)
    assert Rows(x[None], np.exp(x / 2)).dots().mean() == pytest.approx(0.5, abs=0.1)
    assert Rows(x[None, :272], np.ones(272)).dots().size == 272


@pytest.mark.parametrize("levels", [[[1, 2], [2, 1], [1, 1]], [[1, 0, 2], [0, 3, 0], [0, 0, 0]]])
def test_scheme_shows_each_coefficient(levels):
    components = [{"levels": a, "coefficient": c} for a, c in zip(levels, [1, 2, -1], strict=True)]
    axes = scheme({"components": components, "columns": list("abc")[: len(levels[0])]}).axes[0]
    shown = [float(text.get_text()) for text in axes.texts]
    assert (shown or [bar.get_height() for bar in axes.patches]) == [1, 2, -1]


def test_files_are_written_and_names_stay_text(cli, odd_names_fit):
    model, data = odd_names_fit.model, odd_names_fit.data
    few = ["--points", 12, "--columns", "0,1"]
    assert cli("plot", model, "-o", "c.svg", *few, "--titles", "--data", data).status == 0
    assert "nope{ x" in Path("c.svg").read_text()
    assert cli("plot", model, "-o", "f.pdf", *few, "--free-energy", "--bands").status == 0
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
    given = ["--level", 2, "--alpha", 1, "--beta", 1, "--base", "uniform", "--bounds", "-9:9"]
    cli("fit", odd_names_fit.data, "-o", "m.h5", *given)
    assert cli("info", "m.h5", "--plot", "s.png").status == 0
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o corner", ".png"),
        ("-o c.png --given a=1 --data d.csv", "conditional"),
        ("-o c.png --weights w", "--data"),
        ("-o c.png --ceiling 3", "--free-energy"),
    ],
)
def test_refusals(cli, normal_fit, options, cause):
    assert cause in cli("plot", normal_fit.model, *options.split()).refusal


def test_without_matplotlib(cli, normal_fit, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("mpimap.frontends.plots")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(sys.modules, "mpimap.frontends.cli.commands.plot", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in cli("plot", normal_fit.model, "-o", "c.png").refusal
    assert all(getattr(mpimap, name) for name in mpimap.__all__)
    assert "pip install matplotlib" in cli("info", normal_fit.model, "--plot", "c.png").refusal

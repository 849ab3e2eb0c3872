"""`mpimap compare`."""

import io
import json
from pathlib import Path
from types import SimpleNamespace

import naive
import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose

from mpimap.errors import Stopped
from mpimap.io.readers import FileSource
from mpimap.studies import comparison

DATA = Path(__file__).parents[1] / "data"
METHODS = ["full", "best_component", "combination", "opticom", "sparse"]
PUBLISHED = [DATA / "bimodal_2d.csv", "--bounds", "0:1", "--alpha", 0.01, "--beta", 1]


def objectives(table):
    return table.pivot(index="level", columns="method", values="objective")


def assert_reference(table, levels):
    reference = pandas.read_csv(DATA / "objectives.csv", index_col=["data", "level"])
    expected = reference.loc["bimodal_2d.csv"].loc[levels, METHODS].to_numpy()
    assert table.method.tolist() == METHODS * len(levels)
    assert_allclose(table.objective, expected.ravel(), atol=1e-5)
    assert_allclose(table.relative_error, (1 - expected / expected[:, :1]).ravel(), atol=1e-5)


def test_the_published_setting_reads_the_rows_once(cli, monkeypatch):
    passes, chunks = [], FileSource.chunks
    monkeypatch.setattr(FileSource, "chunks", lambda *args: passes.append(1) or chunks(*args))
    assert cli("compare", *PUBLISHED, "--levels", "3:5", "-o", "t.csv", "--plot", "p.pdf").out == ""
    assert_reference(pandas.read_csv("t.csv"), [3, 4, 5])
    assert Path("p.pdf").read_bytes().startswith(b"%PDF")
    assert len(passes) == 1


def test_no_option_is_needed_and_no_picture_is_overwritten(cli):
    Path("compare.png").write_text("mine")
    table = cli("compare", DATA / "faithful.csv").table
    j = objectives(table)
    assert j.index.tolist() == [2, 3, 4, 5]
    assert table.alpha.nunique() == table.beta.nunique() == 1
    assert (j["full"] < j["sparse"]).all()
    assert (j["sparse"] < j["opticom"]).all()
    assert (j["opticom"] < j[["combination", "best_component"]].min(axis=1)).all()
    assert (j[["full", "sparse"]].diff()[1:] < 0).all(axis=None)  # nested spaces, one prior
    assert Path("compare.png").read_text() == "mine"
    assert Path("compare-2.png").read_bytes().startswith(b"\x89PNG")


def test_a_full_grid_that_does_not_fit_is_left_out(cli):
    outcome = cli("compare", *PUBLISHED, "--levels", "6:7", "--memory", 0.01)
    table = outcome.table.set_index("level")
    assert table.method.tolist() == METHODS + METHODS[1:]
    assert table.relative_error[6].notna().all() and table.relative_error[7].isna().all()
    assert "level 7 has no full grid" in outcome.err and "0.01 GB" in outcome.err


def test_a_sampled_rule_gives_what_fit_gives(cli):
    np.save("rows.npy", naive.skewed_rows(4))
    options = ["rows.npy", "--alpha", 1e-3, "--beta", 3, "--effort", 0.02, "--base", "mixture"]
    table = cli("compare", *options, "--levels", 2, "--no-full").table.set_index("method")
    assert table.index.tolist() == METHODS[1:]
    options += ["--level", 2, "--method", "opticom"]
    report = json.loads(cli("fit", *options, "-o", "m.h5", "--json").out)
    error = table.quadrature_error["opticom"]
    assert 0 < error < 0.01
    assert table.objective["opticom"] == pytest.approx(report["objective"], abs=4 * error)


def test_two_ranks_write_one_table(python, tmp_path):
    outcome = python("-m", "mpimap", "compare", *PUBLISHED, "--levels", "2:4", ranks=2)
    assert_reference(outcome.table, [2, 3, 4])
    assert [path.name for path in tmp_path.glob("*.png")] == ["compare.png"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--levels 5:2", "--levels 5:2"),
        ("--levels 0:2", "--levels 0:2"),
        ("--levels two", "--levels two"),
        ("--levels 2:99", "too large"),
        ("--method full", "unrecognized"),
        ("--plot p.txt", "p.txt"),
        ("--plot p.png -o p.png", "both the table and the plot"),
        ("-o rows.csv", "one of the inputs"),
        ("-o table.csv --bounds 0:1", "outside the bounds"),
    ],
)
def test_bad_input_writes_nothing(cli, options, message):
    rows = (DATA / "faithful.csv").read_text()
    Path("rows.csv").write_text(rows)
    assert message in cli("compare", "rows.csv", *options.split()).refusal
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"rows.csv": rows}


def test_steep_cubics_get_a_finer_quadrature(cli):
    np.save("peak.npy", np.random.default_rng(0).normal(0.4, 0.02, (2000, 2)))
    given = ["--degree", 3, "--alpha", 1e-5, "--beta", 2, "--bounds", "0:1", "--levels", "2:3"]
    assert cli("compare", "peak.npy", *given, "-o", "t.csv").status == 0
    found = objectives(pandas.read_csv("t.csv"))
    assert (found["sparse"] <= found["best_component"] + 1e-4).all()


@pytest.mark.parametrize("output", ["-", "table.csv"])
def test_a_run_that_is_stopped_in_a_full_grid_leaves_the_finished_rows(cli, monkeypatch, output):
    full = comparison._Contest.full

    def stopped(self, level):
        if level == 4:
            raise Stopped("stopped by SIGTERM")
        return full(self, level)

    monkeypatch.setattr(comparison._Contest, "full", stopped)
    outcome = cli("compare", *PUBLISHED, "--levels", "3:5", "-o", output)
    assert outcome.status == 75
    table = pandas.read_csv(io.StringIO(outcome.out) if output == "-" else output)
    assert_reference(table[:5], [3])
    assert table.method[5:].tolist() == METHODS[1:] and table.relative_error[5:].isna().all()
    assert [path.name for path in Path().iterdir()] == [output] * (output != "-")


@pytest.mark.filterwarnings("ignore:Data has no positive")  # the other methods take no time
def test_a_long_full_grid_is_announced_with_its_time(cli, monkeypatch):
    clock, full = [0.0], comparison._Contest.full

    def slow(self, level):
        clock[0] += 4**level  # a second for each cell
        return full(self, level)

    monkeypatch.setattr(comparison._Contest, "full", slow)
    monkeypatch.setattr(comparison, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr("mpimap.frontends.cli.progress.PATIENCE", 0)
    said = cli("compare", *PUBLISHED, "--levels", "3:4").err
    for level, seconds in ((3, 64), (4, 256)):
        assert f"level {level}: solving the full grid, in roughly {seconds} s" in said

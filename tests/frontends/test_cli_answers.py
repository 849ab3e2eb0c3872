"""`summary`, `predict`, `probability --against`, and sums of log-weights."""

import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mpimap
from mpimap.io.readers import open_files


def test_summaries(cli, normal_fit, angle_fit):
    table = cli("summary", normal_fit.model, angle_fit.model, "--format", "csv").table
    assert table["column"].tolist() == ["a", "b", "c", "phi", "r"]
    assert table["model"][4] == str(angle_fit.model)
    sds = normal_fit.rows.std(0)
    assert_allclose(table["mean"][:3] / sds, normal_fit.rows.mean(0) / sds, atol=0.02)
    assert_allclose(table["upper_95"][:3] - table["lower_95"][:3], 3.92 * sds, rtol=0.04)
    assert table["lower_68"][3] > 0 > table["upper_68"][3]
    given = ["--given", "b=-1", "--columns", "a"]
    assert cli("summary", normal_fit.model, *given, "-o", "a.csv").status == 0
    assert pandas.read_csv("a.csv")[["mean", "sd"]].values[0] == pytest.approx([1.6, 0.8], abs=0.05)
    assert cli("summary", angle_fit.model).out == f"{mpimap.load(angle_fit.model).summary()}\n"
    assert "no column 'a'" in cli("summary", angle_fit.model, "--columns", "a").refusal


def test_summaries_keep_names_as_text(cli, odd_names_fit):
    shutil.copy(odd_names_fit.model, "=m.h5")
    table = cli("summary", "=m.h5", "--format", "csv").table
    assert (table["model"][0], table["column"][0]) == ("'=m.h5", "'=1+2")
    assert cli("summary", "=m.h5", "-o", "t.tex").status == 0
    assert r"\$\textbackslash{}nope\{ x\$ \#2 & $" in Path("t.tex").read_text()


def test_a_fit_ends_with_means_and_spreads(cli):
    rows = np.random.default_rng(0).normal([500, 0], [30, 0.002], (400, 2))
    np.savetxt("rows.csv", rows, delimiter=",", header="far,near", comments="")
    head, *lines = map(str.split, cli("fit", "rows.csv", "-o", "m.h5").out.splitlines()[-3:])
    assert (head, [line[0] for line in lines]) == (["column", "mean", "sd"], ["far", "near"])
    found = np.array([line[1:] for line in lines], float).T
    assert_allclose(found / rows.std(0), [rows.mean(0) / rows.std(0), [1, 1]], atol=0.1)


def test_predictions(cli, normal_fit):
    model, rows = normal_fit.model, normal_fit.rows
    table = cli("predict", model, normal_fit.data, "--column", "b", "--quantiles", "0.05,0.5").table
    assert list(table) == ["mean", "q0.05", "q0.5"]
    assert (rows[:, 1] < table["q0.05"]).mean() == pytest.approx(0.05, abs=0.01)
    line = -2 + 0.6 * (rows[:, 0] - 1) - 0.06 * (rows[:, 2] - 30)
    assert np.std(table["mean"] - line) < 0.04
    head = rows[:4]
    frames = {
        "lacking.csv": pandas.DataFrame({"c": head[:, 2], "a": head[:, 0]}),
        "blank.csv": pandas.DataFrame({"a": head[:, 0], "b": np.nan, "c": head[:, 2]}),
    }
    for name, frame in frames.items():
        frame.to_csv(name, index=False)
    np.save("two.npy", head[:, ::2]), np.save("three.npy", head)
    for name in (*frames, "two.npy", "three.npy"):
        assert_allclose(
            cli("predict", model, name, "--column", "b").table["q0.5"], table["q0.5"][:4]
        )
    assert "no column 'b'" in cli("predict", model, "lacking.csv", "--column", "a").refusal


def test_a_row_past_a_bound_is_named(cli, angle_fit):
    Path("rows.csv").write_text("phi,r\n20,0.5\n0.3,1.5\n")
    ask = ["predict", angle_fit.model, "rows.csv", "--column"]
    assert "column 'r': 1.5 is outside the bounds" in cli(*ask, "phi").refusal
    assert len(cli(*ask, "r").table) == 2
    assert "between 0 and 1" in cli(*ask, "r", "--quantiles", "5,95").refusal


def test_one_box_against_another(cli, normal_fit):
    ask = ["probability", normal_fit.model, "--box", "a=2:", "--kt", 2.5]
    row = cli(*ask, "--against", "a=:0.5").table.iloc[0]
    p, q = stats.norm.sf(1), stats.norm.cdf(-0.5)
    assert row["against"] == pytest.approx(q, abs=0.02)
    assert row["free_energy"] == pytest.approx(2.5 * np.log(row["against"] / row["probability"]))
    assert row["free_energy_lower"] < 2.5 * np.log(q / p) < row["free_energy_upper"]
    by_counts = 2 * 1.645 * 2.5 * np.sqrt((1 / p + 1 / q) / 5000)
    assert row["free_energy_upper"] - row["free_energy_lower"] == pytest.approx(by_counts, rel=0.3)
    rest, odds = (cli(*ask, *more).table for more in (["--against", "a=:2"], ["--free-energy"]))
    assert_allclose(rest.iloc[:, -3:], odds.iloc[:, -3:], atol=0.01)
    assert_allclose(cli(*ask, "--against", "a=2:").table.iloc[:, -3:], 0, atol=0.01)
    assert "second box holds none" in cli(*ask, "--against", "b=1:1").refusal


@pytest.mark.parametrize("energy", [[], ["--free-energy", "--kt", 2.5]])
def test_a_coarse_plumed_grid_has_exact_slopes(cli, angle_fit, energy):
    options = ["--points", 5, "--range", "r=0.2:0.8", "--format", "plumed", *energy]
    table = np.loadtxt(cli("grid", angle_fit.model, *options).out.splitlines())
    f, points, steps = mpimap.load(angle_fit.model), table[:, :2], 1e-7 * np.eye(2)
    value = (lambda rows: -2.5 * f.logpdf(rows)) if energy else f.pdf
    slopes = [(value(points + step) - value(points)) / 1e-7 for step in steps]
    assert_allclose(table[:, 3:].T, slopes, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "signs"),
    [
        ("m.bias-m.rct", [1, -1, 0]),
        ("m.bias − m.rct + wall-up", [1, -1, 1]),
        ("-wall-up", [0, 0, -1]),
        ("wall-up", [0, 0, 1]),
        ("1+-2", [1, -1, 0]),
    ],
)
def test_log_weights_are_summed(tmp_path, text, signs):
    rows, path = np.random.default_rng(0).normal(size=(9, 4)), tmp_path / "run.csv"
    np.savetxt(path, rows, delimiter=",", header="x,m.bias,m.rct,wall-up", comments="")
    weighting = open_files([path], log_weights=text, kt=2.5)._selection.weighting
    columns = pandas.read_csv(path)[weighting.columns].values.T
    assert_allclose(weighting.of(list(columns)), rows[:, 1:] @ signs / 2.5)


def test_sums_of_log_weights_in_a_fit(cli):
    rng = np.random.default_rng(0)
    x, drift = rng.normal(size=(2, 1500))
    pandas.DataFrame({"x": x, "bias": x + 9 * drift, "rct": 9 * drift}).to_csv("r.csv", index=False)
    fit = ["fit", "r.csv", "-o", "m.h5", "--kt", 2, "--effort", 0.2, "--log-weights"]
    assert "using x; log-weights from bias / 2 - rct / 2" in cli(*fit, "bias-rct").err
    assert mpimap.load("m.h5").mean() == pytest.approx([0.5], abs=0.1)
    assert "no column 'rtc'" in cli(*fit, "bias-rtc").refusal
    assert "names a column twice" in cli(*fit, "bias", "--log-weights", "bias").refusal
    Path("r.csv").write_text("x,a,b,a-b,c\n1,2,3,4,5\n")
    assert "two ways" in cli(*fit, "a-b+c").refusal

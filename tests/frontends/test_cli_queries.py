"""`mpimap score`, `sample`, `probability` and `grid`, against the densities that made the data."""

import csv
import os
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy import stats

import mpimap
from mpimap.frontends.cli.commands import sample


@pytest.fixture
def frame(normal_fit):
    return pandas.DataFrame(normal_fit.rows[:200], columns=list("abc"))


@pytest.fixture
def logs(normal_fit, frame):
    return mpimap.load(normal_fit.model).logpdf(frame.to_numpy())


def test_score_matches_columns_by_name(cli, normal_fit, frame, logs):
    frame.assign(note="x", d=np.nan)[["c", "note", "a", "d", "b"]].to_csv("d.csv", index=False)
    for options in ([], ["--columns", "b,c,a"]):
        found = cli("score", normal_fit.model, "d.csv", *options).table["log_density"]
        assert found.to_numpy() == pytest.approx(logs, abs=1e-9)
    assert logs == pytest.approx(normal_fit.truth.logpdf(frame), abs=0.5)


def test_score_matches_by_position_without_names(cli, normal_fit, frame, logs):
    np.save("d.npy", frame.to_numpy())
    frame.set_axis(list("pqr"), axis=1)[list("rqp")].to_csv("other.csv", index=False)
    for data in (["d.npy"], ["other.csv", "--columns", "p,q,r"]):
        done = cli("score", normal_fit.model, *data, "--mean")
        assert float(done.out) == pytest.approx(logs.mean())
        assert "the model's columns are a, b, c" in done.err
    assert "no column 'a', 'b', 'c'" in cli("score", normal_fit.model, "other.csv").refusal
    np.save("wide.npy", np.c_[frame, frame])
    assert "cannot match 6 columns" in cli("score", normal_fit.model, "wide.npy").refusal


def test_score_with_a_model_of_unnamed_columns(cli):
    rows = np.random.default_rng(0).beta([2, 3, 6], 3, (300, 3))
    np.save("d.npy", rows)
    pandas.DataFrame(rows[:, :2], columns=["p", "q"]).to_csv("named.csv", index=False)
    given = ["--base", "uniform", "--bounds", "0:1", "--level", 2, "--alpha", 0.01, "--beta", 1]
    for axes, data in (([2, 0], "d.npy"), ([0, 1], "named.csv")):
        cli("fit", "d.npy", "-o", "m.h5", "--columns", ",".join(map(str, axes)), *given)
        expected = mpimap.load("m.h5").logpdf(rows[:, axes]).mean()
        assert float(cli("score", "m.h5", data, "--mean").out) == pytest.approx(expected)


def test_score_weighs_the_mean_and_skips_no_row(cli, normal_fit, frame, logs):
    weights = np.arange(200) % 3
    frame.assign(w=weights, bias=2 * weights + 3000).to_csv("d.csv", index=False)
    score = ["score", normal_fit.model, "d.csv"]
    mean = float(cli(*score, "--mean", "--weights", "w").out)
    assert mean == pytest.approx(np.average(logs, weights=weights))
    mean = float(cli(*score, "--mean", "--log-weights", "bias", "--kt", 2).out)
    assert mean == pytest.approx(np.average(logs, weights=np.exp(weights)))
    assert len(cli(*score, "--weights", "w").table) == 200


def test_score_names_an_infinity_and_keeps_the_old_table(cli, normal_fit, frame):
    frame.loc[170, "b"] = np.inf
    frame.to_csv("d.csv", index=False)
    Path("out.csv").write_text("old")
    for options in ([], ["--mean"], ["-o", "out.csv"]):
        message = cli("score", normal_fit.model, "d.csv", *options).refusal
        assert "d.csv, line 172, column 'b'" in message
    assert sorted(os.listdir()) == ["d.csv", "out.csv"] and Path("out.csv").read_text() == "old"


def test_sample_is_seeded_and_comes_in_fresh_blocks(cli, normal_fit, monkeypatch):
    monkeypatch.setattr(sample, "BLOCK_ROWS", 1000)
    command = ["sample", normal_fit.model, "-n", 4500]
    done = cli(*command, "--seed", 5)
    draws = done.table.to_numpy()
    assert np.array_equal(draws[:1000], mpimap.load(normal_fit.model).sample(1000, 5))
    assert len(np.unique(draws[:, 0])) == 4500
    assert np.cov(draws.T) == pytest.approx(normal_fit.truth.cov, rel=0.15, abs=0.3)
    assert cli(*command, "--seed", 5, "-o", "s.csv").out == ""
    assert Path("s.csv").read_text() == done.out != cli(*command).out
    assert cli("sample", normal_fit.model, "-n", 0).out == "a,b,c\n"


def test_sample_given(cli, normal_fit):
    draws = cli("sample", normal_fit.model, "-n", 4000, "--seed", 0, "--given", "b=-1").table
    assert list(draws) == ["a", "c"]
    assert (draws["a"].mean(), draws["a"].std()) == pytest.approx((1.6, 0.8), abs=0.07)
    only = cli("sample", normal_fit.model, "-n", 3, "--given", "0=1", "--columns", "2").table
    assert list(only) == ["c"]


def test_probability(cli, normal_fit):
    command = ["probability", normal_fit.model, "--box", "a=2:", "--free-energy", "--kt", 2.5]
    row = cli(*command).table.iloc[0]
    truth = stats.norm.sf(1)
    assert row["probability"] == pytest.approx(truth, abs=0.015)
    assert row["lower"] < row["probability"] < row["upper"] < row["lower"] + 0.04
    assert row["free_energy"] == pytest.approx(2.5 * np.log(1 / truth - 1), abs=0.3)
    assert row["free_energy_lower"] < row["free_energy"] < row["free_energy_upper"]
    assert cli(*command, "--confidence", 0.5).table["upper"][0] < row["upper"]
    given = cli("probability", normal_fit.model, "--box", "a=:1.6", "--given", "b=-1").table
    assert given["probability"][0] == pytest.approx(0.5, abs=0.04)


def test_probability_across_the_seam(cli, angle_fit):
    truth = np.diff(stats.vonmises(2, np.pi).cdf([2.5, 4]))[0]
    for box in ("phi=2.5:4", "phi=2.5:-2.283"):
        found = cli("probability", angle_fit.model, "--box", box).table["probability"][0]
        assert found == pytest.approx(truth, abs=0.02)


def test_grid_of_a_marginal(cli, normal_fit):
    table = cli("grid", normal_fit.model, "--columns", "b,a", "--points", 30).table
    assert list(table) == ["b", "a", "density"] and table["b"][:30].nunique() == 1
    truth = stats.multivariate_normal([-2, 1], [[1, 0.6], [0.6, 1]]).pdf(table[["b", "a"]])
    assert table["density"].to_numpy() == pytest.approx(truth, abs=0.02)
    cell = np.ptp(table["a"]) * np.ptp(table["b"]) / 29**2
    assert table["density"].sum() * cell == pytest.approx(1, abs=0.005)


def test_free_energy_with_bands(cli, angle_fit):
    command = ["grid", angle_fit.model, "--columns", "phi", "--points", 24, "--bands"]
    energy, density = cli(*command, "--free-energy", "--kt", 2.5).table, cli(*command).table
    assert energy["phi"].to_numpy() == pytest.approx(np.arange(-12, 12) * np.pi / 12)
    assert energy["free_energy"].min() == 0
    assert np.abs(energy["free_energy"] - 5 * (1 + np.cos(energy["phi"]))).max() < 1.2
    assert (density["lower"] < density["density"]).all()
    assert (density["density"] < density["upper"]).all()
    lower = 2.5 * np.log(density["density"].max() / density["upper"])
    assert energy["lower"].to_numpy() == pytest.approx(lower)


def test_a_range_stops_at_a_bound_but_crosses_a_seam(cli, angle_fit):
    ranges = ["--range", "phi=2:4", "--range", "r=-1:0.5"]
    table = cli("grid", angle_fit.model, "--points", 3, *ranges).table
    assert (sorted({*table["phi"]}), sorted({*table["r"]})) == ([2, 3, 4], [0, 0.25, 0.5])


def test_plumed_grid(cli, angle_fit):
    options = ["--free-energy", "--points", 40, "--range", "r=0.25:0.75", "--format", "plumed"]
    assert cli("grid", angle_fit.model, *options, "--name", "e.bias", "-o", "f.dat").status == 0
    assert Path("f.dat").read_text().splitlines()[:9] == [
        "#! FIELDS phi r e.bias der_phi der_r",
        *("#! SET min_phi -pi", "#! SET max_phi pi"),
        *("#! SET nbins_phi 40", "#! SET periodic_phi true"),
        *("#! SET min_r 0.25", "#! SET max_r 0.75"),
        *("#! SET nbins_r 40", "#! SET periodic_r false"),
    ]
    phi, r, energy, by_phi, by_r = np.loadtxt("f.dat").T
    assert phi[:41] == pytest.approx(np.arange(41) % 40 * np.pi / 20 - np.pi)
    assert (r[39], r[-1]) == (0.25, 0.75)
    logs = mpimap.load(angle_fit.model).logpdf(np.c_[phi, r])
    assert energy == pytest.approx(logs.max() - logs, abs=1e-9)
    assert np.median(np.abs(by_phi + 2 * np.sin(phi))) < 0.3
    rise = np.trapezoid(by_r.reshape(40, 40), dx=0.5 / 39, axis=0)
    assert rise == pytest.approx(energy[-40:] - energy[:40], abs=0.02)


def test_names_stay_text(cli, odd_names_fit):
    model = odd_names_fit.model
    header = next(csv.reader(cli("grid", model, "--points", 3).out.splitlines()))
    assert header == ["'=1+2", r"$\nope{ x$ #2", "density", "density_"]
    lines = cli("grid", model, "--points", 3, "--format", "plumed").out.splitlines()
    assert lines[0].split()[2:6] == ["_1_2", "__nope__x___2", "density", "density_"]
    assert len(lines[0].split()) - 2 == len(lines[13].split()) == 7
    cli("sample", model, "-n", 50, "-o", "s.csv")
    assert len(cli("score", model, "s.csv").table) == 50


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sample -n -1", "-n"),
        ("sample -n 1.5", "whole number"),
        ("sample -n 1 --given a", "write it as a=1.5"),
        ("sample -n 1 --given a=nan", "write it as a=1.5"),
        ("sample -n 1 --given z=1", "--given: no column 'z'"),
        ("sample -n 1 --given a=1 --given a=2", "twice"),
        ("sample -n 1 --given a=1 --given b=1 --given c=1", "column"),
        ("sample -n 1 --given a=1 --columns a", "'a'"),
        ("sample -n 1 -o draws.npy", "plain text"),
        ("sample -n 1 -o copy.h5", "it is an mpimap model"),
        ("grid --points 1000", "limit is 10,000,000"),
        ("grid --columns a --range b=0:1", "left out"),
        ("grid --columns a --range 100:", "holds none"),
        ("grid --columns a --bands 90", "between 0 and 1"),
        ("grid --columns a --kt 2", "--free-energy"),
        ("grid --columns a --free-energy --kt 0", "positive"),
        ("probability --box a=1:0", "above the upper"),
        ("probability --box a=0:1 --given a=1", "given"),
    ],
)
def test_refusals(cli, normal_fit, command, cause):
    Path("copy.h5").write_bytes(normal_fit.model.read_bytes())
    name, *options = command.split()
    assert cause in cli(name, normal_fit.model, *options).refusal

"""Every front end with labels, whole numbers, point masses and empty cells."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas
import polars
import pytest
from conftest import Fitted
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import GridSearchCV, cross_val_score

import mpimap
from mpimap.frontends.cli.main import main

SHARES = {"=1+2": 0.2, "a, b": 0.3, "z": 0.5}
LABELS = list(SHARES)


def table(count, seed):
    """x is normal about 0, 3 or 6 by label; n is Poisson(1); pay is 0 in 40%, else exponential."""
    rng = np.random.default_rng(seed)
    group = rng.choice(3, count, p=list(SHARES.values()))
    x = np.where(rng.random(count) < 0.05, np.nan, rng.normal(3 * group))
    pay = rng.exponential(size=count) * (rng.random(count) > 0.4)
    labels = np.array(LABELS)[group]
    return pandas.DataFrame({"g": labels, "x": x, "n": rng.poisson(1, count), "pay": pay})


ROWS = table(3000, 0)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    data, model = folder / "data.csv", folder / "model.h5"
    ROWS.to_csv(data, index=False)
    options = ["--kind", "g=category", "--effort", "0.2", "--quiet"]
    assert main(["fit", str(data), "-o", str(model), *options]) == 0
    return Fitted(data, model, ROWS)


def test_kinds_and_empty_cells_are_stated(cli, mixed):
    options = ["--columns", "g,x,n", "--kind", "n=category", "--missing", "drop", "--effort", "0.2"]
    out, empty = cli("fit", mixed.data, "-o", "m.h5", *options).out, ROWS.x.isna().sum()
    assert "category: g (=1+2, a, b, z), n (0, 1, 2," in out
    assert f"empty cells: {empty} in x; {empty} rows dropped" in out
    out = " ".join(cli("info", mixed.model).out.split())
    assert "continuous x, pay (point mass at 0) integer n category g (" in out
    assert f"{empty} in x; {empty} rows used" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--missing error", f"line {ROWS.x.isna().argmax() + 2}, column 'x'"),
        ("--kind g=word", "continuous|integer|category"),
        ("--kind h=category", "no column 'h'"),
        ("--kind g=integer", "line 2, column 'g'"),
        ("--kind n=integer --kind n=category", "two kinds"),
        ("--kind g=category --columns x", "--columns leaves out"),
    ],
)
def test_bad_options_of_a_fit(cli, mixed, options, message):
    assert message in cli("fit", mixed.data, "-o", "m.h5", *options.split()).refusal


def test_scores_match_labels_and_integrate_out_empty_cells(cli, mixed):
    Path("new.csv").write_text("pay,n,x,g\n0,1,6,z\n0,1,,z\n,,NA,z\n0,1,6,other\nNA,NA,NA,NA\n")
    logs = cli("score", mixed.model, "new.csv").table["log_density"]
    without_x = np.log(0.5 * 0.4) + stats.poisson(1).logpmf(1)
    exact = [without_x + stats.norm.logpdf(0), without_x, np.log(0.5), 0]
    assert_allclose(logs[[0, 1, 2, 4]], exact, atol=0.2)
    assert -30 < logs[3] < logs[0] - 5


def test_draws_are_written_as_they_were_read(cli, mixed):
    done = cli("sample", mixed.model, "-n", 4000, "--seed", 0)
    draws = done.table
    assert draws["n"].dtype == int and (draws["pay"] == 0).mean() == pytest.approx(0.4, abs=0.04)
    assert_allclose(draws.groupby("g")["x"].mean()[["'=1+2", "a, b", "z"]], [0, 3, 6], atol=0.2)
    Path("draws.csv").write_text(done.out)
    exact = mpimap.load(mixed.model).logpdf(draws.replace("'=1+2", "=1+2"))
    assert float(cli("score", mixed.model, "draws.csv", "--mean").out) == pytest.approx(
        exact.mean()
    )


@pytest.mark.parametrize(
    ("options", "exact"),
    [
        (["--box", "g=a, b"], 0.3),
        (["--box", "g==1+2,z"], 0.7),
        (["--box", "g=z", "--box", "g=a, b", "--box", "x=4.5:"], 0.487),
        (["--box", "n=2"], stats.poisson(1).pmf(2)),
        (["--box", "n=1:"], stats.poisson(1).sf(0)),
        (["--box", "pay=0"], 0.4),
        (["--box", "x=:6", "--given", "g=z"], 0.5),
    ],
)
def test_boxes(cli, mixed, options, exact):
    found = cli("probability", mixed.model, *options).table["probability"][0]
    assert found == pytest.approx(exact, abs=0.03)


def test_one_label_against_another(cli, mixed):
    row = cli("probability", mixed.model, "--box", "g=z", "--against", "g==1+2").table.iloc[0]
    assert row["free_energy"] == pytest.approx(-np.log(0.5 / 0.2), abs=0.12)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("probability --box g=y", "no label 'y'; it has =1+2, a, b, z"),
        ("probability --box x=1", "write it as"),
        ("probability --box g=z --given g=z", "is given"),
        ("sample -n 1 --given g=0", "no label '0'"),
        ("grid --range g=0:1", "is a category"),
        ("grid --columns n --range n=0.2:0.8", "none of its values"),
        ("grid --columns pay --format plumed", "masses of their own"),
    ],
)
def test_bad_queries(cli, mixed, command, message):
    name, *options = command.split()
    assert message in cli(name, mixed.model, *options).refusal


def test_predictions_and_summaries(cli, mixed):
    Path("new.csv").write_text('g,n,pay\nz,1,0\n"a, b",,\n')
    means = cli("predict", mixed.model, "new.csv", "--column", "x").table["mean"]
    assert_allclose(means, [6, 3], atol=0.2)
    facts = cli("summary", mixed.model, "--format", "csv").table
    assert facts["column"].tolist() == ["g", "g", "g", "x", "n", "pay"]
    assert facts["label"][:3].tolist() == ["'=1+2", "a, b", "z"]
    assert_allclose(facts["share"][:3], list(SHARES.values()), atol=0.03)


def test_grids(cli, mixed):
    grid = cli("grid", mixed.model, "--columns", "g,n", "--range", "n=:2").table
    assert (grid["g"][3], grid["n"].tolist()) == ("a, b", [0, 1, 2] * 3)
    exact = np.outer(list(SHARES.values()), stats.poisson(1).pmf(range(3)))
    assert_allclose(grid["density"], exact.ravel(), atol=0.02)
    grid = cli("grid", mixed.model, "--columns", "pay").table
    (_, rest), (_, atom) = grid.groupby("pay_is_point_mass")
    assert_allclose(atom[["pay", "density"]], [[0, 0.4]], atol=0.03)
    assert np.trapezoid(rest["density"], rest["pay"]) == pytest.approx(0.6, abs=0.03)


def test_a_corner_plot(mixed):
    pytest.importorskip("matplotlib")
    figure = mpimap.corner(mpimap.load(mixed.model).marginal(["g", "x", "pay"]), titles=True)
    bars, violins, _, boxes, _, stems = figure.axes
    assert_allclose(bars.patches[0].get_data().values[::2], list(SHARES.values()), atol=0.03)
    assert [text.get_text() for text in boxes.get_xticklabels()] == LABELS
    assert bars.get_title().endswith("% z")
    cores = [path.get_extents() for path in violins.collections[0].get_paths()[1::2]]
    assert_allclose([core.intervaly for core in cores], [[-1, 1], [2, 4], [5, 7]], atol=0.5)
    assert_allclose(stems.lines[0].get_xydata(), [[0, 0.4]], atol=0.03)


def test_overlays_match_labels_and_show_the_commonest(mixed):
    pytest.importorskip("matplotlib")
    labels = ["z"] * 600 + [f"rare {k}" for k in np.random.default_rng(0).integers(40, size=400)]
    other = mpimap.MAPDensity(effort=0.2).fit(pandas.DataFrame({"g": labels})).density_
    (panel,) = mpimap.corner([mpimap.load(mixed.model).marginal("g"), other]).axes
    ticks = [text.get_text() for text in panel.get_xticklabels()]
    assert (ticks[:3], len(ticks), panel.get_xlabel()) == (LABELS, 30, "g (top 30 of 43)")
    heights, edges, _ = panel.patches[1].get_data()
    assert (heights[0], edges[0]) == pytest.approx((0.6, 2), abs=0.03)


@pytest.mark.parametrize("options", [["--bands", "--titles"], ["--free-energy"]])
def test_a_plot_with_data(cli, mixed, options):
    pytest.importorskip("matplotlib")
    arguments = ["--columns", "g,n,pay", "--data", mixed.data, "-o", "a.svg", *options]
    assert cli("plot", mixed.model, *arguments).status == 0
    assert "<!-- a, b -->" in Path("a.svg").read_text()


def test_a_frame_gives_the_density_of_its_file(mixed):
    frame = polars.read_csv(io.StringIO(mixed.data.read_text()))
    estimator = pickle.loads(pickle.dumps(mpimap.MAPDensity(effort=0.2).fit(frame)))
    rows = ROWS[ROWS.g == "z"][:50].astype({"g": "category"})  # in which z has another code
    assert_allclose(estimator.score_samples(rows), mpimap.load(mixed.model).logpdf(rows), atol=0.02)
    assert set(estimator.sample(200, 0)[:, 0]) == set(LABELS)


def test_model_selection_with_a_label_that_one_fold_lacks():
    rows = ROWS[:400][["g", "n"]].copy()
    rows.loc[0, "g"] = "once"
    estimator = mpimap.MAPDensity(effort=0.2, bounds=(0, None))
    exact = -stats.entropy(list(SHARES.values())) - stats.poisson(1).entropy()
    assert cross_val_score(estimator, rows, cv=2).mean() == pytest.approx(exact, abs=0.15)
    choices = {"kinds": [{"n": "category"}, {"n": "integer"}]}
    search = GridSearchCV(estimator, choices, cv=2, error_score="raise").fit(rows)
    assert search.best_estimator_.density_.kinds["n"] == search.best_params_["kinds"]["n"]


RANKS = """
import numpy as np, pandas, mpimap
from mpi4py import MPI
rng = np.random.default_rng(0)
rows = pandas.DataFrame({"g": [None] * 50 + ["b"] * 150 + ["a"] * 100, "x": rng.normal(size=300)})
own = [rows[:50].assign(g=np.nan), None, rows[50:]][MPI.COMM_WORLD.rank]
shared = mpimap.MAPDensity(effort=0.2, comm=MPI.COMM_WORLD).fit(own)
assert shared.density_.categories == {"g": ("a", "b")}
if MPI.COMM_WORLD.rank == 0:
    alone = mpimap.MAPDensity(effort=0.2).fit(rows)
    np.testing.assert_allclose(shared.score_samples(rows), alone.score_samples(rows), atol=1e-6)
"""


@pytest.mark.slow
def test_ranks_agree_on_levels(python):
    done = python("-m", "mpi4py", "-c", RANKS, ranks=3)
    assert done.status == 0, done.err


@pytest.mark.slow
def test_ranks_that_read_different_labels(python, tmp_path):
    for name, rows in ROWS.groupby(ROWS.g == "z"):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    logs = []
    for ranks in (None, 2):
        options = ["--kind", "g=category", "--effort", "0.2", "-o", "m.h5"]
        done = python("-m", "mpimap", "fit", "True.csv", "False.csv", *options, ranks=ranks)
        assert done.status == 0, done.err
        logs.append(mpimap.load(tmp_path / "m.h5").logpdf(ROWS[:50]))
    assert_allclose(*logs, atol=1e-6)

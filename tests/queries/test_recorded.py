"""Every query of a density with a category, a count and a point mass, against the others."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mpimap
from mpimap.errors import InputError

SHIFTS = {"ant": -2.0, "bee": 2.0, "cat": 0.0}


def table(count, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(list(SHIFTS), count, p=[0.5, 0.3, 0.2])
    x = np.array([SHIFTS[own] for own in kind]) + rng.normal(size=count)
    spent = np.maximum(0.5 * x + rng.normal(size=count), 0)
    return pd.DataFrame({"kind": kind, "x": x, "n": rng.poisson(np.exp(0.25 * x)), "spent": spent})


def true_logpdf(rows):
    logs = np.log(rows.kind.map({"ant": 0.5, "bee": 0.3, "cat": 0.2}).to_numpy(float))
    logs += stats.norm.logpdf(rows.x - rows.kind.map(SHIFTS).to_numpy(float))
    logs += stats.poisson.logpmf(rows.n, np.exp(0.25 * rows.x))
    rest = rows.spent - 0.5 * rows.x
    return logs + np.where(rows.spent == 0, stats.norm.logcdf(rest), stats.norm.logpdf(rest))


@pytest.fixture(scope="module")
def f():
    return mpimap.MAPDensity().fit(table(3000, 0)).density_


@pytest.fixture(scope="module")
def draws(f):
    return pd.DataFrame(f.sample(100_000, 0), columns=f.columns).infer_objects()


def test_kinds_and_the_error_of_the_fit(f):
    assert list(f.kinds.values()) == ["category", "continuous", "integer", "continuous"]
    assert f.categories == {"kind": ("ant", "bee", "cat")} and f.atoms == {"spent": (0.0,)}
    fresh = table(2000, 1)
    assert -0.01 < np.mean(true_logpdf(fresh) - f.logpdf(fresh)) < 0.05


def test_masses_sum_to_the_marginal(f):
    part = f.marginal(["kind", "n", "x"])
    rows = [[kind, n, 0.7] for kind in SHIFTS for n in range(15)]
    assert part.pdf(rows).sum() == pytest.approx(f.marginal("x").pdf(0.7), rel=0.02)
    assert part.logpdf([None, np.nan, 0.7]) == pytest.approx(f.marginal("x").logpdf(0.7))
    assert part.logpdf([None, None, None]) == 0


def test_boxes_hold_their_share_of_the_draws(f, draws):
    for lower, upper, within in [
        ({"kind": "bee"}, None, draws.kind == "bee"),
        ({"kind": ["ant", "bee"], "n": 1}, {"n": 2}, (draws.kind != "cat") & draws.n.between(1, 2)),
        ({"spent": 0}, {"spent": 0, "x": 0}, (draws.spent == 0) & (draws.x < 0)),
        ({"n": 0.5}, {"n": 1.5}, draws.n == 1),
    ]:
        assert f.probability(lower, upper) == pytest.approx(within.mean(), abs=0.006)
        low, high = f.probability_interval(lower, upper)
        assert low < within.mean() < high < low + 0.06
    assert f.probability({"n": 0.2}, {"n": 0.8}) == 0


def test_a_conditional_on_cells(f, draws):
    g = f.conditional({"kind": "bee", "spent": 0})
    own = draws[(draws.kind == "bee") & (draws.spent == 0)][["x", "n"]]
    assert g.given == {"kind": "bee", "spent": 0}
    np.testing.assert_allclose(g.mean(), own.mean(), atol=0.05)
    np.testing.assert_allclose(g.sample(20_000, 0).std(0), own.std(), rtol=0.05)
    np.testing.assert_allclose(g.quantile([0.1, 0.9])[:, 0], own.x.quantile([0.1, 0.9]), atol=0.08)
    assert g.probability({"n": 2}) == pytest.approx((own.n >= 2).mean(), abs=0.025)
    low, high = g.probability_interval({"n": 2})
    assert low < g.probability({"n": 2}) < high and 0.03 < high - low < 0.3
    joint = f.logpdf(["bee", 1.5, 2, 0]) - f.marginal(["kind", "spent"]).logpdf(["bee", 0])
    assert g.logpdf([1.5, 2]) == pytest.approx(joint, abs=0.04)
    cube = np.random.default_rng(0).random((3, 2))
    np.testing.assert_allclose(g.to_cube(g.from_cube(cube))[:, 0], cube[:, 0], atol=1e-6)


def test_summaries(f, draws):
    facts, numbers = f.summary(), draws.iloc[:, 1:]
    assert facts["kind"]["shares"] == pytest.approx(
        draws.kind.value_counts(normalize=True).to_dict(), abs=0.006
    )
    assert "kind = ant" in repr(facts) and "kind = ant" in facts.latex()
    assert (
        np.isnan(f.mean()[0]) and np.isnan(f.quantile(0.5)[0]) and np.isnan(f.interval()[0]).all()
    )
    np.testing.assert_allclose(f.covariance()[1:, 1:], numbers.cov(), atol=0.06)
    np.testing.assert_allclose([facts[name]["mean"] for name in numbers], numbers.mean(), atol=0.02)
    np.testing.assert_allclose(
        f.quantile([0.2, 0.9])[:, 1:], numbers.quantile([0.2, 0.9]), atol=0.03
    )
    assert f.marginal("n").cdf([-1, 0.5, 1]) == pytest.approx(
        [0, (draws.n < 1).mean(), (draws.n <= 1).mean()], abs=0.006
    )
    pair = f.marginal(["x", "n"])
    above = pair.pdf(draws[:2000]) > pair.levels(0.68)
    assert above.mean() == pytest.approx(0.68, abs=0.04)
    assert f.extent()[0] == (0, 2) and f.extent()[2][0] == 0


def test_mode_and_gradient(f):
    top = f.mode()
    assert top[0] == "ant" and top[2:].tolist() == [0, 0] and top[1] == pytest.approx(-2.3, abs=0.4)
    pair, step = f.marginal(["kind", "x"]), 0.1
    slope = np.diff(pair.logpdf([["bee", 3 - step], ["bee", 3 + step]]))[0] / (2 * step)
    np.testing.assert_allclose(pair.gradient(["bee", 3]), [0, slope], atol=0.05)


def test_the_cube(f, draws):
    points = f.from_cube(np.random.default_rng(0).random((3000, 4)))
    assert np.mean(points[:, 0] == "cat") == pytest.approx(0.2, abs=0.03)
    assert np.mean(points[:, 3] == 0) == pytest.approx((draws.spent == 0).mean(), abs=0.03)
    back = f.from_cube(f.to_cube(points[:50]))
    assert (back[:, [0, 2]] == points[:50, [0, 2]]).all()
    np.testing.assert_allclose(
        back[:, 1::2].astype(float), points[:50, 1::2].astype(float), atol=1e-6
    )


def test_predictions(f):
    rows = table(300, 2)
    quantiles, means = f.predict("n", rows, [0.5], return_mean=True)
    assert (quantiles == np.rint(quantiles)).all()
    assert np.mean(np.abs(means - np.exp(0.25 * rows.x))) < 0.1
    alone = f.predict("x", [["bee", None, None]], [0.16, 0.5, 0.84])
    np.testing.assert_allclose(alone, [[1, 2, 3]], atol=0.15)
    share = f.marginal(["x", "spent"]).predict("spent", [[-2.0]], [0.5, 0.99])
    assert share[0, 0] == 0 < share[0, 1]


def test_bands(f):
    for part, rows in [("n", [0, 3]), (["kind", "x"], [["ant", -2], ["bee", 1]])]:
        low, high = f.marginal(part).band(rows)
        logs = f.marginal(part).logpdf(rows)
        assert (low < logs).all() and (logs < high).all() and (high - low < 1).all()
    low, high = f.conditional({"kind": "ant"}).marginal("x").band([-2.0])
    assert low < stats.norm.logpdf(0) + 0.05 and stats.norm.logpdf(0) - 0.05 < high < low + 0.6


def test_an_unseen_label(f):
    known = f.logpdf([None, 0.1, 1, 0.5])
    assert known - 12 < f.logpdf(["dog", 0.1, 1, 0.5]) < known - 7
    for ask in (lambda: f.conditional({"kind": "dog"}), lambda: f.probability({"kind": "dog"})):
        with pytest.raises(InputError, match="no level 'dog'.*'ant', 'bee', 'cat'"):
            ask()
    with pytest.raises(InputError, match="no order"):
        f.probability({"kind": "ant"}, {"kind": "cat"})
    with pytest.raises(InputError, match="not a value"):
        f.conditional({"n": 0.5})


def test_files_and_pickles(f, tmp_path):
    g, rows = f.conditional({"kind": "cat", "n": 1}), table(20, 3)
    g.save(tmp_path / "g.h5")
    f.save(tmp_path / "f.h5")
    for copy in (mpimap.load(tmp_path / "g.h5"), pickle.loads(pickle.dumps(g))):
        assert copy.given == g.given
        np.testing.assert_allclose(copy.logpdf(rows), g.logpdf(rows))
    np.testing.assert_allclose(mpimap.load(tmp_path / "f.h5").logpdf(rows), f.logpdf(rows))


def test_splines_alone_with_a_count():
    rng = np.random.default_rng(4)
    x = rng.normal(size=70_000)
    rows = np.c_[x, rng.poisson(3 + 2 * np.sin(2 * x)), x**2 + rng.normal(size=len(x))]
    f = mpimap.MAPDensity().fit(rows).density_
    assert f.report["base"] == "box"
    counts = np.arange(8.0)
    masses = f.conditional({0: 0.8}).marginal(0).pdf(counts)
    np.testing.assert_allclose(masses, stats.poisson.pmf(counts, 3 + 2 * np.sin(1.6)), atol=0.015)
    pairs = f.marginal([0, 1]).pdf(np.c_[np.full(20, 0.8), np.arange(20)])
    assert pairs.sum() == pytest.approx(f.marginal(0).pdf(0.8), rel=0.01)
    own, g = rows[rows[:, 1] == 7], f.conditional({1: 7})
    np.testing.assert_allclose(g.mean(), own[:, ::2].mean(0), atol=0.08)
    assert g.quantile(0.3)[0] == pytest.approx(np.quantile(own[:, 0], 0.3), abs=0.1)
    assert f.predict(2, [[1.0, 4]], [0.5])[0, 0] == pytest.approx(1, abs=0.1)

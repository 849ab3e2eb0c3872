"""Counts, categories, point masses and empty cells, against closed forms and the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mpimap
from mpimap.errors import InputError
from mpimap.fit import plan


def fitted(table, **options):
    return mpimap.MAPDensity(**options).fit(table).density_


def assert_share(found, flags):
    share = np.mean(flags)
    assert abs(found - share) <= 2 * np.sqrt(share * (1 - share) / len(flags))


@pytest.mark.parametrize("zeros", [0.4, 0.7])
def test_zeros_beside_an_exponential(zeros):
    rng = np.random.default_rng(1)
    x = np.where(rng.random(20_000) < zeros, 0, rng.exponential(size=20_000))
    f = fitted(x[:, None])
    assert f.atoms == {"x0": (0.0,)} and f.kinds == {"x0": "continuous"}
    assert_share(f.probability(-0.01, 0.01), np.abs(x) < 0.01)
    assert_share(f.pdf(0), x == 0)
    assert f.probability(None, -1e-9) == 0 and f.logpdf(-1e-9) == -np.inf
    np.testing.assert_allclose(f.pdf([0.3, 1, 2]), (1 - zeros) * np.exp([-0.3, -1, -2]), rtol=0.07)


@pytest.mark.parametrize(
    "rest", [stats.gamma(2, scale=3), stats.norm(40, 5), stats.norm(1, 2), stats.expon(3)]
)
def test_an_atom_has_its_own_dependence(rest):
    rng = np.random.default_rng(2)
    x = np.where(rng.random(3000) < 0.6, 0, rest.rvs(3000, rng))
    y = rng.normal(size=3000) + (x == 0)
    f = fitted(np.c_[x, y])
    assert f.mean()[0] == pytest.approx(x.mean(), abs=0.02 * x.std())
    assert f.covariance()[0, 0] ** 0.5 == pytest.approx(x.std(), rel=0.03)
    assert f.conditional({0: 0}).mean()[0] == pytest.approx(y[x == 0].mean(), abs=0.06)
    assert_share(np.mean(f.sample(50_000, 0)[:, 0] == 0), x == 0)


def test_nothing_lies_past_a_detectors_limits():
    x = np.random.default_rng(3).normal(size=4000).clip(-1, 1)
    f = fitted(x[:, None])
    assert f.bounds == ((-1, 1),) and np.abs(f.sample(5000, 0)).max() == 1
    assert_share(f.pdf(1), x == 1)
    assert_share(f.cdf(-1), x == -1)
    np.testing.assert_allclose(f.pdf([-0.9, 0, 0.9]), stats.norm.pdf([-0.9, 0, 0.9]), rtol=0.1)


@pytest.mark.parametrize(
    "law", [stats.poisson(0.3), stats.binom(20, 0.5), stats.nbinom(1, 0.15), stats.randint(-3, 4)]
)
def test_counts(law):
    x = law.rvs(3000, random_state=4)
    f = fitted(x[:, None])
    values = np.arange(-50.0, 500)
    masses = f.pdf(values)
    assert f.kinds == {"x0": "integer"} and masses.sum() == pytest.approx(1, abs=1e-5)
    for value in np.unique(x):
        assert_share(masses[values == value][0], x == value)
    assert f.summary()["x0"]["mean"] == pytest.approx(x.mean(), abs=0.02 * x.std())
    assert f.probability(1, 2) == pytest.approx(f.pdf([1, 2]).sum(), rel=3e-3)
    assert f.logpdf(0.5) == -np.inf < f.logpdf(x.max() + 1000)
    draws = f.sample(5000, 0)
    assert (draws == np.rint(draws)).all() and draws.min() >= min(x.min(), 0)


def test_neighbouring_counts_share_strength():
    law, values, errors = stats.poisson(40), np.arange(120.0), []
    for seed in range(4):
        x = law.rvs(150, random_state=seed)
        shares = fitted(x[:, None]).pdf(values), np.bincount(x, minlength=120) / 150
        errors.append([np.abs(own - law.pmf(values)).sum() for own in shares])
    assert np.divide(*np.mean(errors, 0)) < 0.8


def test_finely_rounded_values_stay_continuous():
    rng = np.random.default_rng(5)
    table = np.c_[rng.normal(170, 14, 500).round(), rng.normal(0, 1, 500).round(1)]
    f = fitted(table)
    assert set(f.kinds.values()) == {"continuous"} and not f.atoms
    assert fitted(table, kinds={0: "integer"}).kinds["x0"] == "integer"
    with pytest.raises(InputError, match="'x1' cannot be integer"):
        fitted(table, kinds={1: "integer"})


def test_joint_shares_of_binary_columns():
    rng = np.random.default_rng(6)
    table = 1.0 * (rng.normal(size=(5000, 4)) + rng.normal(size=(5000, 1)) > 1.8)
    f = fitted(table)
    assert f.pdf(np.array(list(np.ndindex(2, 2, 2, 2)))).sum() == pytest.approx(1, abs=3e-3)
    assert_share(f.probability({0: 1, 1: 1}), table[:, :2].all(1))
    assert_share(f.pdf([1, 1, 1, 1]), table.all(1))
    assert set(f.sample(20_000, 0).ravel()) == {0, 1}


def test_values_outside_the_sample_are_counted(monkeypatch):
    monkeypatch.setattr(plan, "SAMPLE_ROWS", 2000)
    rng = np.random.default_rng(7)
    table = np.c_[
        rng.binomial(20, 0.5, 40_000), rng.integers(3, size=40_000), rng.normal(size=40_000)
    ]
    table[-1, 1], table[-2, 2] = 7, np.nan
    f = fitted(table, kinds={1: "category"})
    assert f.categories == {"x1": (0, 1, 2, 7)} and f.report["empty_cells"] == {"x2": 1}
    for value in (4, 10, 13):
        assert_share(f.marginal(0).pdf(value), table[:, 0] == value)


def test_a_table_of_frequencies():
    values = np.arange(11.0)
    f = mpimap.MAPDensity().fit(
        values[:, None], sample_weight=stats.binom(10, 0.5).pmf(values) * 1024
    )
    np.testing.assert_allclose(
        f.density_.pdf(values[2:9]), stats.binom(10, 0.5).pmf(values[2:9]), rtol=0.1
    )


def test_rare_levels_show_no_dependence_that_is_not_there():
    rng = np.random.default_rng(8)
    table = np.c_[rng.integers(500, size=4000), rng.normal(size=4000)]
    f = fitted(table[:3000], kinds={0: "category"})
    assert (
        f.logpdf(table[3000:]).mean()
        > stats.norm.logpdf(table[3000:, 1]).mean() - np.log(500) - 0.06
    )


def test_too_many_levels_are_refused():
    with pytest.raises(InputError, match="1,000"):
        fitted(np.c_[np.arange(1001.0), np.arange(1001.0) ** 2], kinds={0: "category"})


@pytest.mark.parametrize("shape", ["line", "bend", "angle", "binary"])
def test_a_column_that_is_missing_at_random(shape):
    rng = np.random.default_rng(9)
    x, noise = rng.normal(size=(2, 4000))
    y = {
        "line": x + 0.7 * noise,
        "bend": np.exp(0.5 * x + 0.3 * noise),
        "angle": (0.6 * x + 0.4 * noise + np.pi) % (2 * np.pi) - np.pi,
        "binary": 1.0 * (x + 0.7 * noise > 0),
    }[shape]
    table = np.c_[x, np.where(rng.random(4000) < stats.norm.cdf(x - 0.75), np.nan, y)]
    options = {"periodic": [1], "bounds": {1: (-np.pi, np.pi)}} if shape == "angle" else {}
    used, dropped = (fitted(table, missing=way, **options) for way in ("use", "drop"))
    assert used.mean()[1] == pytest.approx(y.mean(), abs=0.05 * y.std())
    assert y.mean() - dropped.mean()[1] > 0.2 * y.std()
    empty = int(np.isnan(table).sum())
    assert used.report["incomplete_rows"] == dropped.report["incomplete_rows"] == empty
    assert (used.report["rows"], dropped.report["rows"]) == (4000, 4000 - empty)
    np.testing.assert_allclose(used.logpdf([[0.3, np.nan]]), used.marginal(0).logpdf([0.3]))


def test_cells_that_cannot_be_used():
    table = np.random.default_rng(10).normal(size=(100, 2))
    table[3, 0] = np.nan
    with pytest.raises(InputError, match="row 3.*missing"):
        fitted(table, missing="error")
    table[5, 1] = np.inf
    with pytest.raises(InputError, match="row 5.*inf"):
        fitted(table)
    table[:, 1] = np.nan
    with pytest.raises(InputError, match="'x1' is empty"):
        fitted(table)


def test_a_given_prior_keeps_whole_numbers_continuous_but_not_labels():
    rng = np.random.default_rng(11)
    frame = pd.DataFrame({"n": rng.poisson(3, 400), "k": rng.choice(["a", "b"], 400, p=[0.8, 0.2])})
    frame["x"] = np.where(
        rng.random(400) < 0.1, np.nan, rng.normal(size=400) + 2 * (frame.k == "b")
    )
    f = fitted(frame, alpha=1e-3, beta=5, level=2)
    assert f.kinds == {"n": "continuous", "k": "category", "x": "continuous"}
    assert f.conditional({"k": "b"}).mean()[1] == pytest.approx(
        frame.x[frame.k == "b"].mean(), abs=0.25
    )


def test_limits_allow_for_empty_cells():
    rng = np.random.default_rng(12)
    table = rng.normal(size=(2000, 2))
    table[rng.random(2000) < 0.6, 1] = np.nan
    low, high = fitted(table).probability_interval({1: 0})
    assert 1 < (high - low) / (2 * 1.645 * 0.5 / np.sqrt(np.isfinite(table[:, 1]).sum())) < 1.4


@pytest.mark.parametrize("regions", [["N", "S", "E"], [1, 2, 3]])
def test_rows_grouped_by_a_column_keep_their_rare_counts_rare(regions):
    rng = np.random.default_rng(13)
    visits = rng.geometric(0.2, 3000) - 1
    region = np.repeat(rng.choice(regions, 60), 50)
    f = fitted(pd.DataFrame({"region": region, "visits": visits, "ill": rng.poisson(0.3, 3000)}))
    assert_share(f.probability({"visits": 25}), visits >= 25)
    assert f.summary()["visits"]["sd"] == pytest.approx(visits.std(), rel=0.03)
    assert f.report["order"] == "independent" or regions[0] == 1

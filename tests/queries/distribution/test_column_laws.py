"""Quantiles, intervals and summaries, against closed forms and plain sums."""

from dataclasses import replace
from pathlib import Path

import models
import numpy as np
import pytest
from normal_chain import COVARIANCE, chain
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mpimap
from mpimap.measures.product import Product
from mpimap.queries.summary import Summary

SHARES = np.array([1e-4, 0.025, 0.3, 0.5, 0.84, 0.999])
RELEASED = sorted((Path(__file__).parents[2] / "data/version_1").glob("*.h5"))


def on_a_line(column, exponent):
    model = models.model_of(Product((column,)), {(10,): exponent})
    return models.by_quadrature(model, 20_000)


def test_a_student_distribution():
    f, widths = models.student(), np.sqrt(np.diag(models.SCALE))
    law = stats.t(models.DOF, models.MEAN, widths)
    assert_allclose(f.quantile(SHARES), law.ppf(SHARES[:, None]), atol=1e-3)
    assert_allclose(f.interval(0.9), np.transpose(law.interval(0.9)), atol=3e-3)
    assert f.quantile([0, 1]).tolist() == [[-np.inf] * 3, [np.inf] * 3]
    assert f.quantile(0.5).shape == (3,)
    x = np.array([-np.inf, -9, -2.5, 0, 7, np.inf])
    assert_allclose(f.marginal("b").cdf(x), law.cdf(x[:, None])[:, 1], atol=2e-6)
    facts = f.summary()["b"]
    truth = [-2, law.std()[1], -2, *(side[1] for m in (0.68, 0.95) for side in law.interval(m))]
    assert_allclose(list(facts.values()), truth, atol=3e-3)


def test_a_conditional_of_splines():
    slopes = COVARIANCE[:5, 5] / COVARIANCE[5, 5]
    law = stats.norm(1.7 * slopes, np.sqrt(np.diag(COVARIANCE)[:5] - slopes * COVARIANCE[:5, 5]))
    f = chain().conditional({5: 1.7})
    assert_allclose(f.quantile(SHARES), law.ppf(SHARES[:, None]), atol=2e-4)
    assert_allclose([facts["sd"] for facts in f.summary().values()], law.std(), rtol=1e-4)
    assert f.marginal(2).cdf(-4.0) == pytest.approx(law.cdf(-4.0)[2], rel=0.01)


def test_mass_lost_past_bounds_and_a_seam():
    f = models.awkward()
    rows, volume = models.midpoints(f.bounds, 60)
    masses = f.pdf(rows).reshape(60, 60, 60) * volume
    for axis, bounds in enumerate(f.bounds):
        sums = np.r_[0, np.cumsum(np.moveaxis(masses, axis, 0).sum((1, 2)))]
        assert_allclose(f.marginal(axis).cdf(np.linspace(*bounds, 61)), sums, atol=1e-3)
    assert f.marginal("share").cdf([-1, 2]).tolist() == [0, 1]


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_released_models(path):
    f = mpimap.load(path)
    for k, quantile in enumerate(f.quantile(0.3)):
        assert f.probability(None, {k: quantile}) == pytest.approx(0.3, abs=2e-3)
        assert f.marginal(k).cdf(quantile) == pytest.approx(0.3, abs=1e-9)


def test_a_skewed_column_has_its_shortest_interval():
    law = stats.beta(3, 9)
    f = on_a_line(models.closed_column("p"), lambda t: law.logpdf(t.clip(1e-4, 1 - 1e-4)))
    start = optimize.brentq(lambda p: np.subtract(*law.pdf(law.ppf([p, p + 0.9]))), 1e-9, 0.099)
    assert_allclose(f.interval(0.9), [law.ppf([start, start + 0.9])], atol=1e-3)


def test_an_arc_crosses_the_seam():
    column = models.closed_column("phi", 0.0, 360.0, True)
    f = on_a_line(column, lambda t: 4 * np.cos(2 * np.pi * t - np.radians(10)))
    half = np.degrees(stats.vonmises(4).ppf(0.84))
    assert_allclose(f.interval(0.68), [[370 - half, 10 + half]], atol=0.2)
    assert f.probability(*f.interval(0.68).T) == pytest.approx(0.68, abs=1e-5)
    facts = f.summary()["phi"]
    assert (facts["mean"], facts["median"]) == pytest.approx((10, 10), abs=0.01)


def test_limits_at_bounds():
    f, law = models.exponentials([8, -8, 0.01]), models.exponential(8)
    falling, rising, level = f.summary().values()
    assert (falling["lower_95"], rising["upper_68"]) == (None, None)
    assert falling["upper_95"] == pytest.approx(law.ppf(0.95), abs=1e-6)
    assert rising["lower_68"] == pytest.approx(1 - law.ppf(0.68), abs=1e-6)
    assert [level[f"{side}_{m}"] for side in ("lower", "upper") for m in (68, 95)] == [None] * 4
    assert_allclose(f.interval(0.95)[0], [0, law.ppf(0.95)], atol=1e-6)
    assert str(f.summary()).splitlines() == [
        "column   mean     sd  median       68%       95%",
        "x0      0.125  0.124   0.087   < 0.142   < 0.374",
        "x1      0.875  0.124   0.913   > 0.858   > 0.626",
        "x2       0.50   0.29    0.50  no limit  no limit",
    ]


def test_a_peak_near_a_bound_is_two_sided_only_at_the_lower_mass():
    f = on_a_line(models.closed_column("m", 0.0, 10.0), lambda t: -((10 * t - 1.5) ** 2) / 2)
    facts = f.summary()["m"]
    assert facts["lower_68"] + facts["upper_68"] == pytest.approx(3, abs=0.01)
    assert facts["lower_95"] is None
    assert facts["upper_95"] == pytest.approx(stats.truncnorm(-1.5, 8.5, 1.5).ppf(0.95), abs=1e-3)


def test_latex_sets_labels_as_mathematics_and_names_as_text():
    facts = {"mean": 2.1e-9, "sd": 3.4e-11, "median": 2.1e-9, "lower_68": 2.066e-9}
    facts |= {"upper_68": 2.134e-9, "lower_95": None, "upper_95": 2.16e-9}
    lines = (
        Summary(["As", r"\input{a_b}&"], [facts] * 2, [r"A_\mathrm{s}", None]).latex().split("\n")
    )
    assert lines[4].startswith(r"$A_\mathrm{s}$ & $2.100 \times 10^{-9}$ & $3.4 \times 10^{-11}$")
    assert lines[4].endswith(r"& $< 2.160 \times 10^{-9}$ \\")
    assert lines[5].startswith(r"\textbackslash{}input\{a\_b\}\& & ")
    column = replace(models.closed_column("a"), label=r"\alpha")
    assert "\n$\\alpha$ & $0.50$ & $0.29$" in on_a_line(column, np.zeros_like).summary().latex()


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda f: f.quantile([5, 95]), "from 0 to 1"),
        (lambda f: f.quantile(np.nan), "from 0 to 1"),
        (lambda f: f.interval(68), "between 0 and 1"),
        (lambda f: f.cdf([0, 0, 0]), "take a marginal"),
        (lambda f: f.marginal(0).cdf([0, np.nan]), "row 1"),
    ],
)
def test_bad_arguments(ask, cause):
    with pytest.raises(mpimap.InputError, match=cause):
        ask(models.student())

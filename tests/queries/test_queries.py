"""Queries against closed forms, and against naive twins by dense quadrature."""

from dataclasses import replace
from functools import cache

import models
import numpy as np
import pytest
from models import DOF, MEAN, SCALE, exponential, exponentials, midpoints
from scipy import integrate, stats

import mpimap

SEAM = np.array([[300, 0.1, -1], [410, 0.8, 2]])  # a box for `awkward`


@cache
def built(name):
    return getattr(models, name)()


@cache
def fitted_normal(base):
    rows = np.random.default_rng(1).normal(size=(40_000, 2))
    return mpimap.MAPDensity(base=base).fit(rows).density_


def assert_within_error(estimate, truth, largest_error, slack=0.0):
    value, error = estimate
    assert np.all(np.abs(value - truth) <= 5 * error + slack)
    assert np.max(error) < largest_error


def student_margin(axis):
    return stats.t(DOF, MEAN[axis], np.sqrt(SCALE[axis, axis]))


def student_given_b(value):
    gap, rest = value - MEAN[1], [0, 2]
    slope = SCALE[rest, 1] / SCALE[1, 1]
    scale = SCALE[np.ix_(rest, rest)] - np.outer(slope, SCALE[1, rest])
    stretch = (DOF + gap**2 / SCALE[1, 1]) / (DOF + 1)
    return stats.multivariate_t(MEAN[rest] + slope * gap, scale * stretch, DOF + 1)


def test_student_marginals():
    points = np.random.default_rng(0).normal(size=(40, 2)) * 4
    pair = stats.multivariate_t(MEAN[[2, 0]], SCALE[np.ix_([2, 0], [2, 0])], DOF)
    marginal = built("student").marginal(["c", 0])
    assert marginal.columns == ("c", "a")
    assert marginal.logpdf(points) == pytest.approx(pair.logpdf(points), abs=1e-6)
    single = marginal.marginal("a").logpdf(points[:, 0])
    assert single == pytest.approx(student_margin(0).logpdf(points[:, 0]), abs=1e-6)


@pytest.mark.parametrize("value", [-1.0, 25.0])
def test_student_conditionals(value):
    conditional, law = built("student").conditional({"b": value}), student_given_b(value)
    assert (conditional.columns, conditional.given) == (("a", "c"), {"b": value})
    points = law.rvs(30, random_state=0)
    assert conditional.logpdf(points) == pytest.approx(law.logpdf(points), abs=1e-6)
    first = stats.t(law.df, law.loc[0], np.sqrt(law.shape[0, 0]))
    assert stats.kstest(conditional.sample(20_000, 0)[:, 0], first.cdf).pvalue > 1e-3
    assert conditional.probability({"a": 2}) == pytest.approx(first.sf(2), rel=1e-5)


def test_marginals_and_conditionals_commute():
    f, x = built("awkward"), np.linspace(-3, 3, 30)
    one = f.conditional({0: 10}).conditional({"share": 0.2})
    other = f.marginal([2, 1, 0]).conditional({"share": 0.2, "angle": 370})
    assert one.logpdf(x) == pytest.approx(other.logpdf(x), abs=1e-3)
    assert other.given == {"share": 0.2, "angle": 10}


def test_student_moments_levels_and_extent():
    f = built("student")
    assert_within_error(f.mean(return_error=True), MEAN, 1e-3)
    assert_within_error(f.covariance(return_error=True), SCALE * DOF / (DOF - 2), 1e-2)
    masses = np.array([0.68, 0.95])
    squares = 3 * stats.f(3, DOF).ppf(masses)
    heights = f.pdf(MEAN) * (1 + squares / DOF) ** (-(DOF + 3) / 2)
    assert_within_error(f.levels(masses, return_error=True), heights, 1e-4)
    law = student_margin(1)
    assert f.marginal(1).levels(masses) == pytest.approx(law.pdf(law.ppf(0.5 + masses / 2)), 0.03)
    assert f.extent(0.99)[1] == pytest.approx(law.interval(0.99), abs=0.1)


@pytest.mark.parametrize("limits", [(0, 2), (40, 41), (300, None), (None, -300)])
def test_a_tail_of_one_column_keeps_relative_accuracy(limits):
    law, (low, high) = student_margin(0), limits
    expected = law.cdf(high) if low is None else law.sf(low) - (law.sf(high) if high else 0)
    found = built("student").probability({"a": low}, {"a": high})
    assert found == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_far_box_keeps_relative_accuracy():
    ranges = [(10, 12), (-20, -17), (4, 5)]
    rows, volume = midpoints(ranges, 60)
    expected = stats.multivariate_t(MEAN, SCALE, DOF).pdf(rows).sum() * volume
    estimate = built("student").probability(*np.transpose(ranges), return_error=True)
    assert expected < 1e-10
    assert_within_error(estimate, expected, 1e-3 * expected, slack=1e-3 * expected)


def test_a_far_orthant_of_six_columns():
    d, rho, limit, dof = 6, 0.5, 7.0, 1000
    scale = (1 - rho) * np.eye(d) + rho
    chart = models.Chart((models.PLAIN,) * d, models.students([1], [np.zeros(d)], [scale], dof))
    base = models.Blend(tuple(map(models.open_column, "abcdef")), 1e-30, (chart,))
    f = mpimap.Density(models.model_of(base, {(1, 0, 0, 0, 0, 0): np.zeros_like}), {})
    # Given one common normal factor and the radius, the columns are independent.
    rows, volume = midpoints([(0, 16), (0.7, 1.2)], 300)
    factor, radius = rows.T
    tails = stats.norm.sf((limit * radius - np.sqrt(rho) * factor) / np.sqrt(1 - rho))
    weights = stats.norm.pdf(factor) * stats.chi(dof, scale=dof**-0.5).pdf(radius)
    expected = tails**d @ weights * volume
    assert_within_error(f.probability([limit] * d, return_error=True), expected, 0.01 * expected)


@pytest.mark.parametrize(
    ("rates", "guided", "level", "tolerance"),
    [([30], False, 2, 1e-9), ([3, 200, 8, 1], False, 2, 1e-4), ([3, 4, 2, 3, 2], True, 4, 0.05)],
)
def test_independent_exponentials(rates, guided, level, tolerance):
    f, laws = exponentials(rates, guided, level), [exponential(rate) for rate in rates]
    x = np.linspace(0, 1, 9)
    assert f.marginal(0).logpdf(x) == pytest.approx(laws[0].logpdf(x), abs=3 * tolerance)
    assert f.marginal(0).error < tolerance
    expected = np.prod([law.sf(0.61) - law.sf(0.9) for law in laws[:1] + laws[2:]])
    lower, upper = ({k: limit for k in range(len(rates)) if k != 1} for limit in (0.61, 0.9))
    assert f.probability(lower, upper) == pytest.approx(expected, rel=tolerance / 5, abs=0)
    assert_within_error(f.mean(return_error=True), [law.mean() for law in laws], 2e-3, 1e-6)
    draws = f.sample(20_000, 0)
    for values, law in zip(draws.T, laws, strict=True):
        assert stats.kstest(values, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("name", ["awkward", "peaked"])
@pytest.mark.parametrize("kept", [[0], [2], [2, 0], [1, 2]])
def test_marginals_match_dense_quadrature(name, kept):
    f = built(name)
    hidden = [axis for axis in range(3) if axis not in kept]
    points, marginal = f.sample(30, 0)[:, kept], f.marginal(kept)
    inner, volume = midpoints([f.bounds[axis] for axis in hidden], 96 if len(kept) == 1 else 960)
    order = np.argsort(kept + hidden)
    expected = [f.pdf(np.c_[np.tile(y, (len(inner), 1)), inner][:, order]).sum() for y in points]
    errors = marginal.logpdf(points) - np.log(np.array(expected) * volume)
    assert np.sqrt(np.mean(errors**2)) < 2 * marginal.error + 1e-3
    assert marginal.error < (1e-4 if name == "peaked" else 0.02)
    assert marginal.logpdf(points[3:5]) == pytest.approx(marginal.logpdf(points)[3:5], abs=1e-12)


def test_a_marginal_of_three_columns_is_integrated_point_by_point():
    rates = [3, 2, 4, 2, 3, 2]
    marginal = exponentials(rates, True, 4).marginal([4, 0, 2])
    points = np.random.default_rng(0).random((40, 3))
    expected = sum(
        exponential(rates[k]).logpdf(x) for k, x in zip([4, 0, 2], points.T, strict=True)
    )
    assert np.sqrt(np.mean((marginal.logpdf(points) - expected) ** 2)) < 3 * marginal.error < 0.1


@pytest.mark.parametrize("name", ["awkward", "peaked"])
def test_conditionals_match_dense_quadrature(name):
    f = built(name)
    conditional = f.conditional({1: 0.05})
    rows, volume = midpoints(conditional.bounds, 320)
    joint = f.pdf(np.insert(rows, 1, 0.05, axis=1))
    expected = joint / (joint.sum() * volume)
    assert conditional.pdf(rows) == pytest.approx(expected, rel=5 * conditional.error + 2e-4)
    last = conditional.marginal(1)
    along = expected.reshape(320, 320).mean(0) * np.diff(f.bounds[0])
    assert last.pdf(rows[:320, 1]) == pytest.approx(along, rel=5 * last.error + 1e-3)


def test_a_box_across_the_seam():
    f = built("awkward")
    rows, volume = midpoints(SEAM.T, 64)
    expected = f.pdf(rows).sum() * volume
    estimate = f.probability(*SEAM, return_error=True)
    assert_within_error(estimate, expected, 2e-4, slack=3e-5)
    assert f.probability(SEAM[0], [50, 0.8, 2]) == pytest.approx(estimate[0])
    assert f.probability([-60, 0.1, -1], [50, 0.8, 2]) == pytest.approx(estimate[0])
    halves = f.probability({0: 300}, {0: 50}) + f.probability({0: 50}, {0: 300})
    assert halves == pytest.approx(1, abs=2e-3)
    assert (f.probability(), f.probability({0: -10}, {0: 350})) == (1, 1)
    assert (f.probability({1: 2}), f.probability({0: 5}, {0: 5})) == (0, 0)


@pytest.mark.parametrize("name", ["awkward", "peaked"])
def test_samples_fill_cells_as_the_density_does(name):
    f = built(name)
    rows, volume = midpoints(f.bounds, 96)
    masses = (f.pdf(rows) * volume).reshape(6, 16, 6, 16, 6, 16).sum((1, 3, 5)).ravel()
    draws = f.sample(100_000, seed=3)
    counts = np.histogramdd(draws, 6, f.bounds)[0].ravel()
    assert counts.sum() == len(draws)
    common = masses * len(draws) > 20
    observed, expected = (np.r_[v[common], v[~common].sum()] for v in (counts, masses * len(draws)))
    assert (
        stats.chi2.sf(((observed - expected) ** 2 / (expected + 1e-9)).sum(), common.sum()) > 1e-3
    )
    assert np.array_equal(draws, f.sample(100_000, seed=3))
    assert not np.array_equal(f.sample(5, seed=3), f.sample(5, seed=4))


def test_a_rare_high_peak_is_sampled_in_full_and_without_copies():
    def spike(t):
        return 4.0 * (np.abs(t - 0.5) < 1e-9)

    chart = models.Chart((models.PLAIN,), models.students([0.5], [[0.5]], [[[0.1]]], 5))
    base = models.Blend((models.closed_column("x"),), 0.5, (chart,))
    f = models.by_quadrature(models.model_of(base, {(12,): spike}), 2**18)
    draws = f.sample(1_000_000, 0)[:, 0]
    for reach in (2.0**-12, 2.0**-15):
        expected = 2 * integrate.quad(f.pdf, 0.5, 0.5 + reach)[0] * len(draws)
        assert np.sum(np.abs(draws - 0.5) < reach) == pytest.approx(expected, rel=0.15)
    assert len(np.unique(draws)) > len(draws) - 100


def test_the_mean_of_an_angle_is_circular():
    f = built("awkward").marginal("angle")
    angles, width = midpoints(f.bounds, 2000)
    masses = f.pdf(angles) * width
    mean = np.angle(np.exp(1j * np.radians(angles[:, 0])) @ masses, deg=True) % 360
    assert_within_error(f.mean(return_error=True), mean, 0.5, slack=0.2)
    assert f.covariance()[0, 0] == pytest.approx(
        ((angles.T - mean + 180) % 360 - 180) ** 2 @ masses, 0.01
    )
    assert f.logpdf(0) == pytest.approx(f.logpdf(360), abs=1e-9)
    assert f.extent() == [(0, 360)]


def test_a_marginal_is_finite_where_hidden_bounds_cut_off_nearly_everything():
    mixture = models.students([1], [[0, 0.5]], [[[1, 0.099], [0.099, 0.01]]], 4)
    columns = models.open_column("x"), models.closed_column("y")
    base = models.Blend(columns, 1e-6, (models.Chart((models.PLAIN,) * 2, mixture),))
    model = models.model_of(base, {(1, 0): np.zeros_like})
    logs = mpimap.Density(model, {}).marginal("x").logpdf([0, 10, -50, 1e6, 1e300])
    assert np.isfinite(logs).all() and (np.diff(logs) < 0).all()


def test_errors_include_the_normalisers():
    f = mpimap.Density(replace(exponentials([2, 3]).model, normaliser_error=0.01), {})
    value, error = f.probability({0: 0.5}, return_error=True)
    assert (f.error, error) == pytest.approx((0.01, 0.01 * value), rel=1e-3)


@pytest.mark.parametrize("base", ["auto", "marginals", "uniform"])
def test_queries_of_a_fit_agree_with_its_draws(base):
    f = fitted_normal(base)
    draws = f.sample(200_000, 0)
    assert f.levels([0.68, 0.95]) == pytest.approx(np.quantile(f.pdf(draws), [0.32, 0.05]), 0.04)
    assert f.probability([-1, -1], [1, 1]) == pytest.approx(0.6827**2, abs=0.01)
    assert f.covariance() == pytest.approx(np.cov(draws.T), abs=0.02)


def test_levels_of_a_fitted_standard_normal():
    assert fitted_normal("auto").levels([0.68, 0.95]) == pytest.approx([0.0509, 0.00796], rel=0.05)

"""Bands and intervals against sampling theory. scripts/bench/coverage.py measures more widely."""

from functools import cache

import numpy as np
import pytest
from scipy import signal, stats

import mpimap

X = stats.norm.ppf(np.linspace(0.02, 0.98, 25))


def fit(rows, weights=None, **options):
    return mpimap.MAPDensity(**options).fit(rows, sample_weight=weights).density_


@cache
def normal(count):
    return fit(np.random.default_rng(count).normal(size=(count, 2)))


def width(limits):
    return limits[1] - limits[0]


@pytest.mark.parametrize("weighted", [False, True])
def test_coverage_over_repeated_draws(weighted):
    points, boxes = [], []
    for seed in range(16):
        rows = np.random.default_rng(seed).normal(size=(1000, 1)) * (1.8 if weighted else 1)
        weights = stats.norm.pdf(rows[:, 0]) / stats.norm(0, 1.8).pdf(rows[:, 0])
        f = fit(rows, weights if weighted else None)
        lower, upper = f.band(X)
        points.append((lower < stats.norm.logpdf(X)) & (stats.norm.logpdf(X) < upper))
        for low, high in [(-3, -1), (-0.5, 0), (0.3, 1), (2, np.inf)]:
            least, most = f.probability_interval(low, high)
            boxes.append(least < stats.norm.sf(low) - stats.norm.sf(high) < most)
    assert 0.82 < np.mean(points) < 0.98
    assert 0.8 < np.mean(boxes) < 1


def test_bands_hold_the_estimate_and_shrink_with_rows_and_confidence():
    points = np.c_[X, X[::-1] / 2]
    few, many = normal(300), normal(10_000)
    lower, upper = many.band(points)
    assert (lower < many.logpdf(points)).all() and (many.logpdf(points) < upper).all()
    assert 2 < np.median(width(few.band(points)) / (upper - lower)) < 12
    ratio = stats.norm.ppf(0.995) / stats.norm.ppf(0.95)
    assert np.median(width(many.band(points, 0.99)) / (upper - lower)) == pytest.approx(ratio, 0.02)
    # One column's marginal is known better than its slice at a rare value of the other.
    sliced = width(many.conditional({1: 2.5}).band(X))
    assert np.median(sliced / width(many.marginal(0).band(X))) > 1.5


def test_beyond_the_rows_a_band_owns_up_to_the_guess():
    f = normal(300).marginal(0)
    lower, upper = f.band([6, 1e9, np.inf])
    assert lower[0] < stats.norm.logpdf(6) < upper[0] < np.log(0.05)
    assert np.isfinite([lower[1], upper[1]]).all() and lower[2] == upper[2] == -np.inf
    least, most = f.probability_interval(6, None)
    assert least < stats.norm.sf(6) < most < 0.02


def test_so_does_a_slice_beyond_the_rows():
    assert width(normal(300).conditional({1: 30}).band(0)) > 10


def test_a_half_space_is_known_about_as_well_as_by_counting():
    f = normal(10_000)
    binomial = 2 * stats.norm.ppf(0.95) * 0.5 / 100
    assert width(f.probability_interval({0: 0})) == pytest.approx(binomial, rel=0.15)
    assert f.probability_interval() == (1, 1)
    least, most = f.probability_interval({0: -4})
    assert 0.999 < least < f.probability({0: -4}) <= most <= 1


def test_weights_count_where_they_fall(tmp_path):
    """The right half has nine times the rows of the left, at a ninth of the weight."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, 2))
    rows = rows[(rows[:, 0] > 0) | (rng.random(len(rows)) < 1 / 9)]
    f = fit(rows, np.where(rows[:, 0] > 0, 1, 9))
    f.save(tmp_path / "f.h5")
    loaded = mpimap.load(tmp_path / "f.h5")
    assert np.array_equal(loaded.band(rows[:5]), f.band(rows[:5]))
    left, right = (
        width(loaded.probability_interval({0: None}, {0: -2})),
        width(loaded.probability_interval({0: 2})),
    )
    assert 1.5 < left / right < 4.5
    left, right = width(loaded.band([[-1.5, 1], [1.5, 1]]))
    assert 1.25 < left / right < 4.5


@pytest.mark.parametrize("boundary", ["free", "zero"])
def test_the_published_setting_has_bands(boundary):
    """With a weak prior and two cells, u's three values are a regular parametric model."""
    rows = np.random.default_rng(0).random((5000, 1))
    options = {"level": 1, "alpha": 1e-4, "beta": 1, "boundary": boundary}
    f = fit(rows, base="uniform", bounds=[(0, 1)], **options)
    # The middle hat, less its mean of ½, has variance 1/12; the slope vanishes in the middle.
    expected = 2 * stats.norm.ppf(0.95) * np.sqrt(0.25 * 12 / len(rows))
    assert width(f.band(0.5)) == pytest.approx(expected, rel=0.05)


def test_a_box_on_many_columns():
    f = fit(np.random.default_rng(0).normal(size=(2000, 4)))
    mass = f.probability([0] * 4)
    least, most = f.probability_interval([0] * 4)
    assert least < mass < most
    binomial = 2 * stats.norm.ppf(0.95) * np.sqrt(mass * (1 - mass) / 2000)
    assert most - least == pytest.approx(binomial, rel=0.1)


@pytest.mark.parametrize("box", [{0: (0.5, 9)}, {1: (-9, -2)}, {0: (-1, 0.5), 1: (0, 2)}])
def test_a_box_has_the_limits_of_its_count(box):
    rows = np.random.default_rng(10_000).normal(size=(10_000, 2))
    count = np.all([(a < rows[:, k]) & (rows[:, k] < b) for k, (a, b) in box.items()], 0).sum()
    jeffreys = stats.beta(count + 0.5, 10_000 - count + 0.5).interval(0.9)
    limits = normal(10_000).probability_interval(*({k: box[k][s] for k in box} for s in (0, 1)))
    assert limits == pytest.approx(jeffreys, abs=0.2 * width(jeffreys))


def test_a_ratio_allows_for_what_its_boxes_share():
    f, z = normal(10_000), 2 * stats.norm.ppf(0.95)
    right, left, most = ({0: 0}, None), (None, {0: 0}), ({0: -1}, None)
    assert width(f.log_ratio(right, left)[1:]) == pytest.approx(z * (4 / 1e4) ** 0.5, rel=0.1)
    within = (1 / 0.5 - 1 / stats.norm.sf(-1)) / 1e4
    assert width(f.log_ratio(right, most)[1:]) == pytest.approx(z * within**0.5, rel=0.1)
    whole = np.log(f.probability_interval(*right))
    assert f.log_ratio(right, (None, None))[1:] == pytest.approx(whole, abs=0.002)
    assert f.log_ratio(right, right) == (0, 0, 0)


def test_a_narrow_box_is_known_as_well_as_the_density_is():
    f = normal(10_000).marginal(0)
    narrow = np.log(f.probability_interval(0.3, 0.3001))
    assert narrow[0] < np.log(1e-4 * stats.norm.pdf(0.3)) < narrow[1]
    assert width(narrow) < 0.4


def test_a_band_reaches_the_truth_that_a_coarse_fit_has_missed():
    law, x = stats.beta(5, 12), np.linspace(0.12, 0.55, 40)
    rows = law.rvs((20_000, 1), np.random.default_rng(0))
    f = fit(rows, base="uniform", bounds=[(0, 1)], level=2)
    lower, upper = f.band(x)
    assert np.abs(f.logpdf(x) - law.logpdf(x)).max() > 0.3
    assert np.mean((lower < law.logpdf(x)) & (law.logpdf(x) < upper)) > 0.8


def test_a_ridge_that_is_thinner_than_the_cells():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-1, 1, 2400), rng.normal(0, 0.005, 2400)
    rows, truth = np.c_[x, x**2 + noise], stats.norm.logpdf(noise, 0, 0.005) - np.log(2)
    lower, upper = fit(rows[:2000]).band(rows[2000:])
    assert 0.8 < np.mean((lower < truth[2000:]) & (truth[2000:] < upper)) < 0.99


@pytest.mark.filterwarnings("ignore::mpimap.FitWarning")
def test_one_heavy_row_moves_every_mass():
    rows = np.random.default_rng(0).normal(size=(2000, 1))
    rows[0] = 1.5
    f = fit(rows, np.r_[500, np.ones(1999)])
    least, most = f.probability_interval(0, None)
    assert least < 0.5 and 0.25 < most - least < 0.45
    lower, upper = f.band(X)
    assert np.mean((lower < stats.norm.logpdf(X)) & (stats.norm.logpdf(X) < upper)) > 0.85


def test_each_column_of_a_chain_has_its_own_memory(tmp_path):
    rng, count = np.random.default_rng(0), 20_000
    slow = signal.lfilter([(1 - 0.98**2) ** 0.5], [1, -0.98], rng.normal(size=count))
    fit(np.c_[slow, rng.normal(size=count)]).save(tmp_path / "f.h5")
    f = mpimap.load(tmp_path / "f.h5")
    # The signs of two normal values have a correlation of 2 arcsin(ρ) / π.
    time = 1 + 4 / np.pi * np.arcsin(0.98 ** np.arange(1, 1000)).sum()
    for axis, rows in enumerate([count / time, count]):
        expected = stats.norm.ppf(0.95) / rows**0.5
        assert 0.65 < width(f.probability_interval({axis: 0})) / expected < 1.5
    assert (tmp_path / "f.h5").stat().st_size < 150_000


def test_a_mode_is_known_by_its_visits():
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random(6000) < 0.005) % 2
    f = fit((rng.normal(size=6000) + 8 * state)[:, None])
    expected = stats.norm.ppf(0.95) / np.count_nonzero(np.diff(state)) ** 0.5
    assert 0.65 < width(f.probability_interval(4, None)) / expected < 1.5


def test_a_slice_of_more_columns_than_any_histogram_has():
    f = fit(np.random.default_rng(0).normal(size=(3000, 4))).conditional({1: 0.5, 2: 0, 3: -1})
    lower, upper = f.band(X)
    assert (lower < stats.norm.logpdf(X)).all() and (stats.norm.logpdf(X) < upper).all()
    assert np.median(upper - lower) < 1
    least, most = f.probability_interval(0, None)
    assert 0.35 < least < 0.5 < most < 0.65

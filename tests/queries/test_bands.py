"""Bands and intervals against sampling theory. scripts/bench/coverage.py measures more widely."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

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

"""Predictions and the maps to the cube, against closed forms, plain sums and real samplers."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import models
import numpy as np
import pandas
import pytest
from normal_chain import COVARIANCE, chain
from numpy.testing import assert_allclose
from scipy import stats

import mpimap
from mpimap.measures.margins import interpolant
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.chart import Chart

SHARES = [0.01, 0.5, 0.9]
RELEASED = sorted((Path(__file__).parents[2] / "data/version_1").glob("*.h5"))
awkward = cache(models.awkward)
DENSITIES = {
    "student": models.student,
    "awkward": awkward,
    "awkward marginal": lambda: awkward().marginal(["z", "angle"]),
    "awkward conditional": lambda: awkward().conditional({"share": 0.2}),
    "one column": lambda: awkward().marginal("angle"),
    "hats": models.peaked,
    "guided": lambda: models.exponentials([9, 6, 12], guided=True),
    "chain": chain,
    "part of the chain": lambda: chain().marginal([5, 0, 3, 1]).conditional({"x1": 0.5}),
} | {path.stem: lambda path=path: mpimap.load(path) for path in RELEASED}


def regression(covariance, axis, offsets):
    """The normal conditional's centre and variance, and the others' squared distance."""
    others = np.delete(np.arange(len(covariance)), axis)
    white = np.linalg.solve(covariance[np.ix_(others, others)], offsets[:, others].T)
    link = covariance[others, axis]
    variance = 1 / np.linalg.inv(covariance)[axis, axis]
    return link @ white, variance, (white.T * offsets[:, others]).sum(1)


@pytest.mark.parametrize("axis", range(3))
def test_predictions_of_a_student_distribution(axis):
    rows = models.MEAN + 2 * np.random.default_rng(0).normal(size=(1500, 3))
    centres, variance, squares = regression(models.SCALE, axis, rows - models.MEAN)
    widths = np.sqrt(variance * (models.DOF + squares) / (models.DOF + 2))
    quantiles, means = models.student().predict(axis, rows, SHARES, return_mean=True)
    centres += models.MEAN[axis]
    scores = (quantiles - centres[:, None]) / widths[:, None]
    assert np.abs(stats.t(models.DOF + 2).cdf(scores) - SHARES).max() < 3e-5
    assert np.abs((means - centres) / widths).max() < 0.02


@pytest.mark.parametrize("kept", [[2, 0, 1, 3, 4, 5], [3, 5, 0]])
def test_predictions_of_splines(kept):
    f = chain().marginal(kept)
    rows = f.sample(50, seed=0)
    centres, variance, _ = regression(COVARIANCE[np.ix_(kept, kept)], 0, rows)
    quantiles, means = f.predict(0, rows, SHARES, return_mean=True)
    assert_allclose(quantiles, stats.norm(centres[:, None], variance**0.5).ppf(SHARES), atol=2e-3)
    assert_allclose(means, centres, atol=1e-3)


@pytest.mark.parametrize("axis", range(3))
def test_predictions_beside_bounds_and_on_a_circle(axis):
    f = awkward()
    rows, along = f.sample(20, seed=0), models.midpoints([f.bounds[axis]], 4000)[0][:, 0]
    for row, quantiles, mean in zip(
        rows, *f.predict(axis, rows, SHARES, return_mean=True), strict=True
    ):
        line = np.tile(row, (len(along), 1))
        line[:, axis] = along
        masses = f.pdf(line) / f.pdf(line).sum()
        assert_allclose(
            np.interp(quantiles, along, np.cumsum(masses) - masses / 2), SHARES, atol=2e-3
        )
        if f.periodic[axis]:
            turn = np.exp(1j * np.radians(along - mean)) @ masses
            assert abs(turn.imag) < 0.01 and turn.real > 0
        else:
            assert mean == pytest.approx(along @ masses, abs=1e-3 * np.ptp(along))


def test_the_predicted_column_may_be_there_or_not():
    f, rows = models.student(), np.array([[0.5, np.nan, 1], [2, np.nan, 0]])
    expected, frame = f.predict("b", rows[:, [0, 2]]), pandas.DataFrame(rows, columns=[*"abc"])
    for table in (rows, frame, frame[["c", "a"]], pandas.DataFrame(rows), rows + [0, 7, 0]):
        assert_allclose(f.predict("b", table), expected)
    for row in (rows[1], rows[1, ::2], frame.iloc[1]):
        assert_allclose(f.predict("b", row), expected[1])
    assert f.predict("b", rows[:0], 0.5).shape == (0, 1)
    assert f.marginal([0, 1]).predict(0, [1.0, 2.0]).shape == (2, 3)


@pytest.mark.parametrize("name", DENSITIES)
def test_the_cube_map_is_inverted_exactly_and_its_jacobian_is_the_density(name):
    f = DENSITIES[name]()
    d = len(f.columns)
    places = np.random.default_rng(0).uniform(0.002, 0.998, (60, d))
    rows = f.from_cube(places)
    assert_allclose(f.to_cube(rows), places, atol=1e-10)
    assert_allclose(f.from_cube(f.to_cube(rows[7])), rows[7], atol=1e-7)
    # The map is triangular, so its Jacobian is the product of its diagonal.
    steps = np.diag(1e-6 * rows.std(0))
    slopes = [(f.to_cube(rows + step) - places)[:, k] / step[k] for k, step in enumerate(steps)]
    assert np.std(np.log(slopes).sum(0) - f.logpdf(rows)) < 0.02


def test_the_cubes_corners_are_points():
    corners = np.array([[0, 0, 0], [1, 1, 1], [0, 1, 0.5]])
    assert np.isfinite(models.student().from_cube(corners)).all()
    assert np.isfinite(awkward().logpdf(awkward().from_cube(corners))).all()


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda f: f.predict("y", [[0, 0.5]]), "no column 'y'"),
        (lambda f: f.predict("z", [[0, 0.5], [0, 1.5]]), "row 1, column 'share': 1.5 is outside"),
        (lambda f: f.predict("z", [[np.inf, 0.5]]), "row 0, column 'angle'"),
        (lambda f: f.predict("z", [[0, 0.5]], [5, 95]), "between 0 and 1"),
        (lambda f: f.predict([0, 1], [[0.0]]), "one column"),
        (lambda f: f.marginal(0).predict(0, [[0.0]]), "at least one other"),
        (lambda f: f.to_cube([0, 0.5, 4]), "column 'z': 4 is outside -3 to 3"),
        (lambda f: f.from_cube([0, 1.2, 0]), "1.2 is outside 0 to 1"),
    ],
)
def test_bad_arguments(ask, cause):
    with pytest.raises(mpimap.InputError, match=cause):
        ask(awkward())


def test_a_nested_sampler_finds_the_known_posterior():
    """The prior is normal, and so is the likelihood."""
    dynesty = pytest.importorskip("dynesty")
    prior, covariance = chain().marginal([4, 5]), COVARIANCE[4:, 4:]
    likelihood = stats.multivariate_normal([0.8, 0.3], 0.2)
    settings = {"nlive": 150, "bound": "single", "bootstrap": 0, "rstate": np.random.default_rng(0)}
    sampler = dynesty.NestedSampler(likelihood.logpdf, prior.from_cube, 2, **settings)
    sampler.run_nested(dlogz=0.5, print_progress=False)
    found, together = sampler.results, covariance + likelihood.cov
    gain = covariance @ np.linalg.inv(together)
    evidence = stats.multivariate_normal(cov=together).logpdf(likelihood.mean)
    assert found.logz[-1] == pytest.approx(evidence, abs=0.3)
    weights = found.importance_weights()
    assert_allclose(weights @ found.samples, gain @ likelihood.mean, atol=0.06)
    assert_allclose(np.cov(found.samples.T, aweights=weights), 0.2 * gain, atol=0.03)


def test_a_small_far_cluster_is_resolved():
    """The column's map ends abruptly with the rows, and the mixture's tails go on."""
    clusters = models.students([0.998, 0.002], [[0, 0], [0, 1e5]], [np.eye(2)] * 2, 30)
    knots, shares = np.array([-3, 3, 1e5 - 1, 1e5 + 1]), np.array([1e-3, 0.997, 0.9982, 1 - 1e-6])
    far = replace(models.open_column("b"), to_unit=interpolant(knots, shares, saturates=True))
    base = Blend((models.open_column("a"), far), 1e-9, (Chart((models.PLAIN,) * 2, clusters),))
    f = mpimap.Density(models.model_of(base, {(1, 0): np.zeros_like}), {})
    rows = np.c_[np.zeros(42), np.add.outer([0, 1e5], np.linspace(-5, 5, 21)).ravel()]
    assert_allclose(f.from_cube(f.to_cube(rows)), rows, atol=1e-5, rtol=0)
    assert f.quantile(0.9999)[1] == pytest.approx(1e5 + stats.t(30).ppf(0.95), abs=1e-3)
    assert f.summary()["b"]["mean"] == pytest.approx(200, rel=1e-3)
    assert f.predict("b", [0.0], return_mean=True)[1] == pytest.approx([200], abs=100)

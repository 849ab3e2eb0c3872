"""Gradients against closed forms and differences, modes, and draws from narrow peaks."""

from dataclasses import replace
from pathlib import Path

import models
import numpy as np
import pytest
from normal_chain import COVARIANCE, chain
from numpy.testing import assert_allclose
from scipy import stats

import mpimap
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.chart import Chart

RELEASED = sorted((Path(__file__).parents[1] / "data/version_1").glob("*.h5"))


def mixture(weights, means, scales, parts, column=models.open_column, dof=30):
    d = len(means[0])
    chart = Chart((models.PLAIN,) * d, models.students(weights, means, scales, dof))
    return models.model_of(Blend(tuple(column(f"x{k}") for k in range(d)), 1e-7, (chart,)), parts)


def check_by_differences(f, rows):
    steps = np.diag(1e-7 * rows.std(0))
    rises = np.transpose([f.logpdf(rows + step) - f.logpdf(rows - step) for step in steps])
    assert_allclose(f.gradient(rows) * rows.std(0), rises / 2e-7, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("kept", [list(range(6)), [3], [5, 0], [4, 0, 3]])
def test_the_gradient_of_a_normal_chain(kept):
    rows = np.random.default_rng(0).normal(size=(20, len(kept)))
    truth = -rows @ np.linalg.inv(COVARIANCE[np.ix_(kept, kept)])
    assert_allclose(chain().marginal(kept).gradient(rows), truth, atol=1e-3)


def test_the_gradient_of_a_mixture_on_a_circle():
    f = models.awkward()
    for part in (f, f.marginal([2, 0, 1]), f.conditional({"share": 0.3}), f.marginal([2, 0])):
        check_by_differences(part, part.sample(40, seed=0))
    assert_allclose(f.gradient([370, 0.5, 0]), f.gradient([[10, 0.5, 0]])[0])
    assert not f.gradient([[10, 1.5, 0], [10, 0.5, np.inf]]).any()


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_the_gradients_of_released_models_reach_the_tails(path):
    f = mpimap.load(path)
    draws = f.sample(200, seed=0)
    rows = np.r_[draws, 4 * draws - 3 * draws.mean(0)]
    check_by_differences(f, rows[np.isfinite(f.logpdf(rows))])


def test_the_gradient_of_a_sampled_marginal():
    """A nearly normal base times e^(x3 / 2) is nearly a shifted normal."""
    scale = 0.5 + 0.5 * np.eye(4)
    parts = {(0, 0, 0, 1): lambda t: 10 * t}
    model = mixture([1], [[0] * 4], [scale], parts, lambda n: models.closed_column(n, -10, 10), 1e4)
    rows = np.random.default_rng(0).normal(size=(20, 3)) / 2
    truth = (scale[3, :3] / 2 - rows) @ np.linalg.inv(scale[:3, :3])
    assert_allclose(mpimap.Density(model, {}).marginal([0, 1, 2]).gradient(rows), truth, atol=0.01)


def test_modes():
    assert_allclose(models.student().mode(), models.MEAN, atol=1e-5)
    assert_allclose(models.exponentials([3, -3]).mode(), [0, 1], atol=1e-9)
    centre = COVARIANCE[[3, 0], 5] / COVARIANCE[5, 5]
    assert_allclose(chain().conditional({5: 1}).marginal([3, 0]).mode(), centre, atol=1e-3)
    f = models.awkward()
    assert f.logpdf(f.mode()) >= f.logpdf(models.midpoints(f.bounds, 60)[0]).max()
    assert 0 <= f.mode()[0] <= 360


def test_the_mode_may_hold_little_mass():
    scales, parts = [np.eye(2), 1e-4 * np.eye(2)], {(1, 0): np.zeros_like}
    f = mpimap.Density(mixture([0.999, 0.001], [[0, 0], [2, -1]], scales, parts), {})
    assert_allclose(f.mode(), [2, -1], atol=1e-3)


@pytest.mark.parametrize("given", [{}, {"x2": 0.5}])
def test_draws_find_a_peak_of_u_over_a_thin_base(given):
    """The base has about 1e-8 of its mass under the peak, and the density has some percent."""
    parts = {(6, 6, 0): lambda s, t: 19.0 * ((s == 49 / 64) & (t == 19 / 64))}
    scale = np.array([[1, 0.2, 0.7], [0.2, 1, 0], [0.7, 0, 1]])
    model = mixture([1], [[0] * 3], [scale], parts, lambda n: models.closed_column(n, -8, 8))
    # The peak is on the first two columns, and the base's marginal there is Student's.
    rows, volume = models.midpoints([(4, 4.5), (-3.5, -3)], 300)
    if given:
        peak = np.exp(model.logpdf(np.c_[rows, np.full(len(rows), 0.5)])).sum() * volume
        peak /= stats.t(30).pdf(0.5)
    else:
        heights = np.exp(model.exponent(np.r_[rows.T / 16 + 0.5, rows.T[:1]]))
        peak = stats.multivariate_t(shape=scale[:2, :2], df=30).pdf(rows) @ heights * volume
    f = mpimap.Density(replace(model, log_normaliser=np.log1p(peak)), {}).conditional(given)
    for seed in range(2):
        draws = f.sample(50_000, seed)
        there = (np.abs(draws[:, :2] - [4.25, -3.25]) < 0.25).all(1)
        assert there.mean() == pytest.approx(peak / (1 + peak), rel=0.3)
    if not given:
        assert f.probability({0: 3.9}, {1: -2.9}) == pytest.approx(peak / (1 + peak), rel=0.1)
        centre = scale[2, :2] @ np.linalg.solve(scale[:2, :2], [4.25, -3.25])
        assert draws[there, 2].mean() == pytest.approx(centre, abs=0.25)
        assert f.mean()[0] == pytest.approx(4.25 * peak / (1 + peak), rel=0.2)

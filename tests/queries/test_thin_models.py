"""Queries of a spline model that is exactly a normal chain, against the normal's closed forms."""

import numpy as np
import pytest
from normal_chain import COVARIANCE, PRECISION, chain
from numpy.testing import assert_allclose
from scipy import stats

import mpimap


@pytest.mark.parametrize("kept", [[3], [5, 0], [1, 2], [5, 3, 0], [4, 0, 1, 3, 5], list(range(6))])
def test_marginals(kept):
    law = stats.multivariate_normal(cov=COVARIANCE[np.ix_(kept, kept)], seed=0)
    points, part = 1.5 * law.rvs(40).reshape(40, -1), chain().marginal(kept)
    assert_allclose(part.logpdf(points), law.logpdf(points), atol=2e-4)
    assert part.error < 1e-4


def test_a_conditional_of_a_marginal():
    slope = COVARIANCE[0, 5] / COVARIANCE[5, 5]
    law = stats.norm(1.7 * slope, np.sqrt(COVARIANCE[0, 0] - slope * COVARIANCE[0, 5]))
    part, x = chain().conditional({5: 1.7}).marginal(0), np.linspace(-3, 3, 9)
    assert_allclose(part.logpdf(x), law.logpdf(x), atol=2e-4)
    assert part.probability(-0.3, 1.1) == pytest.approx(law.cdf(1.1) - law.cdf(-0.3), abs=1e-5)
    assert stats.kstest(part.sample(20_000, seed=0)[:, 0], law.cdf).pvalue > 0.001


def test_an_orthant_and_a_far_tail():
    rho = COVARIANCE[1, 5] / np.sqrt(COVARIANCE[1, 1] * COVARIANCE[5, 5])
    assert chain().probability({1: 0, 5: 0}) == pytest.approx(0.25 + np.arcsin(rho) / (2 * np.pi))
    tail = stats.norm(0, COVARIANCE[3, 3] ** 0.5).sf(4.5)
    assert chain().probability({3: 4.5}) == pytest.approx(tail, rel=1e-3)


def test_moments_and_draws(tmp_path):
    chain().save(tmp_path / "chain.h5")
    loaded = mpimap.load(tmp_path / "chain.h5")
    assert_allclose(loaded.covariance(), COVARIANCE, atol=4e-3)
    draws = loaded.sample(100_000, seed=0)
    assert_allclose(np.cov(draws.T), COVARIANCE, atol=0.02)
    assert stats.kstest((draws @ PRECISION * draws).sum(1), stats.chi2(6).cdf).pvalue > 0.001

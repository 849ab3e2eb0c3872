"""Queries of a spline model that is exactly a normal chain, against the normal's closed forms."""

from functools import cache

import numpy as np
import pytest
from models import closed_column
from numpy.testing import assert_allclose
from scipy import stats

import mpimap
from mpimap.grids.basis import CUBICS
from mpimap.grids.levels import on_axes
from mpimap.grids.scattered import Grids
from mpimap.measures.product import Product
from mpimap.model.model import Model

REACH, LEVEL = 8.0, 4
PRECISION = 2 * np.eye(6)
for a, b, link in [(0, 1, -0.9), (1, 2, 0.7), (0, 2, 0.3), (2, 3, -0.8), (2, 4, 0.6), (4, 5, 0.9)]:
    PRECISION[a, b] = PRECISION[b, a] = link
COVARIANCE = np.linalg.inv(PRECISION)


@cache
def chain():
    """Cubic B-splines hold x and x² exactly: their coefficients are t and t² − h²/3."""
    step = 2 * REACH / 2**LEVEL
    t = CUBICS.centres(LEVEL) * step - REACH
    parts = {
        on_axes(6, [k], [LEVEL]): -PRECISION[k, k] * (t**2 - step**2 / 3) / 2 for k in range(6)
    }
    for a, b in np.argwhere(np.triu(PRECISION, 1)):
        parts[on_axes(6, [a, b], [LEVEL] * 2)] = -PRECISION[a, b] * np.outer(t, t).ravel()
    base = Product(tuple(closed_column(f"x{k}", -REACH, REACH) for k in range(6)))
    log_mass = np.linalg.slogdet(2 * np.pi * COVARIANCE)[1] / 2 - 6 * np.log(2 * REACH)
    model = Model(
        base, None, Grids(list(parts), CUBICS), np.hstack(list(parts.values())), log_mass, 0
    )
    return mpimap.Density(model, {})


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

"""The mixture base has its rows' moments, and tails no heavier than they give reason for."""

import numpy as np
import pytest
from based import fitted_base, moments, weighted_draws
from scipy import stats

from mpimap.measures.student.bends import Bend
from mpimap.measures.warp import Warp


def ring(rng, n):
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.c_[np.cos(angle), np.sin(angle)] * rng.normal(1, 1e-3, (n, 1))


def helix(rng, n):
    t = rng.uniform(0, 12, n)
    return np.c_[np.cos(t), np.sin(t), t / 4] + rng.normal(0, 0.01, (n, 3))


def wave(rng, n):
    t = rng.uniform(0, 10, n)
    return np.c_[t, np.sin(2 * np.pi * t) + rng.normal(0, 0.2, n)]


def derived(rng, n):
    z = rng.normal([67, 0, 1, 3], [0.6, 1, 0.01, 0.1], (n, 4))
    return np.c_[z, np.exp(z[:, 1]), z[:, 2] / z[:, 3]]


def products(rng, n):
    x, y = rng.normal(size=(2, n))
    return np.c_[x, y, x**2, x * y]


def lognormal(rng, n):
    return rng.lognormal(size=(n, 3))


def student(rng, n):
    return rng.standard_t(4, (n, 3))


@pytest.mark.parametrize("make", [ring, helix, wave, derived, products, lognormal, student])
def test_moments_are_the_rows(make):
    rows = make(np.random.default_rng(11), 1000)
    base = fitted_base(rows)
    means, deviations = moments(base)
    assert (np.abs(means - rows.mean(0)) < 0.02 * rows.std(0)).all()
    assert deviations == pytest.approx(rows.std(0), rel=0.03)
    assert np.isfinite(base.logpdf(np.full((rows.shape[1], 2), [1e30, -1e30]))).all()


def test_wild_values_leave_the_other_column_alone():
    rows = np.random.default_rng(0).normal(size=(100, 2))
    rows[:5, 0] = [20, 300, 4e3, 5e4, 3e5]
    assert moments(fitted_base(rows))[1][1] == pytest.approx(rows[:, 1].std(), rel=0.08)


def test_one_wild_row_does_not_spoil_the_rest():
    rng = np.random.default_rng(0)
    rows, fresh = rng.normal(size=(2, 4000, 6)) @ rng.normal(size=(6, 6))
    clean, spoilt = (fitted_base(own) for own in (rows, np.r_[rows, [[1e7] * 6]]))
    assert spoilt.logpdf(fresh.T.copy()).mean() > clean.logpdf(fresh.T.copy()).mean() - 0.02


def test_a_cauchy_column_keeps_its_tails_to_itself():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.standard_cauchy(5000), rng.normal(size=5000)]
    points, weights = weighted_draws(fitted_base(rows))
    for far in (10, 30):
        assert weights @ (np.abs(points[0]) > far) == pytest.approx(
            2 * stats.cauchy.sf(far), rel=0.3
        )
    assert weights @ (np.abs(points[1]) > 6) < 1 / len(rows)
    assert weights @ (np.abs(points[1]) > 12) < 1e-6


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("power", [0.2, 5.0])
def test_a_bent_warp_follows_the_bend(sign, power):
    warp = Warp(np.array([-3.0, 0, 1, 4]), np.array([-2.0, 0, 1, 2]), np.array([0.5, 1, 0.6, 0.2]))
    bend, values = Bend(sign, 2.0, 0.5, power), np.linspace(-20, 20, 401)
    assert bend.applied(warp)(bend(values))[0] == pytest.approx(warp(values)[0], abs=5e-3)
    assert (bend(values) == values)[sign * values <= 2].all()

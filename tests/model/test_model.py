"""The models that the tests build by hand are what they claim."""

import numpy as np
import pytest
from models import DOF, MEAN, SCALE, exponential, exponentials, student
from scipy import stats


def test_student_is_scipys():
    points = np.random.default_rng(0).normal(size=(50, 3)) * 3
    expected = stats.multivariate_t(MEAN, SCALE, DOF).logpdf(points)
    assert student().logpdf(points) == pytest.approx(expected, abs=1e-8)


def test_exponentials_are_scipys():
    points = np.random.default_rng(0).random((50, 2))
    expected = exponential(3).logpdf(points[:, 0]) + exponential(40).logpdf(points[:, 1])
    assert exponentials([3, 40]).logpdf(points) == pytest.approx(expected, abs=1e-10)

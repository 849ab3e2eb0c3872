"""The even points and the truncated draws that the queries integrate with, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from mpimap.backends import sobol
from mpimap.measures.student.truncated import _student_between
from mpimap.settings import MAX_COLUMNS


def test_each_replicate_has_a_point_in_every_cell():
    first, second = (sobol.even_points(MAX_COLUMNS + 1, 1024, replicate) for replicate in (3, 4))
    for points in (first, second):
        assert (np.sort((points * 1024).astype(int)) == np.arange(1024)).all()
        assert (np.histogram2d(*points[:2], 32, [(0, 1)] * 2)[0] == 1).all()
    assert not np.isin(first[0], second[0]).any()


@pytest.mark.parametrize("dof", [1.0, 3.0, 14.5, 100.0, 520.0])
def test_truncated_student_draws(dof):
    law, rng = stats.t(dof), np.random.default_rng(0)
    low = np.r_[law.ppf(10 ** rng.uniform(-40, -0.01, 500)), -np.inf, -np.inf, 0]
    high = np.r_[low[:500] + np.abs(low[:500]) * 10 ** rng.uniform(-4, 0, 500), -2, np.inf, 1]
    uniforms, truth = rng.random(len(low)), law.cdf(high) - law.cdf(low)
    draws, masses = _student_between(dof, low, high, uniforms)
    assert masses == pytest.approx(truth, rel=1e-6, abs=0)
    assert (law.cdf(draws) - law.cdf(low)) / truth == pytest.approx(uniforms, abs=1e-5)
    assert _student_between(dof, -high, -low, uniforms)[1] == pytest.approx(truth, rel=1e-6, abs=0)

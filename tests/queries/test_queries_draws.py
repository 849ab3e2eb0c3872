"""The even points and the truncated draws that the queries integrate with, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from mpimap.backends import sobol
from mpimap.errors import InputError
from mpimap.measures.student.truncated import _student_between
from mpimap.settings import MAX_COLUMNS


def test_the_net_is_sobols():
    ours = sobol.net(sobol._directions(), 2**12).T / 2**sobol.BITS
    theirs = stats.qmc.Sobol(MAX_COLUMNS + 1, scramble=False).random(2**12)
    assert np.array_equal(ours[ours[:, 0].argsort()], theirs[theirs[:, 0].argsort()])


def test_scrambling_keeps_a_point_in_every_cell():
    points = sobol.sobol(MAX_COLUMNS + 1, 1024, [3])
    assert (np.sort((points * 1024).astype(int)) == np.arange(1024)).all()
    assert (np.histogram2d(*points[:2], 32, [(0, 1)] * 2)[0] == 1).all()
    # A shift alone would leave every point at the same place in its cell.
    assert len(np.unique(points[0] * 1024 % 1)) > 500
    with pytest.raises(InputError, match="too many"):
        sobol.sobol(MAX_COLUMNS + 2, 8, [0])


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

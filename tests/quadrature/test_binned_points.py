"""Sampled points, as a term's own solve sees them."""

import numpy as np
import pytest

from mpimap.backends.pool import Pool
from mpimap.grids.basis import HATS
from mpimap.grids.scattered import Grids
from mpimap.quadrature.choice import OnBinnedPoints
from mpimap.quadrature.rule import SampledRule


def test_a_peak_where_no_point_lies_is_not_free():
    count, grid, values = 1000, Grids([(3,)], HATS), np.r_[np.zeros(7), 30, 30]
    points = np.random.default_rng(0).uniform(0, 0.5, (1, count))
    rule = OnBinnedPoints(SampledRule(points, np.full(count, -np.log(count)))).on_grid(grid)
    log_mass = rule.weigh(rule.evaluate(grid, values), Pool())[1]
    assert log_mass == pytest.approx(30 - np.log(8 * count), abs=0.1)

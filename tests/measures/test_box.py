"""The box's maps, on ordinary and on awkward columns."""

import numpy as np
import pytest

from mpimap.measures.box import box_map
from mpimap.measures.columns import Column
from mpimap.measures.kinds import Continuous

COLUMNS = [
    lambda rng, n: rng.standard_cauchy(n) ** 3,
    lambda rng, n: rng.lognormal(0, 6, n),
    lambda rng, n: np.arange(n) == 0,
    lambda rng, n: np.r_[1e100, rng.normal(size=n - 1)],
    lambda rng, n: rng.normal(size=n) * 1e-22,
    lambda rng, n: 1 + np.arange(n) % 4 * 2e-16,
    lambda rng, n: rng.beta(0.05, 0.05, n),
]


def mapped(values, kind=None):
    return box_map(values, np.ones(len(values)), kind or Continuous())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("count", [6, 5000])
@pytest.mark.parametrize("column", COLUMNS)
def test_every_map_is_one_that_a_file_may_hold(column, count):
    values = column(np.random.default_rng(0), count) * 1.0
    low, high, width = values.min(), values.max(), np.ptp(values)
    for kind in (Continuous(), Continuous(low, high), Continuous(low - 9 * width, high + width)):
        warp = Column.of_tree(Column("x", kind, mapped(values, kind)).tree()).to_unit
        unit, log_slopes = warp(values)
        assert np.isfinite(log_slopes).all() and -1e-12 <= unit.min() < unit.max() <= 1 + 1e-12


def test_light_tails_are_not_bent_and_heavy_ones_leave_the_bulk_room():
    rng = np.random.default_rng(0)
    normal, cauchy = rng.normal(size=100_000), rng.standard_cauchy(100_000)
    assert np.ptp(mapped(normal)(normal)[1]) < 0.01
    assert np.ptp(mapped(cauchy)(np.quantile(cauchy, [0.05, 0.95]))[0]) > 0.24


def test_the_box_ends_at_a_hard_edge_and_well_past_a_fading_tail():
    values = np.random.default_rng(0).exponential(size=100_000)
    first, last = mapped(values).knots[[0, -1]]
    assert -2e-4 < first < values.min() and last > values.max() + 0.3
    assert mapped(values, Continuous(0.0)).knots[0] == 0


@pytest.mark.parametrize("kind", [Continuous(), Continuous(0.0, 1.0)])
@pytest.mark.parametrize("powers", [(0.5, 1), (1, 0.7), (0.5, 0.5)])
def test_a_pole_at_an_end_is_taken_out(powers, kind):
    values = np.random.default_rng(0).beta(*powers, 50_000)
    counts = np.histogram(mapped(values, kind)(values)[0], 50, (0, 1))[0]
    np.testing.assert_allclose(counts, 1000, rtol=0.25)

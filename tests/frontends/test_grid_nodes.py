"""A table's nodes follow the mass where even ones would step over it."""

import models
import numpy as np
import pytest
from scipy import stats


@pytest.fixture
def cauchy(cli):
    models.mixed([1], [[0.7]], [[[1]]], dof=1).save("m.h5")


@pytest.mark.parametrize("options", [[], ["--points", 200], ["--range", "-900:900"]])
def test_long_tails_do_not_hide_the_peak(cli, cauchy, options):
    outcome = cli("grid", "m.h5", *options)
    x, y = outcome.table.to_numpy().T
    assert len(x) == 200 and (np.diff(x) > 0).all() and "uneven" in outcome.err
    assert y.max() == pytest.approx(1 / np.pi, rel=2e-3)
    assert np.trapezoid(y, x) == pytest.approx(np.ptp(stats.cauchy.cdf(x)), abs=5e-3)


def test_a_range_and_a_count_together_are_obeyed(cli, cauchy):
    outcome = cli("grid", "m.h5", "--range", "-900:900", "--points", 7)
    assert outcome.table["a"].tolist() == list(range(-900, 901, 300)) and "warning" in outcome.err


def test_a_plumed_grid_is_made_finer_and_stays_even(cli, cauchy):
    outcome = cli("grid", "m.h5", "--format", "plumed", "-o", "f.dat")
    x, y, _ = np.loadtxt("f.dat").T
    assert np.diff(x) == pytest.approx(x[1] - x[0]) and "warning" not in outcome.err
    assert y.max() == pytest.approx(1 / np.pi, rel=0.02)


@pytest.mark.parametrize(("distance", "weights"), [(500, (0.5, 0.5)), (1e6, (0.97, 0.03))])
def test_each_far_mode_keeps_its_mass_and_its_peak(cli, distance, weights):
    models.far_modes(distance, weights).save("m.h5")
    a, b, heights = cli("grid", "m.h5").table.to_numpy().T.reshape(3, 100, 100)
    for side, weight in zip((a < 0, a > 0), weights, strict=True):
        assert heights[side].max() == pytest.approx(weight * 2 / np.pi, rel=0.05)
        mass = np.trapezoid(np.trapezoid(heights * side, b[0]), a[:, 0])
        assert mass == pytest.approx(weight, rel=0.1)

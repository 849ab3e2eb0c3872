"""Widely spread weights, on simulations whose free energy is known."""

import warnings

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import mpimap
from mpimap.backends.pool import Pool
from mpimap.grids.basis import CUBICS
from mpimap.grids.prior import Prior
from mpimap.selection.histograms import Cloud, towards
from mpimap.selection.mean_weight import mean_weight

STEP = 2 * np.pi / 2000
ANGLES = np.arange(0.5, 2000) * STEP - np.pi


def energy(angle):
    """Two wells, with barriers of about 9 kT."""
    return 4.5 * (1 - np.cos(2 * angle)) + 1.2 * np.cos(angle) + 0.5 * np.sin(3 * angle)


TRUTH = -energy(ANGLES) - logsumexp(-energy(ANGLES)) - np.log(STEP)


def simulation(count, biased, seed=0):
    """Coupled torsions under a well-tempered bias on all of them, and the log weights."""
    rng = np.random.default_rng(seed)
    rows = rng.choice(ANGLES, (count, biased), p=softmax(TRUTH / 6))
    rows += rng.uniform(-STEP / 2, STEP / 2, rows.shape)
    logs = -5 / 6 * energy(rows).sum(1)
    for column in range(1, biased):
        rows[:, column] += 0.6 * np.sin(rows[:, column - 1])
    return (rows + np.pi) % (2 * np.pi) - np.pi, logs


def fit(rows, logs, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mpimap.FitWarning)
        return mpimap.MAPDensity(**options).fit(rows, None, np.exp(logs - logs.max())).density_


def prior(dimension):
    return Prior(1, 4, ("free",) * dimension, CUBICS, 2)


@pytest.fixture(scope="module")
def hidden():
    """Five of the six biased angles are left out."""
    rows, logs = simulation(18_000, 6)
    return fit(rows[:, :1], logs, periodic=[0])


def test_the_barrier_stands_when_a_thousandth_of_the_rows_are_effective(hidden):
    assert hidden.report["effective_rows"] < 30
    errors = hidden.logpdf(ANGLES) - TRUTH
    assert np.ptp(TRUTH) > 10 and np.sqrt(np.mean(errors**2)) < 0.6


def test_few_effective_rows_give_wide_limits_and_a_warning(hidden, tmp_path):
    lower, upper = hidden.band(ANGLES[::20])
    assert np.mean((lower < TRUTH[::20]) & (TRUTH[::20] < upper)) > 0.7
    assert np.median(upper - lower) > 0.5 and (upper - lower).max() < 5
    (warning,) = hidden.report["warnings"]
    assert "the rows are worth 2" in warning
    hidden.save(tmp_path / "f.h5")
    assert np.array_equal(mpimap.load(tmp_path / "f.h5").band(ANGLES[::20]), (lower, upper))


def test_a_basin_that_is_rare_in_three_angles_has_its_weight():
    rows, logs = simulation(5000, 4)
    rows, logs = rows[:, :3], np.logaddexp(logs, logs.max() - 12)  # a bias with a ceiling
    inside, weights = (np.abs(rows) < 1.5).all(1), softmax(logs)
    counted = weights[inside].sum()
    error = np.sqrt((weights[inside] ** 2).sum() / counted**2 + (weights**2).sum())
    mass = fit(rows, logs, periodic=[0, 1, 2], effort=0.2).probability([-1.5] * 3, [1.5] * 3)
    assert counted < 0.002 and abs(np.log(mass / counted)) < 2 * error


def test_a_barrier_of_forty_kt_has_its_height():
    rows = np.random.default_rng(0).uniform(-np.pi, np.pi, (3000, 1))
    density = fit(rows, -4 * energy(rows[:, 0]), periodic=[0])
    assert np.ptp(density.logpdf(ANGLES) + 4 * energy(ANGLES)) < 0.4
    assert not density.report["warnings"]


def test_the_error_falls_with_the_rows():
    def error(count):
        fits = (fit(*simulation(count, 1, seed), periodic=[0]) for seed in range(2))
        return np.sqrt(np.mean([(f.logpdf(ANGLES) - TRUTH) ** 2 for f in fits]))

    assert error(16_000) < 0.45 * error(500)


def test_a_fit_that_cannot_see_a_barrier_says_so():
    rows, logs = simulation(1500, 1)
    density = fit(rows, 2 * logs, periodic=[0], base="marginals")
    (warning,) = density.report["warnings"]
    assert "barrier in 'x0'" in warning


@pytest.mark.parametrize(("spread", "most"), [(1, 0.006), (3, 0.02)])
def test_weights_that_do_not_follow_the_place_add_no_shape(spread, most):
    rng = np.random.default_rng(0)
    density = fit(rng.normal(size=(5000, 2)), spread * rng.normal(size=5000))
    test = rng.normal(size=(20_000, 2))
    assert np.mean(stats.norm.logpdf(test).sum(1) - density.logpdf(test)) < most


def test_nested_sampling_gives_its_posterior_without_a_warning():
    rng = np.random.default_rng(0)
    radii = 30 * np.exp(-np.cumsum(rng.exponential(size=3000)) / 200 / 3)
    rows = stats.uniform_direction(3).rvs(3000, rng) * radii[:, None]
    logs = -(radii**2) / 2 - np.arange(3000) / 200
    density = fit(rows, logs)
    spreads = np.sqrt(softmax(logs) @ rows**2)
    assert np.sqrt(density.covariance().diagonal()) == pytest.approx(spreads, rel=0.04)
    lower, upper = density.band([[8, 0, 0]])  # rows lie here, but they are too light to tell
    assert lower[0] < stats.norm.logpdf([8, 0, 0]).sum() < upper[0]
    assert not density.report["warnings"]


def test_the_tilt_is_the_plain_mean_and_not_the_geometric_one():
    rng = np.random.default_rng(0)
    unit = rng.random((1, 20_000))
    logs = np.sin(6 * unit[0]) + 2.5 * unit[0] * rng.normal(size=20_000)
    tilt, _ = mean_weight(Cloud(unit, np.exp(logs)), prior(1), 0, Pool())
    line = np.linspace(0.05, 0.95, 50)
    assert tilt(line[None]) == pytest.approx(np.sin(6 * line) + (2.5 * line) ** 2 / 2, abs=0.3)


def test_the_tilt_does_not_run_away_beside_a_curve():
    x, y = 2 * np.random.default_rng(0).normal(size=(2, 5000))
    points, logs = np.array([x, x**2 + 0.3 * y]), -3 / 8 * (x**2 + y**2)
    unit = (points - points.min(1, keepdims=True)) / np.ptp(points, axis=1, keepdims=True)
    tilt, rests = mean_weight(Cloud(unit, np.exp(logs)), prior(2), 0, Pool())
    assert tilt(np.random.default_rng(1).random((2, 20_000))).max() < 5
    assert tilt(unit) + rests == pytest.approx(logs, abs=1e-6)


def test_a_model_moves_to_the_histogram_only_where_they_clearly_differ():
    rng = np.random.default_rng(0)
    unit, drawn = rng.random((1, 5000)), rng.random((1, 50_000))
    rows = Cloud(unit, np.exp(-20 * unit[0] + rng.normal(size=5000)))
    assert towards(rows, Cloud(drawn, np.exp(-20 * drawn[0])), (6,), prior(1)) is None
    bump = 2 * np.exp(-(((drawn[0] - 0.7) / 0.1) ** 2))  # where a millionth of the weight is
    change = towards(rows, Cloud(drawn, np.exp(bump - 20 * drawn[0])), (6,), prior(1))
    assert np.std(CUBICS.tabulate(6, drawn[0]) @ change + bump) < 0.15

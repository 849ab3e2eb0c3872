"""Copies, heaps, and the folds that keep them from rewarding spikes."""

import numpy as np
import pytest
from sampled import chain, sample_of
from scipy import signal, stats

from mpimap import MAPDensity
from mpimap.data.blocks import Blocks, joined
from mpimap.data.domain import Batch
from mpimap.measures.folds import FOLDS


def batch_of(rows):
    return Batch(np.reshape(rows, (len(rows), -1)).T, None, np.arange(len(rows)))


@pytest.mark.parametrize("size", [2**18, 2**12])
@pytest.mark.parametrize(("share", "dimension"), [(0.05, 1), (0.4, 1), (0.7, 1), (0.6, 3)])
def test_zeros_do_not_shrink_what_the_other_rows_are_worth(share, dimension, size):
    rng = np.random.default_rng(0)
    rows = rng.exponential(size=(20_000, dimension)) * (rng.random((20_000, 1)) > share)
    for stored in (rows, rows[np.argsort(rows[:, 0])]):
        sample = sample_of(stored, size=size)
        assert sample.worth == pytest.approx(20_000)
        assert np.bincount(sample.folds).min() > 0.18 * len(sample.folds)


def test_a_fit_keeps_the_mass_of_its_zeros():
    rng = np.random.default_rng(0)
    rows = rng.exponential(size=(10_000, 1)) * (rng.random((10_000, 1)) > 0.7)
    draws = MAPDensity().fit(rows).sample(50_000, random_state=0)
    assert np.mean(abs(draws) < 0.01) == pytest.approx(0.703, abs=0.03)
    assert np.mean(draws < -0.01) < 0.03


@pytest.mark.parametrize("size", [2**18, 2**13])
@pytest.mark.parametrize("dimension", [1, 3])
def test_resampled_rows_are_worth_the_rows_that_they_copy(dimension, size):
    rng = np.random.default_rng(0)
    drawn = rng.integers(2000, size=50_000)
    rows = rng.normal(size=(2000, dimension))[drawn]
    sample = sample_of(rows, size=size)
    assert sample.worth == pytest.approx(2000 / 1.04, rel=0.1)
    assert len(set(zip(drawn, sample.folds_of(batch_of(rows)), strict=True))) == 2000


def test_one_heavy_row_is_one_draw():
    weights = np.r_[1250, np.ones(5000)]
    assert sample_of(chain(5001, 2, 0), weights).worth == pytest.approx(25, rel=0.01)


@pytest.mark.parametrize("rho", [0, 0.95])
def test_the_full_pass_gives_the_samples_rows_their_folds(rho):
    rows = chain(30_000, 2, rho).repeat(2, 0)
    sample = sample_of(rows, size=4096)
    folds = sample.folds_of(batch_of(rows))
    fold_at = dict(zip(rows[:, 0], folds, strict=True))
    assert np.mean([fold_at[x] for x in sample.points[0]] == sample.folds) > 0.99
    np.testing.assert_allclose(np.bincount(folds) / len(rows), 1 / FOLDS, atol=0.03)
    assert np.mean(np.diff(folds) != 0) < (0.01 if rho else 0.5)


def test_each_value_of_a_long_lattice_is_in_every_fold():
    rows = np.random.default_rng(0).integers(4, size=30_000) * 1.0
    folds = sample_of(rows, size=4096).folds_of(batch_of(rows))
    assert np.histogram2d(rows, folds, (4, FOLDS))[0].min() > 1300


def test_blocks_are_the_same_however_the_rows_were_cut():
    rng = np.random.default_rng(0)
    positions = np.sort(rng.choice(10**6, 30_000, replace=False))
    points, weights = 1e6 + rng.normal(size=(2, 30_000)), rng.random(30_000)
    cuts = rng.permutation(np.array_split(np.arange(30_000), 20))
    blocks = joined([Blocks.of(points[:, own], weights[own], positions[own], 0) for own in cuts])
    assert blocks.shift == 8
    for block in (0, 77, -1):
        own = positions >> 8 == blocks.starts[block] >> 8
        mean = np.average(points[:, own], 1, weights[own])
        squares = (points[:, own] - mean[:, None]) ** 2 @ weights[own]
        np.testing.assert_allclose(blocks.means[block], mean, rtol=1e-14)
        np.testing.assert_allclose(blocks.squares[block], squares, rtol=1e-7)


def recorded(values, shares, steps):
    step = np.random.default_rng(1).choice(steps, len(values), p=shares)
    return np.round(values / step) * step


AGES, HEIGHTS = stats.gamma(9, scale=5), stats.norm(170, 9)
HEAPED = {
    "equal heaps": (stats.uniform(0, 100), lambda x: recorded(x, [0.5, 0.5], [0.1, 10])),
    "fives and tens": (AGES, lambda x: recorded(x, [0.5, 0.3, 0.2], [1, 5, 10])),
    "a few fives": (AGES, lambda x: recorded(x, [0.9, 0.1], [1, 5])),
    "fives among exact values": (AGES, lambda x: recorded(x, [0.7, 0.3], [1e-12, 5])),
    "some inches": (HEIGHTS, lambda x: recorded(x, [0.4, 0.6], [0.1, 2.54]).round(1)),
    "all inches, in whole cm": (HEIGHTS, lambda x: recorded(x, [1], [2.54]).round()),
}


@pytest.mark.parametrize("size", [2**18, 2**13])
@pytest.mark.parametrize("name", HEAPED)
def test_heaps_are_spread_back_to_the_law(name, size):
    law, record = HEAPED[name]
    rows = record(law.rvs(40_000, random_state=0))
    sample = sample_of(rows, size=size)
    values = sample.spread(batch_of(rows), 0)[0]
    assert sample.worth == pytest.approx(40_000, rel=0.02)
    np.testing.assert_allclose(np.histogram(law.cdf(values), 40, (0, 1))[0][2:-2], 1000, rtol=0.2)
    assert values.std() == pytest.approx(law.std(), rel=0.025)


def test_heights_from_inches_give_one_hump():
    heights = HEIGHTS.rvs(600, random_state=0)
    masses = np.random.default_rng(2).normal(0.4 * heights, 6).round(1)
    rows = np.c_[HEAPED["some inches"][1](heights), masses]
    curve = MAPDensity().fit(rows).density_.marginal([0]).pdf(np.c_[150:190:0.05])
    assert len(signal.find_peaks(curve, prominence=0.01 * curve.max())[0]) == 1


def test_zeros_among_heaps_stay_where_they_are():
    ages = HEAPED["fives and tens"][1](AGES.rvs(10_000, random_state=0))
    sample = sample_of(np.r_[np.zeros(3000), ages])
    assert np.sum(sample.completion.codings[0].decode(sample.points[0]) == 0) == 3000


@pytest.mark.parametrize("step", [0.001, 0.02, 0.5])
def test_plain_rounding_is_no_heaping(step):
    for seed in range(10):
        sample = sample_of(np.round(chain(5000, 2, 0, seed=seed) / step))
        assert not any(own and own.heaps for own in sample.steps)


def test_heaps_are_not_spread_towards_other_clusters():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(0, 1, 14_000), rng.normal(8, 1, 6000), rng.normal(3000, 0.5, 60)]
    rows = recorded(values, [0.7, 0.3], [0.14, 0.7])
    edges = [-5, -1.05, 1.05, 4, 6.65, 9.45, 13, 2995, 3005]
    found, wanted = (np.histogram(own, edges)[0] for own in (sample_of(rows).points, rows))
    np.testing.assert_allclose(found, wanted, rtol=0.12)

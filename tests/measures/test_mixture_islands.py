"""Small separate clusters keep their mass, and clusters far apart keep their shape."""

import numpy as np
import pytest
from based import first_stage, fitted_base, mass_within
from scipy import stats
from scipy.special import logsumexp

from mpimap.data.domain import Batch


def with_cluster(bulk, centre, width, rng, count=20):
    cluster = rng.normal(centre, width, (count, len(centre)))
    return rng.permutation(np.r_[bulk, cluster]), np.array(centre, float)


@pytest.mark.parametrize(
    ("count", "dimension", "sampled"),
    [
        (300, 2, 2**18),
        (20_000, 2, 2**18),
        (2000, 10, 2**18),
        (500_000, 2, 5000),
        (200_000, 10, 5000),
    ],
)
def test_twenty_rows_keep_their_mass(count, dimension, sampled):
    rng = np.random.default_rng(count)
    centre = [8, 8] + [0] * (dimension - 2)
    rows, centre = with_cluster(rng.normal(size=(count, dimension)), centre, 0.7, rng)
    mass = mass_within(fitted_base(rows, sampled=sampled), centre - 3, centre + 3)
    assert mass * len(rows) == pytest.approx(20, rel=0.15)


def test_a_cluster_beside_skewed_columns():
    rng = np.random.default_rng(0)
    rows, centre = with_cluster(rng.lognormal(size=(100_000, 3)), [-3, 5, 5], 0.2, rng)
    mass = mass_within(fitted_base(rows, sampled=4000), centre - 1, centre + 1)
    assert mass * len(rows) == pytest.approx(20, rel=0.15)


def test_a_cluster_is_weighed_by_all_its_rows():
    """The sample has about a dozen of them, and they weigh three times what the others do."""
    rng = np.random.default_rng(0)
    rows, centre = with_cluster(rng.normal(size=(200_000, 2)), [9, -9], 0.5, rng, 300)
    weights = np.where(rows[:, 0] > 6, 3.0, 1.0)
    mass = mass_within(fitted_base(rows, sampled=5000, weights=weights), centre - 3, centre + 3)
    assert mass == pytest.approx(900 / weights.sum(), rel=0.03)


def test_a_cluster_across_the_seam_and_at_a_bound():
    rng = np.random.default_rng(0)
    cluster = np.c_[rng.vonmises(np.pi, 100, 30), rng.exponential(0.2, 30)]
    rows = rng.permutation(np.r_[np.c_[rng.vonmises(0, 10, 5000), rng.normal(8, 1, 5000)], cluster])
    base = fitted_base(rows, bounds={0: (-np.pi, np.pi), 1: (0, None)}, periodic=[0])
    mass = mass_within(base, [2.5, 0], [np.pi, 2]) + mass_within(base, [-np.pi, 0], [-2.5, 2])
    assert mass * len(rows) == pytest.approx(30, rel=0.1)


def test_a_trial_has_not_seen_its_folds_share_of_a_cluster():
    rng = np.random.default_rng(0)
    rows, centre = with_cluster(rng.normal(size=(50_000, 2)), [9, 9], 0.5, rng, 100)
    _, everything = first_stage(rows, sampled=5000)
    held = everything.sample.folds_of(Batch(rows.T, None, np.arange(len(rows)))) == 0
    weights = np.where(held & (rows[:, 0] > 6), 5.0, 1.0)
    bases, _ = first_stage(rows, sampled=5000, weights=weights)
    for base, own in ((bases.trials[0], ~held), (bases.final, held | ~held)):
        share = np.average(rows[own, 0] > 6, weights=weights[own])
        assert mass_within(base, centre - 3, centre + 3) == pytest.approx(share, rel=0.1)


@pytest.mark.parametrize(("dimension", "clusters"), [(1, 2), (2, 2), (3, 5)])
@pytest.mark.parametrize("apart", [1e6, 1e8])
def test_clusters_far_apart_are_resolved(dimension, clusters, apart):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(clusters, dimension)) * apart
    rows, fresh = centres[rng.integers(clusters, size=(2, 3000))] + rng.normal(
        size=(2, 3000, dimension)
    )
    truth = logsumexp(stats.norm.logpdf(fresh[:, None] - centres).sum(2), 1) - np.log(clusters)
    assert np.mean(truth - fitted_base(rows).logpdf(fresh.T.copy())) < 0.02


def test_weights_that_leave_few_rows_to_search():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    base = fitted_base(rows, weights=np.where(np.arange(400) < 20, 1, 1e-12))
    assert mass_within(base, [-5, -5], [5, 5]) == pytest.approx(1, abs=0.05)

"""The benchmarks' truth: each sampler draws from its log density, which integrates to 1."""

import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

from bench import known

DENSITIES = known.KNOWN | known.OTHER_KNOWN


def mass_by_draws(truth, logpdf):
    """The mean of g / p over the draws where p is not small, over the mass that g has there.

    It is 1 for every g only if the draws have exactly the density p, constant included.
    """
    rng = np.random.default_rng(0)
    pilot, rows = truth.sample(1000, rng), truth.sample(60_000, rng)
    floor = np.quantile(logpdf(pilot), 0.05)
    probe = GaussianMixture(8, random_state=0, max_iter=15, tol=0.1).fit(pilot)
    probes = probe.sample(60_000)[0]
    low, high = np.transpose(truth.options.get("bounds", [(-np.inf, np.inf)]))
    inside = (logpdf(probes) > floor) & ((low <= probes) & (probes <= high)).all(1)
    logs = logpdf(rows)
    ratios = np.exp(probe.score_samples(rows) - logs) * (logs > floor)
    return ratios.mean() / inside.mean(), np.hypot(
        stats.sem(ratios), stats.sem(inside)
    ) / inside.mean()


@pytest.mark.parametrize("name", DENSITIES)
def test_the_draws_have_the_stated_density(name):
    mass, error = mass_by_draws(DENSITIES[name], DENSITIES[name].logpdf)
    assert abs(mass - 1) < 4 * error < 0.08


def test_a_wrong_constant_or_shape_is_seen():
    truth = known.KNOWN["beam_2d"]
    for wrong in (lambda x: truth.logpdf(x) + 0.05, lambda x: truth.logpdf(x + 0.05)):
        mass, error = mass_by_draws(truth, wrong)
        assert abs(mass - 1) > 4 * error


def test_blocks_fill_the_table_with_different_rows(monkeypatch):
    monkeypatch.setattr(known, "BLOCK_ROWS", 40)
    train, test = known.draw(known.KNOWN["loop_4d"], 100, 30)
    assert train.shape == (100, 4)
    assert len(np.unique(np.concatenate([train, test]), axis=0)) == 130

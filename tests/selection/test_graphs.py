"""Default fits by splines alone: their graph, their error against the rows, and their rivals."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from bench.known.families import braid, chain, rotated
from mpimap import MAPDensity
from mpimap.quadrature.choice import mesh_fits
from mpimap.selection.budget import Budget

WAVES = chain(4, lambda x: stats.norm(np.cos(2 * x) + x / 2, 0.45))


def draws(law, count, seed=0):
    return law.sample(count, np.random.default_rng(seed))


def error(density, law):
    """The Kullback–Leibler error, as the mean of r − 1 − log r, which has little noise."""
    rows = draws(law, 50_000, seed=99)
    logs = density.logpdf(rows) - law.logpdf(rows)
    return np.mean(np.expm1(logs) - logs)


def terms(density):
    sets = {tuple(np.flatnonzero(part["levels"])) for part in density.report["components"]}
    return {own for own in sets if not any(set(own) < set(other) for other in sets)}


@cache
def waves(count):
    """With its columns shuffled, and a sample that holds few of the rows."""
    return MAPDensity(effort=0.3).fit(draws(WAVES, count)[:, [2, 0, 3, 1]]).density_


def test_a_chain_is_found_and_integrated_exactly():
    density = waves(80_000)
    assert (density.report["base"], density.report["quadrature"]) == ("box", "tensor")
    assert terms(density) == {(1, 3), (0, 3), (0, 2)}
    rows = draws(WAVES, 200_000, seed=1)
    ratios = np.exp(density.logpdf(rows[:, [2, 0, 3, 1]]) - WAVES.logpdf(rows))
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))


def test_rows_beyond_the_sample_go_on_lowering_the_error():
    few, many = (error(waves(count).marginal([1, 3, 0, 2]), WAVES) for count in (80_000, 800_000))
    assert few < 0.004 and many < few / 4


def test_the_fit_has_the_rows_moments():
    density, rows = waves(80_000), draws(WAVES, 80_000)[:, [2, 0, 3, 1]]
    np.testing.assert_allclose(density.mean(), rows.mean(0), atol=0.005)
    np.testing.assert_allclose(density.covariance(), np.cov(rows.T), atol=0.01)


def test_three_columns_that_no_pair_explains_get_one_grid():
    law = braid(3, lambda x, y: stats.norm(np.tanh(x) * y, 0.4))
    density = MAPDensity().fit(draws(law, 70_000)).density_
    assert terms(density) == {(0, 1, 2)} and density.report["base"] == "box"
    assert error(density, law) < 0.004


def test_dense_dependence_is_left_to_the_mixture():
    law = rotated(chain(5, lambda x: stats.norm(np.hypot(1, 2 * x), 0.3)), 0)
    assert MAPDensity(effort=0.3).fit(draws(law, 9000)).density_.report["base"] == "mixture"


@pytest.mark.parametrize(("columns", "memory"), [(8, 0.1), (64, 4)])
def test_a_rings_tables_stay_within_the_memory(columns, memory):
    ring = [tuple(sorted((k, (k + 1) % columns))) for k in range(columns)]
    budget = Budget((11,) * columns, 1e6, 2.6e5, 1, memory).on_one_mesh(ring)
    assert mesh_fits([budget.finest_on(link) for link in ring], memory)

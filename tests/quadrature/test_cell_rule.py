"""The cell rule against closed forms and a dense Gauss rule."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, roots_legendre

from mpimap.backends.pool import Pool
from mpimap.grids.basis import HATS
from mpimap.grids.levels import on_axes, regular_scheme
from mpimap.grids.scattered import Grids, bin_stencil
from mpimap.quadrature.cell_rule import CellRule
from mpimap.quadrature.sampled_cells import log_integral_by_cells


def dense_rule(level, order):
    nodes, weights = roots_legendre(order)
    axes = [((np.c_[: 2**entry] + (nodes + 1) / 2) / 2**entry).ravel() for entry in level]
    points = np.reshape(np.meshgrid(*axes, indexing="ij"), (len(level), -1))
    parts = [np.tile(weights, 2**entry) / 2 ** (entry + 1) for entry in level]
    return points, reduce(np.kron, parts)


@pytest.mark.parametrize("slopes", [(1e-9,), (3000,), (0.1, -30), (200, 3000, -5), (1, 2, 3, -40)])
def test_a_tilted_plane(slopes):
    level = (2, 1, 3, 1)[: len(slopes)]
    lines = [s * np.linspace(0, 1, n) for s, n in zip(slopes, HATS.shape(level), strict=True)]
    exact = sum(max(s, 0) + np.log(-np.expm1(-abs(s)) / abs(s)) for s in slopes)
    found = CellRule(level).weigh(reduce(np.add.outer, lines).ravel(), Pool())[1]
    assert found == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("height", [0.01, 1, 10, 100])
@pytest.mark.parametrize(("level", "order"), [((3,), 100), ((2, 3), 100), ((1, 1, 1), 50)])
def test_a_rough_exponent(level, order, height):
    u = height * np.random.default_rng(0).normal(size=HATS.count(level))
    points, weights = dense_rule(level, order)
    logs = Grids([level], HATS).evaluate(u, points) + np.log(weights)
    rule = CellRule(level)
    masses, log_normaliser = rule.weigh(u, Pool())
    assert log_normaliser == pytest.approx(logsumexp(logs), abs=1e-6)
    assert rule.finer_log_integral(u, Pool()) == pytest.approx(logsumexp(logs), abs=1e-8)
    for coarser in (level, (1,) * len(level), (1,) + (0,) * (len(level) - 1)):
        expected = bin_stencil(HATS, coarser, points, np.exp(logs - logsumexp(logs)))
        assert_allclose(rule.stencil(HATS, coarser, masses, Pool()), expected, atol=2e-5)


@pytest.mark.parametrize("decrement", [1, 1e-4])
def test_a_loosened_rule_keeps_to_its_noise(decrement):
    level = (1, 2, 1, 1)
    u = 5 * np.random.default_rng(0).normal(size=HATS.count(level))
    points, weights = dense_rule(level, 12)
    exact = logsumexp(Grids([level], HATS).evaluate(u, points) + np.log(weights))
    rule = CellRule(level).loosened(decrement)
    assert rule.noise > 10 * CellRule(level).noise
    assert rule.weigh(u, Pool())[1] == pytest.approx(exact, abs=3 * rule.noise)


@pytest.mark.parametrize("needle", [0, 45])
def test_sampled_cells_find_a_needle(needle):
    """u is a sum of functions of one axis, so its integral is a product of closed forms."""
    levels = regular_scheme(4, 5)
    grids, rng = Grids(levels, HATS), np.random.default_rng(0)
    lines = -30 * (np.linspace(0, 1, 33) - rng.uniform(0.4, 0.6, (4, 1))) ** 2
    if needle:
        lines[:, 0], lines[:, 1] = 6, -needle
    values = grids.collect([(on_axes(4, [axis], [5]), line) for axis, line in enumerate(lines)])
    rises = np.abs(np.diff(lines))
    tops = np.maximum(lines[:, 1:], lines[:, :-1])
    exact = logsumexp(tops + np.log(-np.expm1(-rises) / rises / 32), axis=1).sum()
    found, error = log_integral_by_cells(grids, values, 1e-3, [0], Pool())
    assert error < 1.5e-3
    assert found == pytest.approx(exact, abs=4 * error)

"""Newton's method and the four solutions, against a dense solver and closed forms."""

from functools import cache
from importlib.util import find_spec

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp

from mpimap import ConvergenceError
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.grids.basis import HATS
from mpimap.grids.levels import combination_coefficients, regular_scheme
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.quadrature.cell_rule import CellRule
from mpimap.quadrature.choice import OnCells, OnPoints
from mpimap.quadrature.rule import SampledRule
from mpimap.solve import newton
from mpimap.solve.components import solve_components
from mpimap.solve.methods import combine, solve
from mpimap.solve.problem import Problem
from mpimap.solve.schemes import OnePrior

METHODS = ["full", "combination", "opticom", "sparse"]
SOLVERS = ["scipy", *["petsc"] * bool(find_spec("petsc4py"))]
ENDS = [
    ("free",),
    ("zero",),
    ("periodic",),
    ("free", "free"),
    ("zero", "zero"),
    ("periodic", "free"),
    ("zero", "periodic"),
    ("periodic", "periodic"),
    ("free", "periodic", "free"),
    ("zero", "zero", "zero"),
]


def setting(ends):
    return naive.skewed_rows(len(ends)), 5 - len(ends), 0.5 / 3 ** len(ends), 1.7, ends


@cache
def dense_answer(ends, method):
    twin = naive.Problem(*setting(ends), order=6)
    u = twin.solve(method)
    return twin.j(u), twin.logpdf(u, setting(ends)[0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("ends", ENDS, ids="-".join)
def test_each_method_matches_the_dense_solver(ends, method, solver):
    density = naive.fit(*setting(ends), method, solver=solver)
    j, logpdf = dense_answer(ends, method)
    assert density.report["objective"] == pytest.approx(j, abs=1e-5)
    assert_allclose(density.logpdf(setting(ends)[0]), logpdf, atol=2e-3)


@pytest.mark.parametrize("method", ["opticom", "sparse"])
def test_a_rule_of_scattered_points_gives_the_same_solution(method):
    ends = ("periodic", "free")
    rows, level, alpha, beta, _ = setting(ends)
    points, weights = naive.gauss((level, level), 13)  # more points than one block
    rule = SampledRule(np.ascontiguousarray(points.T), np.log(weights))
    levels = regular_scheme(2, level)
    grids = Grids(levels, HATS)
    loads = grids.bin(rows.T, np.full(len(rows), 1 / len(rows)))
    prior = Prior.of(alpha, beta, len(rows), ends)
    problem = Problem(OnePrior(levels, prior), grids, loads, OnPoints(rule), "scipy", newton.TIGHT)
    components = solve_components(problem, list(combination_coefficients(levels)), 1, Pool())
    solution = combine(problem, components, method, Pool())
    assert solution.objective == pytest.approx(dense_answer(ends, method)[0], abs=1e-8)
    assert solution.steps < 10  # a wrong Hessian would still converge, but slowly


def exact_log_integral(u):
    """log ∫ e^u for a piecewise linear u on equal cells."""
    rise = np.maximum(np.abs(np.diff(u)), 1e-12)
    return logsumexp(np.maximum(u[1:], u[:-1]) + np.log(-np.expm1(-rise) / rise / len(rise)))


@pytest.mark.parametrize("method", ["full", "sparse"])
def test_a_very_steep_exponent_has_the_true_minimum(method):
    rows = np.random.default_rng(0).normal(0.5, 0.002, (1000, 1))
    density = naive.fit(rows, 2, 1e-5, 1.0, ("free",), method)
    u = density.logpdf(np.linspace(0, 1, 5)[:, None])
    assert np.abs(np.diff(u)).max() > 100
    assert exact_log_integral(u) == pytest.approx(0, abs=1e-5)

    prior, load = 1e-8 * naive.axis_prior(2, 1.0), naive.hats(2, rows[:, 0]).mean(0)

    def true_j(v):
        return v @ prior @ v / 2 + exact_log_integral(v) - load @ v

    best = minimize(true_j, u - u.mean(), method="Powell", tol=1e-12)
    assert density.report["objective"] == pytest.approx(best.fun, abs=2e-5)


@pytest.mark.parametrize("method", METHODS)
def test_a_steep_ridge_is_normalised(method):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(0.5, 0.004, 1000), rng.beta(2, 3, 1000)]
    density = naive.fit(rows, 2, 1e-4, 1.0, ("free", "free"), method)
    y, weights = naive.gauss([5], 6)
    lines = [density.logpdf(np.c_[np.linspace(0, 1, 5), np.full(5, at)]) for at in y[:, 0]]
    assert np.abs(np.diff(lines)).max() > 50
    assert weights @ np.exp([exact_log_integral(u) for u in lines]) == pytest.approx(1, abs=2e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("method", ["full", "sparse"])
@pytest.mark.parametrize("ends", [("free", "free"), ("zero", "zero"), ("periodic", "periodic")])
def test_a_vanishing_prior_gives_maximum_likelihood(ends, method, solver):
    rows = np.random.default_rng(0).beta([1.5, 2], [2, 1.2], (2000, 2))
    density = naive.fit(rows, 2, 1e-13, 1.0, ends, method, solver=solver)
    twin = naive.Problem(rows, 2, 0.0, 1.0, ends)
    assert_allclose(density.logpdf(rows), twin.logpdf(twin.solve(method), rows), atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_running_out_of_steps_is_an_error(method, monkeypatch):
    monkeypatch.setattr(newton, "_MAX_STEPS", 1)
    with pytest.raises(ConvergenceError, match="did not converge"):
        naive.fit(*setting(("free", "free")), method)


@pytest.mark.parametrize("method", ["full", "sparse"])
def test_a_spike_far_narrower_than_a_cell_is_normalised(method):
    density = naive.fit(np.full((50, 1), 0.5), 2, 1e-14, 1.0, ("free",), method)
    u = density.logpdf(np.c_[np.linspace(0, 1, 5)])
    assert u[2] - u[1] > 1e6
    assert exact_log_integral(u) == pytest.approx(0, abs=1e-6)


def test_sampled_points_leave_no_room_for_needles():
    """The points are drawn like the rows, so without the nodes none would be in a corner."""
    rng, levels = np.random.default_rng(0), regular_scheme(4, 2)
    law = stats.multivariate_normal(np.full(4, 0.5), 0.1**2 * (0.7 + 0.3 * np.eye(4)))
    rows, points = (law.rvs(count, rng).clip(0, 1) for count in (100_000, 20_000))
    rule = SampledRule(np.ascontiguousarray(points.T), -law.logpdf(points) - np.log(len(points)))
    grids, prior = Grids(levels, HATS), Prior.of(0.001, 1, len(rows), ("free",) * 4)
    loads = grids.bin(rows.T, np.full(len(rows), 1 / len(rows)))
    problem = Problem(OnePrior(levels, prior), grids, loads, OnCells(1e-8, 4, rule), "scipy", 1e-6)
    solution = solve(problem, "sparse", 1, Journal(), Pool())
    u = Grids([(2,) * 4], HATS).collect(solution.grids.parts(solution.values))
    exact = CellRule((2,) * 4).weigh(u, Pool())[1]
    assert solution.log_normaliser == pytest.approx(exact, abs=0.1)

"""The methods with cubic splines, and terms with their own priors, against a dense solver."""

from functools import reduce

import numpy as np
import pytest
import splines
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, orth

from mpimap import MAPDensity
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.grids.basis import CUBICS
from mpimap.grids.levels import combination_coefficients, regular_scheme
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.quadrature.choice import OnMesh
from mpimap.settings import Settings
from mpimap.solve.methods import solve
from mpimap.solve.problem import Problem
from mpimap.solve.schemes import Additive, Term

ROWS = np.random.default_rng(0).beta([2, 3, 2], [3, 2, 2], (300, 3))
ROWS[:, 1] = (ROWS[:, 1] + 0.4 * ROWS[:, 0]) % 1
LEVEL, ALPHA, BETA = 3, 1e-4, 3.0


def dense_solutions(ends):
    """Each method's coefficients on the full grid, and j."""
    rows, full = ROWS[:, :2], (LEVEL, LEVEL)
    points, weights = splines.gauss(full, 6)
    at_rows, at_points = splines.table(3, full, rows), splines.table(3, full, points)
    prior = ALPHA / len(rows) * BETA**8 * np.kron(*[splines.axis_prior(3, LEVEL, BETA, 2)] * 2)

    def space(level):
        own = reduce(np.kron, map(splines.axis_space, (3, 3), level, ends))
        return np.linalg.lstsq(at_points, splines.table(3, level, points) @ own)[0]

    def best(span):
        c = splines.minimise(at_rows @ span, at_points @ span, weights, span.T @ prior @ span)[0]
        return span @ c

    coefficients = combination_coefficients(regular_scheme(2, LEVEL))
    parts = np.array([best(space(level)) for level in coefficients]).T
    constant = np.ones((len(parts), int("zero" not in ends)))
    solutions = {
        "full": best(space(full)),
        "combination": parts @ list(coefficients.values()),
        "opticom": best(orth(np.hstack([parts, constant]))),
        "sparse": best(orth(np.hstack(list(map(space, coefficients))), 1e-9)),
    }
    return {
        method: at_rows @ c - np.log(weights @ np.exp(at_points @ c))
        for method, c in solutions.items()
    }


@pytest.mark.parametrize("ends", [("free", "free"), ("zero", "zero"), ("free", "periodic")])
def test_each_method_matches_the_dense_solver(ends):
    options = {"base": "uniform", "bounds": (0, 1), "level": LEVEL, "alpha": ALPHA, "beta": BETA}
    options |= {"boundary": ends[0], "periodic": [1] * ("periodic" in ends), "degree": 3}
    for method, expected in dense_solutions(ends).items():
        density = MAPDensity(method=method, **options).fit(ROWS[:, :2]).density_
        assert (density.report["degree"], density.report["quadrature"]) == (3, "tensor")
        assert_allclose(density.logpdf(ROWS[:, :2]), expected, atol=2e-4, err_msg=method)


def test_terms_with_their_own_priors_match_the_dense_solver():
    ends = ("free",) * 3
    terms = [
        Term((2, 1, 0), Prior(1e-3, 4.0, ends, CUBICS, 2)),
        Term((0, 2, 2), Prior(3e-2, 6.0, ends, CUBICS, 3)),
    ]
    scheme, grids = Additive(terms), Grids([(2, 2, 2)], CUBICS)
    loads = grids.bin(ROWS.T, np.full(len(ROWS), 1 / len(ROWS)))
    problem = Problem(scheme, grids, loads, OnMesh(), "scipy", 1e-11)
    solution = solve(problem, "sparse", 1, Journal(), Pool())

    priors = {term.level: term.prior for term in terms} | {(0, 1, 0): terms[0].prior}
    blocks = [
        p.strength
        * reduce(np.kron, [splines.axis_prior(3, k, p.beta, p.order) for k in level if k])
        for level, p in priors.items()
    ]
    points, weights = splines.gauss((2, 2, 2), 8)
    at_rows, at_points = (
        np.hstack([splines.table(3, k, x) for k in priors]) for x in (ROWS, points)
    )
    c, j = splines.minimise(at_rows, at_points, weights, block_diag(*blocks))
    assert solution.objective == pytest.approx(j, abs=1e-7)
    assert 0 <= solution.duality_gap < 1e-8
    found = solution.grids.evaluate(solution.values, ROWS.T) - solution.log_normaliser
    assert_allclose(found, at_rows @ c - np.log(weights @ np.exp(at_points @ c)), atol=1e-4)


@pytest.mark.parametrize(("level", "beta"), [(10, 0.1), (8, 0.01)])
def test_a_small_beta_on_a_fine_grid_gives_the_full_grids_solution(level, beta):
    given = {
        "level": level,
        "alpha": 0.01,
        "beta": beta,
        "degree": 3,
        "base": "uniform",
        "bounds": (0, 1),
    }
    sparse, full = (
        MAPDensity(method=method, **given).fit(ROWS[:, :1]).density_.report["objective"]
        for method in ("sparse", "full")
    )
    assert sparse == pytest.approx(full, abs=1e-5)


def test_a_beta_whose_power_overflows_is_refused():
    with pytest.raises(InputError, match="too far from 1 for 64 columns"):
        Prior.of(1.0, 20.0, 1e3, ("free",) * 64, CUBICS)


@pytest.mark.parametrize("given", [{"boundary": "zero"}, {"method": "full"}, {"method": "linear"}])
def test_the_papers_prior_keeps_its_hats(given):
    assert Settings(**given).basis_degree == 1

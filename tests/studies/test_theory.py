"""The linearised estimator, the kernel, the dual, the projection and the distances."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import null_space

import mpimap
from mpimap import InputError
from mpimap.grids.prior import Prior
from mpimap.grids.reproducing import axis_inverse
from mpimap.solve import components, opticom
from mpimap.solve.objective import evaluate

ENDS = [("free", "free"), ("zero", "zero"), ("periodic", "free")]
SQUARE = [(0, 1)] * 2
ROWS = naive.skewed_rows(2)


@pytest.mark.parametrize("ends", ENDS)
def test_linear_is_one_linear_solve(ends):
    twin = naive.Problem(ROWS, 3, 0.5, 2.0, ends)
    means = twin.weights @ twin.table
    basis, table, load = twin.sparse_space(), twin.table, twin.load
    if "zero" in ends:  # the space has no constant, so it is u less its mean that has mean zero
        table, load = table - means, load - means
    else:
        basis = basis @ null_space([means @ basis])
    matrix = basis.T @ (twin.prior + table.T * twin.weights @ table) @ basis
    u = basis @ np.linalg.solve(matrix, basis.T @ load)
    density = naive.fit(ROWS, 3, 0.5, 2.0, ends, "linear")
    assert_allclose(density.logpdf(ROWS), twin.logpdf(u, ROWS), atol=2e-5)
    assert density.report["objective"] == pytest.approx(twin.j(u), abs=2e-5)


@pytest.mark.parametrize("ends", ENDS)
def test_linear_errs_by_the_square_of_u(ends):
    def error(alpha):
        pair = [naive.fit(ROWS, 3, alpha, 2.0, ends, m).logpdf(ROWS) for m in ("linear", "sparse")]
        return np.ptp(pair[0] - pair[1]) / np.ptp(pair[1])

    assert error(400) / error(800) == pytest.approx(4, rel=0.1)  # u ∝ 1/α, and R⁻¹ acts once more


def test_the_kernel_is_the_product_of_the_published_formula():
    x, y, beta = np.array([0.7, 0.9]), np.array([0.2, 0.4]), 3.0
    expected = np.prod(np.sinh(beta * (1 - x)) * np.sinh(beta * y) / (beta * np.sinh(beta)))
    found = mpimap.reproducing_kernel([x, y], [x, y], beta=beta, boundary="zero")
    assert_allclose([found[0, 1], found[1, 0]], expected)
    assert mpimap.reproducing_kernel([0.5], [0.5], beta=1e5) == pytest.approx(0.5e-5)


@pytest.mark.parametrize("end", ["free", "zero", "periodic"])
def test_the_grid_kernel_converges_to_the_closed_form_with_order_two(end):
    x = np.linspace(0, 1, 9)
    exact = mpimap.reproducing_kernel(x, x, beta=3.0, **naive.boundary_options([end]))
    errors = []
    for level in (4, 5, 6):
        hats = naive.hats(level, x)
        errors.append(
            np.abs(hats @ axis_inverse(Prior(1, 3.0, ()), level, end)(hats.T) / 9 - exact).max()
        )
    assert_allclose(np.divide(errors[:-1], errors[1:]), 4, rtol=0.01)


def dual(z, ends, method):
    options = {"alpha": 20.0, "beta": 2.0, "method": method, **naive.boundary_options(ends)}
    return mpimap.dual_objective(z, ROWS, SQUARE, 3, **options)


@pytest.mark.parametrize("method", ["full", "sparse"])
@pytest.mark.parametrize("ends", ENDS)
def test_the_dual_is_below_j_for_any_pair_and_meets_it_at_the_solution(ends, method):
    twin, rng = naive.Problem(ROWS, 3, 20.0, 2.0, ends, order=4), np.random.default_rng(0)
    basis = twin.space(twin.grid) if method == "full" else twin.sparse_space()
    best, density = twin.solve(method), naive.fit(ROWS, 3, 20.0, 2.0, ends, method)
    assert dual(density, ends, method) == pytest.approx(twin.j(best), abs=1e-7)
    for size in (0.01, 0.1, 3):
        wave = rng.normal(0, 5, 2)

        def z(rows, size=size, wave=wave):
            return density.pdf(rows) * np.exp(size * np.sin(rows @ wave))

        u = best + size * basis @ rng.normal(size=basis.shape[1])
        assert dual(z, ends, method) < twin.j(best) < twin.j(u)


@pytest.mark.parametrize("end", ["free", "zero", "periodic"])
def test_the_solution_satisfies_the_integral_equation(end):
    rows, alpha, x = naive.skewed_rows(1, 100), 2.0, np.linspace(0, 1, 33)
    options = {"beta": 3.0, **naive.boundary_options([end])}
    y, weights = naive.gauss([9], 3)

    def residual(level):
        f = naive.fit(rows, level, alpha, 3.0, (end,), "full")
        pull = mpimap.reproducing_kernel(x, rows, **options).mean(1)
        pull -= mpimap.reproducing_kernel(x, y, **options) @ (weights * f.pdf(y))
        return np.ptp(f.logpdf(x[:, None]) - len(rows) / alpha * pull)  # A(u) is the constant

    assert residual(9) < min(1e-4, residual(5) / 50)


@pytest.mark.parametrize("method", ["full", "opticom", "sparse"])
@pytest.mark.parametrize("ends", ENDS)
def test_the_reported_gap_bounds_the_excess_of_j(ends, method, monkeypatch):
    arguments = (ROWS, 3, 200.0, 2.0, ends, method)
    best = naive.fit(*arguments).report
    assert 0 <= best["duality_gap"] < 1e-10
    newton = components.newton

    def stop_short(space, *rest):
        found = newton(space, *rest)
        is_component = method != "full" and hasattr(space, "level")
        short = evaluate(space, 0.7 * found.at.coefficients)
        return found if is_component else replace(found, at=short)

    for module in (components, opticom):
        monkeypatch.setattr(module, "newton", stop_short)
    early = naive.fit(*arguments).report
    excess = early["objective"] - best["objective"]
    # The prior is strong, so the bound is sharp too.
    assert 1e-5 < excess <= early["duality_gap"] < 1.5 * excess


@pytest.mark.parametrize("method", ["combination", "linear"])
def test_a_method_that_does_not_minimise_j_reports_no_gap(method):
    assert naive.fit(ROWS, 2, 1.0, 2.0, ENDS[0], method).report["duality_gap"] is None


@pytest.mark.parametrize("method", ["full", "sparse"])
@pytest.mark.parametrize("ends", ENDS)
def test_projection_matches_the_dense_solver(ends, method):
    def pdf(rows):
        return 7 * np.exp(np.sin(5 * rows[:, 0] * rows[:, 1]) + rows[:, 0])

    twin = naive.Problem(ROWS, 3, 0.0, 1.0, ends)
    masses = twin.weights * pdf(twin.points) / (twin.weights @ pdf(twin.points))
    twin.load = masses @ twin.table
    u = twin.solve(method)
    projection = mpimap.project(pdf, SQUARE, 3, method=method, **naive.boundary_options(ends))
    assert_allclose(projection.logpdf(ROWS), twin.logpdf(u, ROWS), atol=1e-3)
    divergence = masses @ (np.log(masses / twin.weights) - twin.logpdf(u, twin.points))
    assert projection.report["divergence"] == pytest.approx(divergence, abs=1e-5)


@pytest.mark.parametrize("dimension", [1, 3, 5])
def test_projection_keeps_a_member_of_its_space_on_any_box(dimension):
    law = stats.truncexpon(2, loc=-1, scale=3)

    def pdf(rows):
        return np.exp(-rows.sum(1) / 3) * law.pdf(0) ** dimension

    projection = mpimap.project(pdf, [(-1, 5)] * dimension, 1)
    rows = law.rvs((50, dimension), random_state=0)
    errors = projection.logpdf(rows) - law.logpdf(rows).sum(1)
    assert np.ptp(errors) < 1e-4
    assert abs(errors.mean()) < min(1e-5 + 5 * projection.report["normaliser_error"], 0.01)


def test_projection_of_a_density_that_vanishes_on_half_of_the_box():
    projection = mpimap.project(lambda rows: rows[:, 0] < 0.5, [(0, 1)], 5)
    assert_allclose(projection.pdf([[0.1], [0.3], [0.6], [0.9]]), [2, 2, 0, 0], atol=1e-2)


def test_a_projection_is_a_whole_density(cli):
    mpimap.project(lambda rows: np.exp(rows.sum(1)), SQUARE, 2).save("p.h5")
    marginal = mpimap.load("p.h5").marginal([1])
    assert mpimap.distances(marginal, lambda rows: np.exp(rows) / (np.e - 1)).l1 < 1e-4
    assert "projection" in cli("info", "p.h5").out


@pytest.mark.parametrize(("boundary", "wave"), [("free", np.cos), ("zero", np.sin)])
def test_distances_of_an_eigenfunction(boundary, wave):
    def rippled(rows):
        return 1 / 6 + 0.1 * wave(np.pi * rows[:, 0]) * wave(np.pi * rows[:, 1] / 3)

    box = [(0, 2), (0, 3)]
    found = mpimap.distances(rippled, lambda x: 0 * x[:, 0] + 1 / 6, box, beta=2, boundary=boundary)
    dual_norm = 0.3 / np.sqrt((4 * np.pi**2 + 4) * (np.pi**2 + 4))
    assert_allclose(found[:3], [0.6 * (2 / np.pi) ** 2, 0.05 * np.sqrt(6), dual_norm], rtol=1e-3)
    assert found.quadrature_error < 1e-3


def test_distances_in_five_dimensions():
    found = mpimap.distances(lambda x: 2 * x[:, 4], lambda x: 1 + 0 * x[:, 0], [(0, 1)] * 5)
    assert_allclose(found[:3], [1 / 2, 3**-0.5, np.nan], rtol=1e-3)


def test_distances_over_an_unbounded_support():
    rows = np.random.default_rng(0).normal(5, 2, (500, 1))
    fitted, law = mpimap.MAPDensity(effort=0.1).fit(rows).density_, stats.norm(5, 2)
    x, step = np.linspace(-60, 70, 50_001, retstep=True)
    error = fitted.pdf(x[:, None]) - law.pdf(x)
    expected = np.abs(error).sum() * step, np.sqrt(error @ error * step)
    assert_allclose(mpimap.distances(law.pdf, fitted)[:2], expected, rtol=0.01)


def flat(rows):
    return np.ones(len(rows))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mpimap.project(lambda x: x[:, 0] - 0.5, SQUARE, 2), "not negative"),
        (lambda: mpimap.project(lambda x: x[:, 0] * np.nan, SQUARE, 2), "is nan at"),
        (lambda: mpimap.project(lambda x: x, SQUARE, 2), "one value for each row"),
        (lambda: mpimap.project(lambda x: 0 * x, [(0, 1)], 2), "zero wherever"),
        (lambda: mpimap.project(3.0, SQUARE, 2), "a Density or a function"),
        (lambda: mpimap.project(flat, [(0, None)], 2), "bounds must be"),
        (lambda: mpimap.project(flat, SQUARE, 0), "level must be"),
        (lambda: mpimap.project(flat, SQUARE, 2, method="linear"), "method must be"),
        (lambda: mpimap.project(flat, SQUARE, 2, periodic=[2]), "periodic must"),
        (lambda: mpimap.project(flat, [(0, 1)] * 4, 9, method="full"), "too large"),
        (lambda: mpimap.distances(flat, flat), "give bounds"),
        (lambda: mpimap.distances(mpimap.project(flat, SQUARE, 1), flat, (0, 1)), "same number"),
        (lambda: mpimap.reproducing_kernel([1.5], [0.5]), "unit cube"),
        (lambda: mpimap.dual_objective(flat, ROWS + 1, SQUARE, 2, alpha=1, beta=1), "outside"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(("dimension", "level"), [(1, 9), (2, 5)])
def test_a_projection_converges_where_the_density_all_but_vanishes(dimension, level):
    def pdf(rows):
        return np.exp(-50 * ((rows - 0.5) ** 2).sum(1))

    density = mpimap.project(pdf, [(0, 1)] * dimension, level, method="full", boundary="zero")
    peak = (50 / np.pi) ** (dimension / 2)
    assert density.pdf(np.full((1, dimension), 0.5))[0] == pytest.approx(peak, rel=0.02)

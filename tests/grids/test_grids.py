"""Splines, index sets, priors and rules, against naive twins and closed forms."""

from functools import reduce
from itertools import product

import naive
import numpy as np
import pytest
import splines
from numpy.testing import assert_allclose

from mpimap.grids import levels as index_sets
from mpimap.grids.basis import CUBICS, HATS
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids, bin_stencil
from mpimap.grids.sparse_basis import SparseBasis, Synthesis

SETS = [
    [(9,)],
    [(3, 1), (2, 2), (1, 3)],
    [(2, 3, 1), (0, 0, 4), (3, 0, 2)],
    [(1, 2, 1, 2), (0, 5, 0, 0)],
    [(0, 2, 0, 0, 0, 3), (1, 1, 1, 1, 1, 0)],
]


def awkward_rows(dimension):
    """More rows than a kernel's block, with corners, faces and nodes among them."""
    rng = np.random.default_rng(dimension)
    return np.vstack([rng.random((601, dimension)), rng.integers(0, 5, (100, dimension)) / 4])


each_basis = pytest.mark.parametrize("basis", [HATS, CUBICS], ids=["hats", "cubics"])


def dense(basis, level, stencil):
    rows, columns, places = zip(*(basis.neighbours(entry) for entry in level if entry), strict=True)
    shape = basis.shape(level)
    matrix = np.zeros(shape * 2)
    own = stencil.reshape([basis.products.length(entry) for entry in level if entry])
    matrix[*np.ix_(*rows), *np.ix_(*columns)] = own[np.ix_(*places)]
    return matrix.reshape(np.prod(shape), -1)


@each_basis
@pytest.mark.parametrize("levels", SETS)
def test_binning_and_evaluation_match_scipys_splines(basis, levels):
    rows, grids, rng = awkward_rows(len(levels[0])), Grids(levels, basis), np.random.default_rng(0)
    table = np.hstack([splines.table(basis.degree, level, rows) for level in levels])
    weights, values = rng.random(len(rows)), rng.normal(size=grids.size)
    assert_allclose(grids.bin(rows.T, weights), weights @ table, atol=1e-12)
    assert_allclose(grids.evaluate(values, rows.T), table @ values, atol=1e-12)
    groups = rng.integers(3, size=len(rows))
    by_group = grids.bin(rows.T, weights, np.zeros((3, grids.size)), groups)
    assert_allclose(by_group, (np.c_[:3] == groups) * weights @ table, atol=1e-12)


@each_basis
@pytest.mark.parametrize("level", [(4,), (2, 3), (2, 0, 1), (1, 2, 2)])
def test_a_binned_stencil_is_the_matrix_of_second_moments(basis, level):
    rows = awkward_rows(len(level))
    table, weights = splines.table(basis.degree, level, rows), np.random.default_rng(0).random(701)
    stencil = bin_stencil(basis, level, np.ascontiguousarray(rows.T), weights)
    assert_allclose(dense(basis, level, stencil), table.T * weights @ table, atol=1e-11)


@each_basis
@pytest.mark.parametrize(
    ("fine", "coarse"),
    [((10,), (8,)), ((9,), (1,)), ((3, 4), (3, 1)), ((2, 3, 2), (1, 0, 2)), ((0, 3, 2), (0, 2, 0))],
)
def test_restriction_and_prolongation_are_exact(basis, fine, coarse):
    rows = awkward_rows(len(fine))
    on_fine, on_coarse = (splines.table(basis.degree, level, rows) for level in (fine, coarse))
    assert_allclose(basis.restrict(on_fine.sum(0), fine, coarse), on_coarse.sum(0), atol=1e-10)
    values = np.random.default_rng(0).normal(size=on_coarse.shape[1])
    assert_allclose(on_fine @ basis.prolong(values, coarse, fine), on_coarse @ values, atol=1e-12)


@pytest.mark.parametrize(("dimension", "level"), list(product([1, 2, 3, 4], [1, 2, 3, 5])))
def test_coefficients_of_the_regular_scheme(dimension, level):
    found = index_sets.combination_coefficients(index_sets.regular_scheme(dimension, level))
    assert found == naive.scheme(dimension, level)


@pytest.mark.parametrize("seed", range(20))
def test_coefficients_of_any_downward_closed_set(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(2, 5)
    tops = [tuple(row) for row in rng.integers(0, 4, (rng.integers(2, 7), d)).tolist()]
    closure = {level for top in tops for level in product(*(range(k + 1) for k in top))}
    shifts = list(product([0, 1], repeat=d))
    expected = {
        level: sum((-1) ** sum(z) for z in shifts if tuple(np.add(level, z)) in closure)
        for level in closure
    }
    expected = {level: weight for level, weight in expected.items() if weight and any(level)}
    assert index_sets.combination_coefficients(tops) == expected


@pytest.mark.parametrize(("basis", "order"), [(HATS, 1), (CUBICS, 2), (CUBICS, 3)])
@pytest.mark.parametrize("level", [(3,), (2, 3), (1, 2, 2)])
def test_the_prior_is_the_tensor_product(basis, order, level):
    prior = Prior(0.3, 6.5, ("free",) * len(level), basis, order)
    matrix = 0.3 * reduce(np.kron, [splines.axis_prior(basis.degree, k, 6.5, order) for k in level])
    values = np.random.default_rng(0).normal(size=len(matrix))
    assert_allclose(dense(basis, level, prior.stencil(level)), matrix, atol=1e-10)
    assert_allclose(prior.times(level, values), matrix @ values, atol=1e-10)


def test_alpha_stands_once_in_front():
    prior, values = Prior.of(0.3, 2.5, 70, ("free",) * 2), np.random.default_rng(0).normal(size=45)
    matrix = 0.3 / 70 * np.kron(naive.axis_prior(2, 2.5), naive.axis_prior(3, 2.5))
    assert_allclose(prior.times((2, 3), values), matrix @ values, atol=1e-10)
    assert prior.alpha(70) == pytest.approx(0.3)


@pytest.mark.parametrize("ends", [("free", "free"), ("zero", "zero"), ("periodic", "free")])
def test_the_sparse_basis_is_orthonormal_and_spans_the_components(ends):
    twin = naive.Problem(np.full((1, 2), 0.5), 3, 1.0, 2.0, ends, order=2)
    prior = Prior.of(1.0, 2.0, 1, ends)
    basis = SparseBasis(index_sets.regular_scheme(2, 3), prior)
    synthesis = Synthesis(basis, Grids([(3, 3)], HATS))
    functions = np.array([synthesis.values(unit) for unit in np.eye(basis.size)[1:]]).T
    gram = functions.T @ twin.prior @ functions
    assert_allclose(gram, prior.strength * np.eye(len(gram)), atol=1e-9)
    space = twin.sparse_space()
    assert_allclose(space @ (space.T @ functions), functions, atol=1e-10)
    assert space.shape[1] - len(gram) == ("zero" not in ends)  # the constant is left out

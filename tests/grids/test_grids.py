"""Hats, index sets, priors and rules, against naive twins and closed forms."""

from functools import reduce
from itertools import product

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mpimap.grids import levels as index_sets
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids, bin_stencil
from mpimap.grids.sparse_basis import SparseBasis, Synthesis
from mpimap.grids.tensor import multiplier, prolong, restrict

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


@pytest.mark.parametrize("levels", SETS)
def test_binning_and_evaluation_match_dense_hats(levels):
    rows, grids, rng = awkward_rows(len(levels[0])), Grids(levels), np.random.default_rng(0)
    table = np.hstack([naive.tensor_hats(level, rows) for level in levels])
    weights, values = rng.random(len(rows)), rng.normal(size=grids.size)
    assert_allclose(grids.bin(rows.T, weights), weights @ table, atol=1e-12)
    assert_allclose(grids.evaluate(values, rows.T), table @ values, atol=1e-12)


@pytest.mark.parametrize("level", [(4,), (2, 3), (2, 0, 1), (1, 2, 2)])
def test_a_binned_stencil_is_the_matrix_of_second_moments(level):
    rows, rng = awkward_rows(len(level)), np.random.default_rng(0)
    table, weights = naive.tensor_hats(level, rows), rng.random(len(rows))
    values = rng.normal(size=table.shape[1])
    stencil = bin_stencil(level, np.ascontiguousarray(rows.T), weights)
    found = multiplier(index_sets.node_shape(level), stencil)(values)
    assert_allclose(found, table.T * weights @ table @ values, atol=1e-11)


@pytest.mark.parametrize(
    ("fine", "coarse"),
    [((10,), (8,)), ((9,), (1,)), ((3, 4), (3, 1)), ((2, 3, 2), (1, 0, 2)), ((0, 3, 2), (0, 2, 0))],
)
def test_restriction_and_prolongation_are_exact(fine, coarse):
    rows = awkward_rows(len(fine))
    on_fine, on_coarse = naive.tensor_hats(fine, rows), naive.tensor_hats(coarse, rows)
    assert_allclose(restrict(on_fine.sum(0), fine, coarse), on_coarse.sum(0), atol=1e-10)
    values = np.random.default_rng(0).normal(size=on_coarse.shape[1])
    assert_allclose(on_fine @ prolong(values, coarse, fine), on_coarse @ values, atol=1e-12)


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


@pytest.mark.parametrize("level", [(3,), (2, 3), (1, 2, 2)])
def test_the_prior_is_the_tensor_product(level):
    alpha, beta, rows = 0.3, 2.5, 70
    dense = alpha / rows * reduce(np.kron, [naive.axis_prior(entry, beta) for entry in level])
    stencil = Prior.of(alpha, beta, rows, ("free",) * len(level)).stencil(level)
    values = np.random.default_rng(0).normal(size=len(dense))
    found = multiplier(index_sets.node_shape(level), stencil)(values)
    assert_allclose(found, dense @ values, atol=1e-10)


@pytest.mark.parametrize("ends", [("free", "free"), ("zero", "zero"), ("periodic", "free")])
def test_the_sparse_basis_is_orthonormal_and_spans_the_components(ends):
    twin = naive.Problem(np.full((1, 2), 0.5), 3, 1.0, 2.0, ends, order=2)
    prior = Prior.of(1.0, 2.0, 1, ends)
    basis = SparseBasis(index_sets.regular_scheme(2, 3), prior)
    synthesis = Synthesis(basis, Grids([(3, 3)]))
    functions = np.array([synthesis.values(unit) for unit in np.eye(basis.size)[1:]]).T
    gram = functions.T @ twin.prior @ functions
    assert_allclose(gram, prior.strength * np.eye(len(gram)), atol=1e-9)
    space = twin.sparse_space()
    assert_allclose(space @ (space.T @ functions), functions, atol=1e-10)
    assert space.shape[1] - len(gram) == ("zero" not in ends)  # the constant is left out

"""Variable elimination on random graphs, against one table of all the variables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from mpimap.quadrature.elimination import (
    Beliefs,
    buckets,
    narrowed,
    summed_out,
    table_entries,
    widened,
)

WHOLE = tuple(range(6))


def random_tables(seed, height):
    rng = np.random.default_rng(seed)
    sizes = dict(enumerate(rng.integers(1, 5, len(WHOLE))))
    scopes = [
        tuple(sorted(rng.choice(WHOLE, k, replace=False))) for k in rng.integers(2, 4, seed % 6)
    ]
    scopes += [(variable,) for variable in WHOLE]
    draw = lambda: [(s, height * rng.normal(size=[sizes[k] for k in s])) for s in scopes]  # noqa: E731
    return sizes, draw(), draw()


def added(tables, scope=WHOLE):
    return sum(widened(table, own, scope) for own, table in tables)


@pytest.mark.parametrize("height", [1, 20])
@pytest.mark.parametrize("seed", range(18))
def test_sums_marginals_and_second_moments(seed, height):
    sizes, logs, function = random_tables(seed, height)
    beliefs = Beliefs(buckets([scope for scope, _ in logs], sizes), logs)
    assert beliefs.log_total == pytest.approx(logsumexp(added(logs)))
    masses, weighted = np.exp(added(logs) - beliefs.log_total), beliefs.weighted(function)
    for scope, _ in logs:
        assert_allclose(
            beliefs.on(scope, beliefs.masses), narrowed(masses, WHOLE, scope), atol=1e-12
        )
        expected = narrowed(masses * added(function), WHOLE, scope)
        assert_allclose(beliefs.on(scope, weighted), expected, atol=1e-9)
    wide = [widened(table, scope, WHOLE) for scope, table in function]
    expected = [[np.sum(masses * one * other) for one in wide] for other in wide]
    assert_allclose(beliefs.products(function), expected, atol=1e-9)
    kept = (1, 4)
    found = added(summed_out(logs, kept), kept)
    assert_allclose(found, logsumexp(added(logs), (0, 2, 3, 5)), atol=1e-9)


def test_a_tree_costs_in_proportion_to_its_links():
    sizes, links = dict.fromkeys(range(40), 100), [((k - 1) // 2, k) for k in range(1, 40)]
    assert table_entries(buckets(links, sizes), sizes) == 39 * 100**2


@pytest.mark.parametrize("links", [3, 20, 60])
def test_a_hub_whose_own_table_cancels_those_of_its_links(links):
    line = np.linspace(-8, 8, 81)
    hub, leaf = line[:, None], line[None]
    link = -(hub**2) / 2 - (leaf - hub / 2) ** 2 / 2
    tables = [((0, k), link) for k in range(1, links + 1)] + [((0,), (links - 1) * line**2 / 2)]
    logs = sum(table for _, table in summed_out(tables, [links]))
    middle = slice(20, 61)
    assert_allclose((logs - logs.max())[middle], -(line[middle] ** 2) / 2.5, atol=1e-3)

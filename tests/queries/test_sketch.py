"""Marginals from shared draws, against closed forms and dense quadrature."""

import models
import numpy as np
import pytest

awkward = pytest.fixture(models.awkward, scope="module", name="awkward")


def summed(density, places, rows):
    """The marginal by the midpoint rule on the other columns."""
    others = [k for k in range(len(density.columns)) if k not in places]
    nodes, volume = models.midpoints([density.bounds[k] for k in others], 40)
    points = np.c_[rows.repeat(len(nodes), 0), np.tile(nodes, (len(rows), 1))]
    heights = density.pdf(points[:, np.argsort([*places, *others])])
    return np.log(heights.reshape(len(rows), -1).sum(1) * volume)


@pytest.mark.parametrize(
    ("given", "places"), [({}, [0]), ({}, [2]), ({}, [2, 0]), ({}, [0, 1]), ({"z": 1.0}, [1])]
)
def test_bounds_and_grids_on_hidden_columns_count(awkward, given, places):
    density = awkward.conditional(given)
    rows = density.sample(200, 0)[:, places]
    errors = density.sketch().marginal(places)(rows) - summed(density, places, rows)
    assert np.sqrt(np.mean(errors**2)) < 0.015 * len(places)


@pytest.mark.parametrize(("guided", "tolerance"), [(True, 0.05), (False, 1e-3)])
def test_a_product_base_with_a_guide_or_by_elimination(guided, tolerance):
    sketch = models.exponentials([3, 6, 2, 9], guided, level=7).sketch()
    first, second = models.exponential(6), models.exponential(9)
    rows = np.c_[first.rvs(300, random_state=0), second.rvs(300, random_state=1)]
    logpdf = sketch.marginal([1, 3])
    errors = logpdf(rows) - first.logpdf(rows[:, 0]) - second.logpdf(rows[:, 1])
    assert np.median(np.abs(errors)) < tolerance
    assert logpdf(np.array([[0.5, 1.1]])) == -np.inf

"""The reference objectives, the order of the methods, and the published convergence."""

import csv
from functools import cache
from pathlib import Path

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpimap

DATA = Path(__file__).parents[1] / "data"
REFERENCE = {
    (row.pop("data"), int(row.pop("level"))): row
    for row in csv.DictReader((DATA / "objectives.csv").read_text().splitlines())
}
DEAREST = ("correlated_3d.csv", 5, "full")


@cache
def rows_of(name):
    return np.loadtxt(DATA / name, delimiter=",", skiprows=1)


@cache
def report(name, level, method):
    rows = rows_of(name)
    return naive.fit(rows, level, 0.01, 1.0, ("free",) * rows.shape[1], method).report


def j(name, level, method):
    if method == "best_component":
        return min(part["objective"] for part in report(name, level, "combination")["components"])
    return report(name, level, method)["objective"]


@pytest.mark.parametrize(
    ("name", "level", "method"),
    [
        pytest.param(*case, method, marks=[pytest.mark.slow] * ((*case, method) == DEAREST))
        for case, row in REFERENCE.items()
        for method in row
    ],
)
def test_reference_objective(name, level, method):
    assert j(name, level, method) == pytest.approx(float(REFERENCE[name, level][method]), abs=1e-4)


@pytest.mark.parametrize(("name", "level"), REFERENCE)
def test_the_methods_are_in_order(name, level):
    if (name, level, "full") != DEAREST:
        assert j(name, level, "full") < j(name, level, "sparse")
    assert j(name, level, "sparse") < j(name, level, "opticom")
    assert j(name, level, "opticom") < j(name, level, "combination")
    assert j(name, level, "opticom") < j(name, level, "best_component")


def normal(rows):
    return np.prod(np.exp(-((rows - 0.5) ** 2) / 0.02) / np.sqrt(0.02 * np.pi), axis=1)


@pytest.mark.parametrize(
    ("dimension", "method", "level", "expected"),
    [
        (1, "full", 3, (5.05e-2, 9.84e-2)),
        (1, "full", 6, (7.83e-4, 1.53e-3)),
        (1, "full", 9, (1.22e-5, 2.39e-5)),
        (2, "full", 3, (6.84e-2, 2.34e-1)),
        (2, "full", 4, (1.71e-2, 5.83e-2)),
        (2, "sparse", 3, (7.26e-2, 2.44e-1)),
        (2, "sparse", 4, (1.93e-2, 6.30e-2)),
    ],
)
def test_projection_of_a_normal(dimension, method, level, expected):
    projection = mpimap.project(normal, [(0, 1)] * dimension, level, method=method, boundary="zero")
    assert_allclose(mpimap.distances(projection, normal)[:2], expected, rtol=0.01)


@pytest.mark.parametrize(("rounded", "factor"), [(False, 2), (True, 4)])
def test_each_level_divides_the_excess_of_j(rounded, factor):
    """Rows put kinks in u. A grid resolves those on its nodes, and gains an order."""
    rows = np.random.default_rng(0).normal(0.5, 0.1, (1000, 1))
    rows = np.round(rows * 64) / 64 if rounded else rows
    first, last, finest = (
        naive.fit(rows, level, 0.2, 1.0, ("zero",), "full").report["objective"]
        for level in (8, 11, 15)
    )
    assert ((first - finest) / (last - finest)) ** (1 / 3) == pytest.approx(factor, rel=0.1)

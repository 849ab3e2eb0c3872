"""The forms in which a density takes its arguments, and its refusals."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import exponentials, student

from mpimap import InputError

F = student()
POINTS = np.random.default_rng(0).normal(size=(7, 3))


def test_attributes():
    f = F.conditional({"b": 1.5})
    assert (f.columns, f.bounds, f.periodic) == (("a", "c"), ((None, None),) * 2, (False, False))
    assert "(a, c | b=1.5)" in repr(f)
    assert exponentials([1]).bounds == ((0, 1),)
    copy = pickle.loads(pickle.dumps(f))
    assert np.array_equal(copy.logpdf(POINTS[:, :2]), f.logpdf(POINTS[:, :2]))


def test_points_in_every_form():
    expected, named = F.logpdf(POINTS), dict(zip("cab", POINTS.T[[2, 0, 1]], strict=True))
    frame = pd.DataFrame(named | {"label": "text"}, index=np.arange(7.0)[::-1])
    forms = [POINTS.tolist(), np.asfortranarray(POINTS), frame, pl.DataFrame(named)]
    for form in [*forms, pd.DataFrame(POINTS)]:
        assert np.array_equal(F.logpdf(form), expected)
    assert F.logpdf(POINTS[2]) == F.logpdf(frame.iloc[2]) == pytest.approx(expected[2])
    assert F.pdf(POINTS[2]) == pytest.approx(np.exp(expected[2]))
    assert F.logpdf([[1, 2, 3]]) == F.logpdf([[1.0, 2.0, 3.0]])
    assert F.logpdf(np.empty((0, 3))).shape == (0,)
    line = F.marginal("b")
    assert np.array_equal(line.logpdf(POINTS[:, 1]), line.logpdf(frame))
    assert np.shape(line.logpdf(0.5)) == () and line.logpdf([0.5]).shape == (1,)
    assert F.sample(0).shape == (0, 3) and line.sample(1).shape == (1, 1)


def test_minus_infinity_only_outside_the_bounds():
    logs = F.logpdf([[np.inf, 0, 0], [1e300, -1e300, 0], [0, -np.inf, np.inf]])
    assert np.isneginf(logs).tolist() == [True, False, True]
    for f in (exponentials([2]), exponentials([2, 3]).marginal(1)):
        assert np.isneginf(f.logpdf([-1e-9, 0, 1, 1.001])).tolist() == [True, False, False, True]


@pytest.mark.parametrize("convert", [np.asarray, np.float32, pd.DataFrame, pl.DataFrame])
def test_a_large_input_is_not_copied(convert):
    f, rows = exponentials([1, 2, 3, 4]), convert(np.full((1_000_000, 4), 0.5))
    f.logpdf(rows[:10])
    tracemalloc.start()
    result = f.logpdf(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * result.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.logpdf(POINTS.T), r"shape \(3, 7\)"),
        (lambda: F.logpdf([1, 2]), "3 columns"),
        (lambda: F.gradient([[0, 0, 0], [0, np.nan, 0]]), "row 1, column 'b' is NaN"),
        (lambda: F.logpdf([["1", "2", "x"]]), "real numbers"),
        (lambda: F.logpdf(POINTS * 1j), "real numbers"),
        (lambda: F.logpdf(pd.DataFrame(POINTS, columns=list("abz"))), "no column 'c'"),
        (lambda: F.logpdf(pd.DataFrame(POINTS, columns=list("aab"))), "more than one column 'a'"),
        (lambda: F.gradient(pl.DataFrame({"a": [1], "b": [None], "c": [1]})), "'b'"),
        (lambda: F.marginal(["q"]), "no column 'q'"),
        (lambda: F.marginal([3]), "no column 3"),
        (lambda: F.marginal([0, "a"]), "named twice"),
        (lambda: F.marginal([]), "at least one column"),
        (lambda: F.conditional({0: 1, 1: 1, 2: 1}), "at least one column"),
        (lambda: F.conditional({0: np.nan}), "finite"),
        (lambda: F.conditional([0, 1]), "map columns"),
        (lambda: exponentials([1, 1]).conditional({0: 2}), "outside its bounds"),
        (lambda: F.probability([0, 0], [1, 1]), "one limit for each"),
        (lambda: F.probability({"a": 1}, {"a": 0}), "above the upper"),
        (lambda: F.probability({"a": np.nan}), "NaN"),
        (lambda: F.levels([68]), "between 0 and 1"),
        (lambda: F.extent([0.5, 0.9]), "one number"),
        (lambda: F.sample(-1), "whole number"),
        (lambda: F.sample(10**12), "whole number from 0 to"),
        (lambda: F.sample(1, seed="x"), "seed"),
        (lambda: F.band(POINTS), "not fitted to rows"),
        (lambda: F.band(POINTS, confidence=90), "between 0 and 1"),
        (lambda: exponentials([1] * 4).band([0.5] * 4), "take a marginal"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()

"""MAPDensity, as scikit-learn and its users expect it to be."""

import pickle
import tracemalloc

import numpy as np
import pandas
import polars
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from mpimap import InputError, MAPDensity

BOX = {"base": "uniform", "bounds": (0, 1), "level": 3, "alpha": 0.01, "beta": 1.0}
QUICK = {"base": "marginals", "level": 1, "alpha": 1.0, "beta": 1.0, "effort": 0.01}
ROWS = np.random.default_rng(0).beta([2, 5], [4, 3], (400, 2))
FOUR_POINTS = "its rows are copies of four points, which are too few to have a density"
NO_DENSITY = {
    "check_sample_weights_shape": FOUR_POINTS,
    "check_sample_weights_not_overwritten": FOUR_POINTS,
    "check_sample_weight_equivalence_on_dense_data": "its 15 rows in 30 columns lie in a plane",
}


def boxed(**changes):
    return MAPDensity(**BOX | changes)


@pytest.mark.parametrize("options", [QUICK, pytest.param({}, marks=pytest.mark.slow)])
def test_scikit_learn_checks(options):
    results = estimator_checks.check_estimator(
        MAPDensity(**options), expected_failed_checks=NO_DENSITY, on_skip=None
    )
    excused = [result["exception"] for result in results if result["status"] == "xfail"]
    assert all(isinstance(error, InputError) for error in excused)
    estimator_checks.check_dataframe_column_names_consistency("MAPDensity", MAPDensity(**options))


def test_whole_weights_repeat_rows_and_are_left_alone():
    weights = np.arange(len(ROWS)) % 4.0
    weights.flags.writeable = False
    repeated = ROWS.repeat(weights.astype(int), 0)
    weighted, plain = boxed().fit(ROWS, sample_weight=weights), boxed().fit(repeated)
    assert weighted.objective_ == pytest.approx(plain.objective_, abs=1e-9)
    assert weighted.score(ROWS, sample_weight=weights) == pytest.approx(plain.score(repeated))


def test_log_weights_have_no_scale():
    logs = 3 * ROWS[:, 0]
    weights = np.exp(logs)
    weights *= weights.sum() / (weights @ weights)
    expected = boxed().fit(ROWS, sample_weight=weights)
    found = boxed().fit(ROWS, log_weight=logs + 1000)
    assert found.score_samples(ROWS) == pytest.approx(expected.score_samples(ROWS), abs=1e-7)
    mean = np.average(found.score_samples(ROWS), weights=weights)
    assert found.score(ROWS, log_weight=logs - 1000) == pytest.approx(mean)


def test_rows_of_zero_weight_may_hold_anything():
    rows, weights = np.r_[ROWS, [[np.nan, np.inf], [7, -7]]], np.r_[np.ones(len(ROWS)), 0, 0]
    found = boxed().fit(rows, sample_weight=weights)
    assert found.score(rows, sample_weight=weights) == pytest.approx(boxed().fit(ROWS).score(ROWS))


def test_a_row_beyond_the_bounds_scores_minus_infinity():
    fitted, rows = boxed().fit(ROWS), [[0.5, 0.5], [2, 0.5]]
    assert np.isfinite(fitted.score_samples(rows)).tolist() == [True, False]
    assert fitted.score(rows, log_weight=[0, -2000]) == -np.inf


@pytest.mark.parametrize("library", [pandas, polars])
def test_frames(library):
    frame = library.DataFrame({"u": ROWS[:, 0], "turn": (ROWS[:, 1] * 360).astype(int)})
    named = boxed(bounds={"turn": (0, 360), 0: (0, 1)}, periodic=["turn"]).fit(frame)
    plain = boxed(bounds=[(0, 1), (0, 360)], periodic=[-1]).fit(frame.to_numpy())
    assert list(named.density_.columns) == list(named.feature_names_in_) == ["u", "turn"]
    assert list(named.density_.periodic) == [False, True]
    assert named.score_samples(frame) == pytest.approx(plain.score_samples(frame.to_numpy()))
    with pytest.raises(ValueError, match="order"):
        named.score(frame[["turn", "u"]])


@pytest.mark.parametrize("library", [pandas, polars])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0.5] * 7 + [None, 0.5], "row 7, column 'v'.*NaN"),
        (list("1234567o9"), "row 7, column 'v': 'o' is not a number"),
        (np.arange(9).astype("datetime64[ms]"), "column 'v' is not all real numbers"),
    ],
)
def test_a_bad_column_of_a_frame_is_named(library, values, message):
    with pytest.raises(InputError, match=message):
        boxed(missing="error").fit(library.DataFrame({"u": ROWS[:9, 0], "v": values}))


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"bounds": [(0, 1)] * 3}, {}, "each of 2 columns"),
        ({"bounds": {"z": (0, 1)}}, {}, "no column 'z'"),
        ({"bounds": [(0, 1), "01"]}, {}, r"must be \(low, high\)"),
        ({"bounds": (0, 0.5)}, {}, r"row \d+, column 'x.'.*outside the bounds"),
        ({"periodic": [2]}, {}, "no column 2"),
        ({"periodic": [False, True]}, {}, "no column False"),
        ({"level": 0}, {}, "level"),
        ({}, {"sample_weight": np.ones(3)}, "each of 400 rows"),
        ({}, {"sample_weight": np.ones((400, 2))}, "each of 400 rows"),
        ({}, {"sample_weight": -np.arange(400)}, "row 1.*negative"),
        ({}, {"sample_weight": ROWS[:, 0], "log_weight": ROWS[:, 0]}, "not both"),
    ],
)
def test_refusals(options, weights, message):
    with pytest.raises(InputError, match=message):
        boxed(**options).fit(ROWS, **weights)


@pytest.mark.parametrize(
    "wrap", [np.asarray, np.asfortranarray, pandas.DataFrame, polars.DataFrame]
)
def test_a_large_input_is_not_copied(wrap):
    rows = np.random.default_rng(0).random((3_000_000, 2), np.float32)
    X = wrap(rows)
    boxed().fit(X[:1000])
    tracemalloc.start()
    boxed().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), MAPDensity(**QUICK)).fit(ROWS)
    unscaled = pipeline.score(ROWS) - np.log(ROWS.std(0)).sum()
    assert unscaled == pytest.approx(MAPDensity(**QUICK).fit(ROWS).score(ROWS), abs=0.01)
    grid = {"alpha": np.array([1e4, 0.01]), "level": np.array([3])}
    search = GridSearchCV(boxed(), grid, cv=2, error_score="raise").fit(ROWS)
    assert search.best_params_["alpha"] == 0.01


def test_model_selection_uses_log_weights_or_refuses_them():
    rows = np.random.default_rng(0).random((600, 2))
    logs = -20 * (rows[:, 0] - 0.5) ** 2
    search = GridSearchCV(boxed(), {"alpha": [1e4, 0.01]}, cv=2)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.fit(rows, log_weight=logs)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_score(make_pipeline(boxed()), rows, params={"mapdensity__log_weight": logs})
    with config_context(enable_metadata_routing=True):
        for weights in ({"log_weight": logs}, {"sample_weight": np.exp(logs)}):
            assert search.fit(rows, **weights).best_params_ == {"alpha": 0.01}
    assert np.isfinite(boxed().fit(rows, log_weight=logs).score(rows))


def test_numpy_scalars_as_parameters_can_be_saved(tmp_path):
    from mpimap import load

    boxed(level=np.int64(2), alpha=np.float32(0.5)).fit(ROWS).density_.save(tmp_path / "m.h5")
    assert load(tmp_path / "m.h5").report["settings"]["level"] == 2


def test_pickle_clone_and_sample():
    fitted = boxed().fit(ROWS)
    draws = fitted.sample(4000, random_state=3)
    assert draws.mean(0) == pytest.approx(ROWS.mean(0), abs=0.02)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).sample(4000, 3), draws)
    assert not np.array_equal(fitted.sample(5), fitted.sample(5))
    first, second = (fitted.sample(5, np.random.RandomState(1)) for _ in range(2))
    assert np.array_equal(first, second)
    with pytest.raises(NotFittedError):
        clone(fitted).sample()


def test_random_state():
    def seed(random_state):
        return boxed(random_state=random_state).fit(ROWS).density_.report["settings"]["seed"]

    assert seed(7) == 7
    assert seed(np.random.RandomState(1)) == seed(np.random.RandomState(1))
    assert seed(None) != seed(None)


def test_only_what_is_needed_is_imported(python, normal_fit):
    script = f"""
import sys, numpy, mpimap
def loaded(*names): return [name for name in names if name in sys.modules]
mpimap.load({str(normal_fit.model)!r}).logpdf([[1.0, -2.0, 30.0]])
print(loaded("sklearn", "mpi4py", "petsc4py", "matplotlib", "h5py"))
mpimap.MAPDensity(**{BOX}).fit(numpy.random.default_rng(0).random((50, 2)))
print(loaded("sklearn", "mpi4py"))
"""
    done = python("-c", script)
    assert done.out.splitlines() == ["['h5py']", "['sklearn']"], done.err


ON_RANKS = f"""
import pickle
import numpy as np, pandas, pytest
from mpi4py import MPI
from sklearn.base import clone
from mpimap import InputError, MAPDensity

comm = MPI.COMM_WORLD.Dup()
rank = comm.rank
rows = pandas.DataFrame(np.random.default_rng(0).beta(2, 4, (400, 2)), columns=["u", "v"])
weights = np.linspace(1, 2, 400)
own = [slice(0, 0), slice(0, 150), slice(150, 400)][rank]
estimator = clone(MAPDensity(**{BOX}, comm=comm, random_state=None))
alone = MAPDensity(**{BOX}).fit(rows, sample_weight=weights)

def refused(message, X, **keywords):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, **keywords)

spoilt = rows.copy()
spoilt.loc[399, "v"] = np.nan
refused("row 399, column 'v'", spoilt[own])
refused("2D array", np.ones(5) if rank == 1 else rows[own])
refused("ranks 1 and 2 differ in the columns", rows[own][["v", "u"]] if rank == 2 else rows[own])
refused("differ in their weights", rows[own], sample_weight=weights[own] if rank == 1 else None)
refused("no rows on any rank", None)
estimator.alpha = 1.0 + rank
refused("different parameters", rows[own])
estimator.alpha = alone.alpha

for nothing in (None, [], rows[:0]):
    estimator.fit(rows[own] if rank else nothing, sample_weight=weights[own] if rank else None)
    assert list(estimator.feature_names_in_) == ["u", "v"]
    copy = pickle.loads(pickle.dumps(estimator))
    assert copy.comm is None and estimator.comm is comm
    assert np.allclose(copy.score_samples(rows), alone.score_samples(rows), atol=1e-8, rtol=0)
ranks = comm.gather(estimator.density_.report["ranks"])
if rank == 0:
    print(ranks)
"""


def test_rows_spread_over_ranks(python):
    done = python("-m", "mpi4py", "-c", ON_RANKS, ranks=3)
    assert (done.status, done.out.strip()) == (0, "[3, 3, 3]"), done.err

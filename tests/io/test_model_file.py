"""The model file: round trips, the frozen version 1, and damage."""

import json
import subprocess
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import h5py
import numpy as np
import pytest
from models import awkward, exponentials

import mpimap
from mpimap import InputError
from mpimap.io.model_file import MODEL

VERSION_1 = Path(__file__).parents[1] / "data" / "version_1"
GOLDEN = VERSION_1 / "by_hand.h5"
EXPECTED = json.loads(GOLDEN.with_suffix(".json").read_text())


@pytest.fixture
def copy(tmp_path):
    (path := tmp_path / "model.h5").write_bytes(GOLDEN.read_bytes())
    return path


def test_version_1_still_means_the_same():
    f = mpimap.load(GOLDEN)
    assert (f.columns, f.periodic, f.given) == (("angle", "share"), (True, False), {"z": 0.5})
    assert f.bounds == ((-np.pi, np.pi), (0, 1))
    joint = mpimap.Density(f.model, f.report)
    assert joint.logpdf(EXPECTED["points"]) == pytest.approx(EXPECTED["joint"], abs=1e-8)
    rows = np.array(EXPECTED["points"])[:, :2]
    assert f.logpdf(rows) == pytest.approx(EXPECTED["conditional"], abs=5 * f.error + 1e-4)
    lower, upper = f.band(rows)
    assert (lower < f.logpdf(rows)).all() and (f.logpdf(rows) < upper).all()


@pytest.mark.parametrize(
    "name", ["periodic_tilted", "bounded", "marginal", "conditional", "published"]
)
def test_a_fit_saved_by_the_first_release_gives_its_answers(name, tmp_path):
    then = json.loads((VERSION_1 / f"{name}.json").read_text())
    mpimap.load(VERSION_1 / f"{name}.h5").save(tmp_path / "again.h5")
    for f in map(mpimap.load, (VERSION_1 / f"{name}.h5", tmp_path / "again.h5")):
        now = json.loads(json.dumps([f.columns, f.bounds, f.periodic, f.given, f.report]))
        assert now[:4] == [then[key] for key in ("columns", "bounds", "periodic", "given")]
        for key, value in then["report"].items():
            assert (
                value.items() <= now[4][key].items() if key == "settings" else now[4][key] == value
            )
        exact = not f.given and len(f.columns) == len(then["report"]["columns"])
        tolerance = 1e-9 if exact else 5 * then["error"] + 1e-4
        assert f.logpdf(then["points"]) == pytest.approx(then["logpdf"], abs=tolerance)
        mass, error = then["probability"]
        assert f.probability(*then["box"]) == pytest.approx(mass, abs=6 * error + 1e-6)
        mean, errors = np.array(then["mean"])
        mean_now, errors_now = f.mean(return_error=True)
        assert (np.abs(mean_now - mean) < 6 * np.hypot(errors, errors_now) + 1e-4).all()
        least, most = f.probability_interval(*then["box"])
        assert least < mass < most
        assert 0.7 < (most - least) / np.ptp(then["probability_interval"]) < 1.5
        lower, upper = f.band(then["points"])
        assert (lower < then["logpdf"]).all() and (then["logpdf"] < upper).all()
        assert 0.7 < np.median((upper - lower) / np.ptp(then["band"], axis=0)) < 4


@pytest.mark.parametrize(
    "build",
    [
        lambda: awkward().conditional({"share": 0.3}).marginal(["z"]),
        lambda: exponentials([2, 3, 4], guided=True).marginal([2, 0]),
    ],
)
def test_round_trip(build, tmp_path):
    f = build()
    f.report.update({"note": "φ, 'x'\n", "count": np.int64(3)})
    f.save(tmp_path / "f.h5")
    loaded, draws = mpimap.load(tmp_path / "f.h5"), f.sample(50, 1)
    assert (repr(loaded), loaded.report) == (repr(f), f.report)
    assert np.array_equal(loaded.sample(50, 1), draws)
    assert np.array_equal(loaded.logpdf(draws), f.logpdf(draws))


def test_loading_imports_no_mpi_petsc_or_fitting():
    script = "import sys, mpimap; mpimap.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, GOLDEN], text=True).split()
    assert "h5py" in modules
    assert not {"mpi4py", "petsc4py", "sklearn", "mpimap.fit"} & set(modules)


def test_a_newer_version_is_refused_by_name(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["version"] = 7
    with pytest.raises(InputError, match="version 7.*upgrade"):
        mpimap.load(copy)


def test_other_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("a,b\n")
    h5py.File(tmp_path / "other", "w").close()
    for name, message in [("text", "not HDF5"), ("other", "not an mpimap"), ("no", "cannot read")]:
        with pytest.raises(InputError, match=message):
            mpimap.load(tmp_path / name)


def test_damage_gives_the_same_model_or_a_refusal(copy):
    rng, whole = np.random.default_rng(0), GOLDEN.read_bytes()
    expected, refused = mpimap.load(GOLDEN).model.logpdf(np.array(EXPECTED["points"])), 0
    for trial in range(150):
        damaged = bytearray(whole[: rng.integers(len(whole))] if trial % 5 == 0 else whole)
        if trial % 5:
            damaged[rng.integers(len(damaged) >> trial % 4)] ^= 1 << int(rng.integers(8))
        copy.write_bytes(damaged)
        try:
            model = mpimap.load(copy).model
        except InputError as error:
            refused += str(copy) in str(error)
        else:
            assert np.array_equal(model.logpdf(np.array(EXPECTED["points"])), expected)
    assert refused > 75


def test_data_that_is_not_in_the_file_is_not_read(copy):
    with h5py.File(copy, "r+") as file:
        del file["model/joint/values"]
        file.create_dataset("model/joint/values", (10**12,), float)
    with pytest.raises(InputError, match="more data than the file can hold"):
        mpimap.load(copy)
    with h5py.File(copy, "r+") as file:
        del file["model/joint/values"]
        file["model/joint/values"] = h5py.ExternalLink(str(GOLDEN), "model/joint/values")
    with pytest.raises(InputError, match="values is missing"):
        mpimap.load(copy)


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("joint.values", lambda v: v[:-1]),
        ("joint.values", lambda v: v * np.nan),
        ("joint.values", np.float32),
        ("joint.levels", lambda v: v + 40),
        ("joint.levels", lambda v: v * 0),
        ("joint.levels", lambda v: v[:, :2]),
        ("joint.log_normaliser", lambda v: np.inf),
        ("joint.base.product_weight", lambda v: 0.0),
        ("joint.base.columns", lambda v: {"0": v["0"]}),
        ("joint.base.columns.0.high", lambda v: np.inf),
        ("joint.base.columns.0.to_unit.knots", lambda v: v[::-1]),
        ("joint.base.columns.0.to_unit.slopes", lambda v: v[1:]),
        ("joint.base.charts.0.warps", lambda v: {"0": v["0"]}),
        ("joint.base.family", lambda v: "other"),
        ("joint.levels", lambda v: None),
        ("joint.base.charts.0.mixture.means", lambda v: v[:, 1:]),
        ("joint.base.charts.0.mixture.dofs", np.negative),
        ("joint.base.charts.0.mixture.scales", lambda v: v + 50 * (1 - np.eye(3))),
        ("joint.base.charts.0.mixture.circular", np.logical_not),
        ("kept", lambda v: v + 1),
        ("given", lambda v: v + 1),
        ("given_values", lambda v: v[:0]),
        ("evidence.histograms.1.heaviness", lambda v: v[1:]),
        ("evidence.histograms.1.heaviness", lambda v: v[:, 1:]),
        ("evidence.histograms.0.heaviness", np.negative),
        ("evidence.histograms.0.edges", lambda v: v[:, ::-1].copy()),
        ("evidence.histograms", lambda v: {}),
    ],
)
def test_a_whole_file_with_an_impossible_model_is_refused(path, change, copy):
    mpimap.load(GOLDEN).save(copy)
    tree, (*branches, leaf) = MODEL.read(copy)[1], path.split(".")
    branch = reduce(getitem, branches, tree)
    branch[leaf] = change(branch[leaf])
    MODEL.write(copy, tree)
    with pytest.raises(InputError, match="not a valid model"):
        mpimap.load(copy)

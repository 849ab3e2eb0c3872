"""Binary formats, and the conventions of the programs whose output is read."""

import math
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest

from mpimap.errors import InputError
from mpimap.io.readers import array_table, cells, find_column, open_files, parquet, text

VALUES = np.random.default_rng(1).normal(size=(600, 3)).round(6)
COUNTS = np.random.default_rng(2).integers(1, 9, 600)
COLUMNS = dict(zip("xyz", VALUES.T, strict=True))


@pytest.fixture(autouse=True)
def small_pieces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(array_table, "PIECE_BYTES", 2000)
    monkeypatch.setattr(text, "PIECE_BYTES", 2000)
    monkeypatch.setattr(cells, "SMALL_BYTES", 0)
    monkeypatch.setattr(parquet, "PIECE_ROWS", 70)


def values_of(source):
    chunks = list(source.chunks())
    assert all(c.values.dtype == np.float64 and c.values.flags.c_contiguous for c in chunks)
    return np.concatenate([chunk.values for chunk in chunks])


def weights_of(source):
    return np.concatenate([chunk.weights for chunk in source.chunks()])


def read(*paths, **options):
    return values_of(open_files(paths, **options))


def write(path, content):
    with open(path, "w") as stream:
        stream.write(content)


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "g", "i1", "u8"])
def test_numpy_types_and_orders(dtype, order):
    array = np.abs(10 * VALUES).astype(dtype, order=order)
    np.save("a.npy", array)
    np.savez("b.npz", array)
    np.savez_compressed("c.npz", array)
    for path in ("a.npy", "b.npz", "c.npz"):
        np.testing.assert_array_equal(read(path), array.astype(float))


@pytest.mark.parametrize(
    ("path", "save"),
    [("a.npz", lambda path, arrays: np.savez(path, **arrays)), ("a.h5", write_hdf5)],
)
def test_containers(path, save):
    save(path, {**COLUMNS, "seed": 3, "label": np.full(600, b"a")})
    assert open_files([path]).names == ("x", "y", "z")
    np.testing.assert_array_equal(read(path), VALUES)
    np.testing.assert_array_equal(read(path + ":y"), VALUES[:, 1:2])
    with pytest.raises(InputError, match="'label' holds text"):
        open_files([path], columns=["label"])

    save(path, {"t": np.rec.fromarrays(VALUES.T, names="x,y,z")})
    np.testing.assert_array_equal(read(path, columns=["z", "x"]), VALUES[:, [2, 0]])

    save(path, {"samples": VALUES, "w": COUNTS})
    np.testing.assert_array_equal(read(path), VALUES)
    np.testing.assert_array_equal(weights_of(open_files([path], weights="w")), COUNTS)

    save(path, {"a": VALUES, "b": 2 * VALUES})
    np.testing.assert_array_equal(read(path + ":b"), 2 * VALUES)
    with pytest.raises(InputError, match="several tables.*a, /?b"):
        open_files([path])
    with pytest.raises(InputError, match="missing.*a, /?b"):
        open_files([path + ":missing"])


def test_colons_in_both_paths():
    write_hdf5("12:30.h5", {"run:1/t:0": VALUES, "run:2/t:0": -VALUES})
    np.testing.assert_array_equal(read("12:30.h5:/run:2/t:0"), -VALUES)
    np.testing.assert_array_equal(read("12:30.h5:/run:1"), VALUES)


@pytest.mark.parametrize(
    ("array", "complaint"),
    [
        (VALUES.T, r"\(3, 600\).*transposed"),
        (np.zeros((4, 3, 2)), r"\(4, 3, 2\)"),
        (np.zeros((0, 3)), "no rows"),
        (VALUES + 1j, "complex"),
        (np.array([{}, 1], dtype=object), "no column of numbers"),
    ],
)
def test_unusable_arrays(array, complaint):
    np.save("a.npy", array)
    with pytest.raises(InputError, match=complaint):
        open_files(["a.npy"])


def test_parquet_leaves_out_the_index_and_passes_nulls():
    frame = pd.DataFrame({**COLUMNS, "s": "a", "n": pd.array(COUNTS, "Int16")}, index=COUNTS)
    frame.iloc[431, 4] = None
    frame.to_parquet("a[1].parquet", row_group_size=100)
    source = open_files(["a[1].parquet"])
    assert source.names == ("x", "y", "z", "n")
    np.testing.assert_array_equal(values_of(source)[:, :3], VALUES)
    (position,) = (c.first + i for c in source.chunks() for i in np.where(np.isnan(c.values))[0])
    assert source.locate(position).startswith("a[1].parquet, row 431")


def write_emcee(path):
    chain = np.concatenate([VALUES.reshape(60, 10, 3), np.zeros((40, 10, 3))])
    with h5py.File(path, "w") as file:
        file.update({"mcmc/chain": chain, "mcmc/log_prob": np.zeros((100, 10))})
        file["mcmc"].attrs["iteration"] = 60


@pytest.mark.parametrize("path", ["e.h5", "e.h5:/mcmc", "e.h5:/mcmc/chain"])
def test_emcee(path):
    write_emcee("e.h5")
    np.testing.assert_array_equal(read(path), VALUES)
    np.testing.assert_array_equal(read(path, burn_in=7), VALUES[70:])
    np.testing.assert_array_equal(read(path, burn_in=0.26), VALUES[150:])
    assert "step 12, walker 3" in open_files([path]).locate(123)


def test_openpmd():
    with h5py.File("p.h5", "w") as file:
        species = file.create_group("data/100/particles/e")
        stored = {
            "position/x": (VALUES[:, 0], 1e-6),
            "position/y": (VALUES[:, 1], 1e-6),
            "positionOffset/x": (COUNTS, 1e-5),
            "momentum/x": (VALUES[:, 2] * COUNTS, 2.7e-22),
            "weighting": (COUNTS, 1.0),
            "id": (np.arange(600), 1.0),
            "particlePatches/numParticles": ([600], 1.0),
        }
        for name, (data, unit) in stored.items():
            species.create_dataset(name, data=data).attrs["unitSI"] = unit
        species["momentum"].attrs.update(macroWeighted=1, weightingPower=1.0)
        for name in ("charge", "positionOffset/y"):
            species.create_group(name).attrs.update(value=2.0, shape=[600], unitSI=1e-3)
    source = open_files(["p.h5"])
    assert source.names == ("momentum/x", "position/x", "position/y")
    x, y, p = VALUES.T
    expected = np.c_[2.7e-22 * p, 1e-6 * x + 1e-5 * COUNTS, 1e-6 * y + 2e-3]
    np.testing.assert_allclose(values_of(source), expected, rtol=1e-12)
    np.testing.assert_array_equal(weights_of(source), COUNTS)
    np.testing.assert_allclose(read("p.h5:/data/100/particles/e/position"), 1e-6 * VALUES[:, :2])


PLUMED = "#! FIELDS time phi d m.bias m.neff\n#! SET min_phi -pi\n#! SET max_phi pi\n"


def colvar(rows):
    return "".join(f" {t}.0 {x} {y} {z} -nan\n" for t, (x, y, z) in enumerate(rows))


def test_plumed_with_restarts_and_half_written_lines():
    first, second, third = (PLUMED + colvar(rows) for rows in np.split(VALUES, [20, 400]))
    write("COLVAR", first + second + " 9.0 0.1" + third + " 7.0 0.1 0.2 0.3 1")
    source = open_files(["COLVAR"], log_weights="m.bias", kt=2.5)
    assert (source.names, source.periodic) == (("phi", "d"), (True, False))
    assert source.bounds == ((-math.pi, math.pi), (None, None))
    assert source.weights_are_logs and "unfinished last line" in source.summary
    np.testing.assert_array_equal(values_of(source), VALUES[:, :2])
    np.testing.assert_array_equal(weights_of(source), VALUES[:, 2] / 2.5)


@pytest.mark.parametrize("rows", [5, 500])
def test_plumed_fields_may_not_change(rows):
    write(
        "COLVAR", PLUMED + colvar(VALUES[:rows]) + PLUMED.replace("phi d", "d phi") + colvar(VALUES)
    )
    with pytest.raises(InputError, match=f"line {rows + 4}: the FIELDS change"):
        read("COLVAR")


def test_plumed_files_must_agree_on_periods():
    write("a", PLUMED + colvar(VALUES))
    write("b", PLUMED.replace("-pi", "0").replace(" pi", " 2*pi") + colvar(VALUES))
    assert open_files(["b"]).bounds[0] == (0, 2 * math.pi)
    with pytest.raises(InputError, match="a and b declare different bounds"):
        open_files(["a", "b"])


def test_cobaya():
    header = "weight minuslogpost a b minuslogprior minuslogprior__0 chi2 chi2__like"
    np.savetxt(
        "run.1.txt", np.c_[COUNTS, VALUES[:, [2, 0, 1, 2, 2, 2, 2]]], "%15.8g", header=header
    )
    source = open_files(["run.1.txt"])
    assert (source.names, source.weight_name) == (("a", "b"), "weight")
    np.testing.assert_array_equal(values_of(source), VALUES[:, :2])
    np.testing.assert_array_equal(weights_of(source), COUNTS)

    plain = open_files(["run.1.txt"], weights="none")
    assert plain.names == ("a", "b") and next(plain.chunks()).weights is None
    reweighted = open_files(["run.1.txt"], log_weights="chi2")
    np.testing.assert_allclose(np.exp(weights_of(reweighted)), COUNTS * np.exp(VALUES[:, 2]))


def test_getdist():
    rows = np.c_[COUNTS, -COUNTS, VALUES, np.ones(600)]
    np.savetxt("run_1.txt", rows[:200])
    np.savetxt("run_2.txt", rows[200:])
    write("run.paramnames", "a\t\\alpha_1 # note\nb  b\nc*\tc\nd\n")
    write("run.ranges", "a -9 N\nb -5.0E+00 5 periodic\nd 1 1\nother 0 1\n")
    source = open_files(["run_1.txt", "run_2.txt"], burn_in=0.25)
    assert (source.names, source.periodic) == (("a", "b"), (False, True))
    assert source.bounds == ((-9, None), (-5, 5))
    assert "c (derived), d (fixed)" in source.summary
    kept = np.r_[50:200, 300:600]
    np.testing.assert_array_equal(values_of(source), VALUES[kept, :2])
    np.testing.assert_array_equal(weights_of(source), COUNTS[kept])

    write("run.paramnames", "a\nb\n")
    with pytest.raises(InputError, match="6 columns, but run.paramnames calls for 4"):
        open_files(["run_1.txt"])


@pytest.mark.parametrize("burn_in", [0, 0.3])
@pytest.mark.parametrize(
    "paths", ["a.csv", "a.csv.gz", "a.parquet", "a.npz", "e.h5", "a.csv.gz a.csv a.npz a.parquet"]
)
def test_shares_hold_each_row_once_at_the_same_position(paths, burn_in):
    frame = pd.DataFrame(COLUMNS)
    frame.to_csv("a.csv")
    frame.to_csv("a.csv.gz", index=False)
    frame[["z", "x", "y"]].to_parquet("a.parquet")
    np.savez_compressed("a.npz", **COLUMNS)
    write_emcee("e.h5")
    source = open_files(paths.split(), columns=None if "e.h5" in paths else "xyz", burn_in=burn_in)

    def rows(rank, size):
        chunks = source.chunks(rank, size)
        return [(c.first + i, *row) for c in chunks for i, row in enumerate(c.values.tolist())]

    serial = rows(0, 1)
    expected = np.tile(VALUES[round(600 * burn_in) :], (len(paths.split()), 1))
    np.testing.assert_array_equal([row[1:] for row in serial], expected)
    assert np.all(np.diff([row[0] for row in serial]) > 0)
    for size in (2, 3, 13):
        shares = [rows(rank, size) for rank in range(size)]
        assert sorted(row for share in shares for row in share) == serial
        assert max(map(len, shares)) < 0.7 * len(serial)


@pytest.mark.parametrize(
    ("paths", "options", "complaint"),
    [
        (["nowhere.csv"], {}, "nowhere.csv: no such file"),
        (["."], {}, "is a folder"),
        (["a.csv", "b.csv"], {}, "b.csv: no column 'y'"),
        (["a.csv", "c.csv"], {}, "only one of them names"),
        (["a.csv"], {"columns": ["q"]}, "--columns: no column 'q'; the columns are x, y"),
        (["a.csv"], {"columns": ["x", "0"]}, "twice"),
        (["a.csv"], {"weights": "x", "log_weights": "y"}, "not both"),
        (["a.csv"], {"kt": 0}, "--kt"),
        (["a.csv"], {"burn_in": 1.5}, "--burn-in"),
        (["a.csv"], {"burn_in": 2}, "drops all 2 rows"),
    ],
)
def test_bad_requests(paths, options, complaint):
    write("a.csv", "x,y\n1,2\n3,4\n")
    write("b.csv", "x,z\n1,2\n")
    write("c.csv", "1,2\n")
    with pytest.raises(InputError, match=complaint):
        read(*paths, **options)


def test_find_column():
    names = ["Mass", "mass", "Age", "0"]
    assert [find_column(names, key) for key in ("mass", "age", "0", "1", 2)] == [1, 2, 3, 1, 2]
    for key, complaint in [("MASS", "any of"), ("4", "0 to 3"), ("-1", "no column")]:
        with pytest.raises(InputError, match=complaint):
            find_column(names, key)


def test_the_fingerprint_follows_rows_and_choices():
    def fingerprint(content, **options):
        write("a.csv", content)
        return open_files(["a.csv"], **options).fingerprint()

    content = "x,y\n1,2\n3,4\n"
    choices = [{}, {"columns": ["x"]}, {"weights": "y"}, {"log_weights": "y"}, {"burn_in": 1}]
    digests = [fingerprint(content, **options) for options in choices]
    assert len({*digests, fingerprint(content.replace("4", "5"))}) == 6
    assert fingerprint(content) == digests[0]


@pytest.mark.parametrize("path", ["a.npy", "a.h5", "a.csv"])
def test_memory_does_not_grow_with_the_file(path):
    rows = np.tile(VALUES, (100, 1))
    np.save("a.npy", rows)
    write_hdf5("a.h5", {"rows": rows})
    write("a.csv", pd.DataFrame(VALUES).to_csv(header=False, index=False) * 100)
    source = open_files([path])
    next(source.chunks())  # imports
    tracemalloc.start()
    count = sum(len(chunk.values) for chunk in source.chunks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(rows) and peak < rows.nbytes / 3

"""Binary formats, those that are refused, and what all formats share."""

import gzip
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from reading import COUNTS, VALUES, lines_of, read, values_of, weights_of, write, write_hdf5

from mpimap.errors import InputError
from mpimap.io.readers import find_column, open_files

pytestmark = pytest.mark.usefixtures("small_pieces")
COLUMNS = dict(zip("xyz", VALUES.T, strict=True))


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
    with pytest.raises(InputError, match="row 0.*'label': 'a' is not a number"):
        read(path, weights="label")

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


@pytest.mark.parametrize("index", [["n"], ["n", "z"]])
def test_parquet_leaves_out_a_named_index(index):
    pd.DataFrame({**COLUMNS, "n": COUNTS}).set_index(index).to_parquet("a.parquet")
    np.testing.assert_array_equal(read("a.parquet"), VALUES[:, : 4 - len(index)])


@pytest.mark.parametrize("inner", ["", ":/frame", ":/frame/block0_values"])
def test_the_blocks_of_a_pandas_frame_are_refused(inner):
    write_hdf5("a.h5", {"frame/block0_values": VALUES, "frame/block1_values": COUNTS[:, None]})
    with h5py.File("a.h5", "a") as file:
        file["frame"].attrs["pandas_type"] = np.bytes_("frame")
    with pytest.raises(InputError, match="pandas.*to_parquet"):
        open_files(["a.h5" + inner])


ATOMS = "".join(f"{k} 1 0.5 0.25 {k}.5\n" for k in range(50))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("start", "name"),
    [
        ("SIMPLE  =                    T".ljust(2880), "FITS"),
        ("CDF\x01\0\0\0\0", "classic NetCDF"),
        ("root\0\0", "ROOT"),
        ("ITEM: TIMESTEP\n0\nITEM: ATOMS id type x y z\n" + ATOMS, "LAMMPS dump"),
        ("LAMMPS (2 Aug 2023)\nStep Type A B C\n" + ATOMS, "LAMMPS log"),
        ("50\nframe 0\n" + "Ar 0.5 1.5 2.5\n" * 50, "XYZ"),
        ("water\n 2\n" + "    1SOL     OW    1   0.126   1.624   1.679\n" * 2, ".gro"),
        ("TITLE\n" + "ATOM      1  N   ALA A   1      11.104   6.134  -6.504\n" * 9, "PDB"),
        ('{"x": [\n1.5,\n2.5]}', "JSON"),
        ("#! FIELDS time a sigma_a height biasf\n" + ATOMS, "HILLS"),
        ("#! FIELDS a b f d_a d_b\n#! SET nbins_a 50\n" + ATOMS, "grid"),
    ],
    ids=lambda value: value if len(value) < 15 and value.isprintable() else "",
)
def test_known_formats_are_refused_by_name(start, name, pack):
    Path("data").write_bytes(pack(start.encode()))
    with pytest.raises(InputError, match=f"data: is .*{name}.*; "):
        open_files(["data"], columns=["0"])


@pytest.mark.parametrize("header", ["FEA1,FEA2,FEA3", "N,RECORD,z", "x,y," + "z" * 252 + "mustard"])
def test_a_header_is_no_signature(header):
    write("a.csv", header + "\n" + lines_of(VALUES, ","))
    np.testing.assert_array_equal(read("a.csv"), VALUES)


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
    write("c.csv", "1.5,2\n")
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

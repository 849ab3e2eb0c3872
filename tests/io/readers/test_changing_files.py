"""A file that changes while it is read gives the rows that it had when opened, or a refusal."""

import os
import pickle
import socket
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from reading import VALUES, lines_of, values_of, write

from mpimap.errors import InputError
from mpimap.io.readers import array_table, open_files, parquet
from mpimap.io.readers.text import file

pytestmark = pytest.mark.usefixtures("small_pieces")


MANY = np.random.default_rng(0).uniform(1, 9, (9000, 3)).round(4)


def save(path, rows):
    if path.endswith(".npy"):
        np.save(path, rows)
    elif path.endswith(".h5"):
        with h5py.File(path, "w") as stored:
            stored.create_dataset("rows", data=rows, maxshape=(None, 3))
    elif path.endswith(".parquet"):
        pd.DataFrame(rows, columns=list("xyz")).to_parquet(path)
    else:
        np.savetxt(path, rows, "%.4f")
    # A coarse clock could give two versions one date.
    os.utime(path, (rows.sum(), rows.sum()))


def edited(rows):
    rows = rows.copy()
    rows[4500, 1] = 9.5
    return rows


CHANGES = {
    "cut": MANY[:5000],
    "replaced": 10 - MANY,
    "replaced by more": np.r_[10 - MANY, MANY],
    "edited in the middle": edited(MANY),
    "edited in the middle and extended": np.r_[edited(MANY), MANY[:9]],
}


@pytest.fixture(autouse=True)
def larger_pieces(small_pieces, monkeypatch):
    for module in (file, array_table):
        monkeypatch.setattr(module, "PIECE_BYTES", 50_000)
    monkeypatch.setattr(parquet, "PIECE_ROWS", 2000)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("path", ["a.txt", "a.txt.gz", "a.npy", "a.h5", "a.parquet"])
def test_a_change_between_passes_is_refused(path, change):
    save(path, MANY)
    source = open_files([path])
    values_of(source)
    save(path, CHANGES[change])
    with pytest.raises(InputError, match=f"{path}: changed while"):
        values_of(source)


@pytest.mark.parametrize("change", ["cut", "replaced", "replaced by more"])
@pytest.mark.parametrize("path", ["a.txt", "a.npy"])
def test_a_change_within_the_first_pass_is_refused(path, change):
    save(path, MANY)
    chunks = open_files([path]).chunks()
    next(chunks)
    save(path, CHANGES[change])
    with pytest.raises(InputError, match="changed while"):
        list(chunks)


@pytest.mark.parametrize("path", ["a.txt", "a.h5"])
def test_a_growing_file_gives_the_rows_that_it_had(path):
    save(path, MANY)
    source = open_files([path], burn_in=0.1)
    fingerprint = source.fingerprint()
    for more in (100, 5000):
        save(path, np.r_[MANY, 10 - MANY[:more]])
        np.testing.assert_array_equal(values_of(source), MANY[900:])
    assert path == "a.h5" or source.fingerprint() == fingerprint


def test_a_half_written_number_is_no_row():
    for header, kept in (("x y z\n", None), ("#! FIELDS x y z\n", VALUES)):
        write("a", header + lines_of(VALUES) + "1 2 3.5")
        source = open_files(["a"])
        write("a", header + lines_of(VALUES) + "1 2 3.5e-9\n")
        if kept is None:
            with pytest.raises(InputError, match="changed while"):
                values_of(source)
        else:
            np.testing.assert_array_equal(values_of(source), kept)


@pytest.mark.parametrize("same", [True, False])
def test_another_node_may_hold_its_own_copy(same, monkeypatch):
    save("a.npy", MANY)
    source = pickle.loads(pickle.dumps(open_files(["a.npy"])))
    np.save("copy.npy", MANY if same else 10 - MANY)
    os.replace("copy.npy", "a.npy")
    monkeypatch.setattr(socket, "gethostname", lambda: "another node")
    if same:
        np.testing.assert_array_equal(values_of(source), MANY)
    else:
        with pytest.raises(InputError, match="changed while"):
            values_of(source)


def test_a_file_that_a_swmr_writer_has_open():
    program = "from mpimap.io.readers import open_files\n"
    program += "print(*next(open_files(['a.h5']).chunks()).values[0])"
    with h5py.File("a.h5", "w", libver="latest") as stored:
        stored.create_dataset("rows", data=VALUES, maxshape=(None, 3))
        stored.swmr_mode = True
        printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert list(map(float, printed.split())) == VALUES[0].tolist()


ON_RANKS = """
import os
from mpimap.backends.mpi import launched_pool
from mpimap.io.readers import open_files
from mpimap.io.readers.text import file

file.PIECE_BYTES, pool = 2000, launched_pool()
with pool.guard():
    if pool.rank:  # the file grows while this rank is late
        while not os.path.exists("opened"):
            pool.pulse()
        print("7 7 7 7", file=open("a.txt", "a"), flush=True)
    else:
        broadcast = pool.broadcast
        pool.broadcast = lambda item: open("opened", "w").close() or broadcast(item)
    source = open_files(["a.txt"], pool=pool)
    rows = sum(pool.gather(sum(len(c.values) for c in source.chunks(pool.rank, pool.size))))
    names = set(pool.gather(source.names))
if pool.rank == 0:
    print(rows, *names)
"""


def test_ranks_agree_on_the_version_and_on_constants(python):
    np.savetxt("a.txt", np.c_[VALUES[:, :2], np.ones(600), np.arange(600) == 500], "%g")
    done = python("-c", ON_RANKS, ranks=2)
    assert done.out == "600 ('x0', 'x1', 'x3')\n", done.err

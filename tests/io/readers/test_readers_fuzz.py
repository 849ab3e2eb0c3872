"""Damaged files of each format give rows or an InputError, and nothing else."""

import gzip
import random

import h5py
import numpy as np
import pandas as pd
import pytest

from mpimap.errors import InputError
from mpimap.io.readers import open_files
from mpimap.io.readers.text import cells

VALUES = np.random.default_rng(3).normal(size=(24, 3)).round(3)
FRAME = pd.DataFrame(VALUES, columns=["x", "y", "z"]).assign(s="a, b")
GAPS = FRAME.assign(s=["a, b", "c", None] * 8, x=FRAME.x.where(FRAME.x < 1))
TOKENS = [bytes([byte]) for byte in b'\n\r\t ,;"#.-e0\0\xff\x1f'] + [b"nan", b"\n\n", b"\r\n"]


def write_hdf5(path, name, array, **attributes):
    with h5py.File(path, "w") as file:
        file[name] = array
        file[name].parent.attrs.update(attributes)
        file[name].attrs["unitSI"] = 2.0


def write_getdist(path):
    np.savetxt(path, VALUES, "%g")
    path.with_name("run.paramnames").write_text("a\n")
    path.with_name("run.ranges").write_text("a -9 9\n")


PLUMED = "#! FIELDS time a b\n#! SET min_a -pi\n#! SET max_a pi"
XVG = '@ xaxis label "Time"\n@ s0 legend "a"\n@ s1 legend "b"'
STAN = "# save_warmup = 1\n# num_warmup = 9\n# thin = 2\nlp__,a,b"
TEXT = {
    "a.csv": FRAME.to_csv,
    "b.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", index=False),
    "labels.csv": lambda path: GAPS.to_csv(path, index=False),
    "labels.dat": lambda path: GAPS.to_csv(path, sep=" ", na_rep="NA", index=False),
    "a.dat": lambda path: np.savetxt(path, VALUES, "%8.3f"),
    "COLVAR": lambda path: np.savetxt(path, VALUES, "%g", header=PLUMED, comments=""),
    "run.1.txt": lambda path: np.savetxt(path, VALUES, "%g", header="weight minuslogpost a"),
    "run_1.txt": write_getdist,
    "a.xvg": lambda path: np.savetxt(path, VALUES, "%g", header=XVG, comments=""),
    "a.traj": lambda path: np.savetxt(path, VALUES, "%g", header="step a v_a"),
    "stan.csv": lambda path: np.savetxt(path, VALUES, "%g", ",", header=STAN, comments=""),
}
BINARY = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.to_csv().encode(), mtime=0)),
    "a.npy": lambda path: np.save(path, VALUES),
    "a.npz": lambda path: np.savez_compressed(path, x=VALUES[:, 0], y=VALUES[:, 1]),
    "a.parquet": FRAME.to_parquet,
    "a.h5": lambda path: write_hdf5(path, "rows", VALUES),
    "emcee.h5": lambda path: write_hdf5(path, "mcmc/chain", VALUES.reshape(6, 4, 3), iteration=5),
    "openpmd.h5": lambda path: write_hdf5(path, "e/position/x", VALUES[:, 0]),
}


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = int(len(data) * rng.random() ** rng.choice([1, 3]))  # heads matter most
        match rng.randrange(6):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + rng.randint(1, 12)]
            case 2:
                data[at:at] = rng.choice(TOKENS)
            case _:
                data[at : at + 1] = rng.choice([rng.randbytes(1), rng.choice(TOKENS)])
    return bytes(data)


def outcome(path):
    """The rows as bytes, or the message."""
    try:
        kinds = [("s", "category")] * path.name.startswith("labels")
        source = open_files([str(path)], kinds=kinds)
        chunks = list(source.chunks())
    except InputError as error:
        assert path.name in str(error) and "\n" not in str(error)
        # Only a library may fail in a way that the text reader did not foresee.
        assert path.name in BINARY or "cannot be read" not in str(error)
        return str(error)
    assert all(chunk.values.shape[1] == len(source.names) for chunk in chunks)
    rows = (np.nan_to_num(chunk.values, nan=0.1234).tobytes() for chunk in chunks)
    return b"".join([repr(source.categories).encode(), *rows])


@pytest.mark.parametrize("name", TEXT | BINARY)
@pytest.mark.parametrize("trials", [100, pytest.param(3000, marks=pytest.mark.slow)])
def test_damaged_files(name, trials, tmp_path, monkeypatch):
    path = tmp_path / name
    (TEXT | BINARY)[name](path)
    assert isinstance(outcome(path), bytes)
    data, rng = path.read_bytes(), random.Random(name)
    for _ in range(trials):
        path.write_bytes(damaged(data, rng))
        result = outcome(path)
        if name in TEXT:
            with monkeypatch.context() as patch:
                patch.setattr(cells, "SMALL_BYTES", 0)
                assert outcome(path) == result, "Polars and the plain parser disagree"

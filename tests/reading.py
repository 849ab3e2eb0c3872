"""What the readers' tests share."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

from mpimap.io.readers import array_table, open_files, parquet
from mpimap.io.readers.text import cells, file

VALUES = np.random.default_rng(1).normal(size=(600, 3)).round(6)
COUNTS = np.random.default_rng(2).integers(1, 9, 600)


@pytest.fixture
def small_pieces(tmp_path, monkeypatch):
    """Small files are cut and parsed as large ones are, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(array_table, "PIECE_BYTES", 2000)
    monkeypatch.setattr(file, "PIECE_BYTES", 2000)
    monkeypatch.setattr(cells, "SMALL_BYTES", 0)
    monkeypatch.setattr(parquet, "PIECE_ROWS", 70)


def values_of(source):
    pickle.dumps(source)  # rank 0 sends it to the others
    chunks = list(source.chunks())
    assert all(c.values.dtype == np.float64 and c.values.flags.c_contiguous for c in chunks)
    return np.concatenate([chunk.values for chunk in chunks])


def weights_of(source):
    return np.concatenate([chunk.weights for chunk in source.chunks()])


def moments_of(source):
    """Each column's weighted mean and standard deviation."""
    values, weights = values_of(source), weights_of(source)
    weights = np.exp(weights - weights.max()) if source.weights_are_logs else weights
    mean = np.average(values, 0, weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, 0, weights))


def read(*paths, **options):
    return values_of(open_files(paths, **options))


def write(path, content):
    Path(path).write_text(content, encoding="utf-8")


def lines_of(rows, separator=" "):
    return "".join(separator.join(map(repr, row)) + "\n" for row in np.asarray(rows).tolist())


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as stored:
        stored.update(arrays)

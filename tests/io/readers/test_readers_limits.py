"""What reading may cost, and shapes that a file declares but does not hold."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from mpimap.errors import InputError
from mpimap.io.readers import array_table, open_files
from mpimap.io.readers.text import file as text

VALUES = np.random.default_rng(5).normal(size=(50_000, 3))


def read(path, **options):
    return np.concatenate([c.values for c in open_files([str(path)], **options).chunks()])


def test_a_small_csv_needs_no_large_library(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n1,2\n3,4\n")
    program = (
        "import sys; from mpimap.io.readers import open_files\n"
        "list(open_files(sys.argv[1:]).chunks()); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert "numpy" in modules and not {"h5py", "pandas", "pyarrow", "polars"} & set(modules)


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's count of bytes read")
@pytest.mark.parametrize("name", ["a.txt", "a.npy", "a.h5"])
def test_a_rank_reads_only_its_share_of_the_bytes(name, tmp_path, monkeypatch):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    for module in (text, array_table):
        monkeypatch.setattr(module, "PIECE_BYTES", 100_000)
    np.savetxt(tmp_path / "a.txt", VALUES, "%.6f")
    np.save(tmp_path / "a.npy", VALUES)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["rows"] = VALUES
    source = open_files([str(tmp_path / name)])
    next(source.chunks())  # imports
    for rank in range(4):
        before = bytes_read()
        list(source.chunks(rank, 4))
        assert 0.15 < (bytes_read() - before) / (tmp_path / name).stat().st_size < 0.4


@pytest.mark.parametrize(
    ("rows", "chunks", "written"),
    [(10**12, None, 0), (10**12, (100, 3), 200), (1000, (100, 1), 900)],
)
def test_unwritten_hdf5_rows_are_not_zeros(rows, chunks, written, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("rows", (rows, 3), "f8", chunks=chunks)
        if written:
            data[:written] = VALUES[:written]
    with pytest.raises(InputError, match="not all of it was written"):
        open_files([str(path)])


def test_an_unwritten_column_matters_only_if_used(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=VALUES[:, 0], chunks=(999,), compression="gzip")
        file.create_dataset("y", (len(VALUES),), "f8")
    np.testing.assert_array_equal(read(path, columns=["x"]), VALUES[:, :1])
    with pytest.raises(InputError, match="column 'y'"):
        read(path)


def test_emcee_may_reserve_steps_that_it_never_wrote(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        chain = file.create_dataset("mcmc/chain", (10**9, 4, 3), "f8", chunks=(8, 2, 1))
        chain[:25], chain.parent.attrs["iteration"] = VALUES[:100].reshape(25, 4, 3), 25
    np.testing.assert_array_equal(read(path), VALUES[:100])


def test_a_virtual_data_set_needs_its_sources(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["rows"] = VALUES
    layout = h5py.VirtualLayout(VALUES.shape, "f8")
    layout[:] = h5py.VirtualSource("part.h5", "rows", VALUES.shape)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("rows", layout)
    np.testing.assert_array_equal(read(path), VALUES)
    (tmp_path / "part.h5").unlink()
    with pytest.raises(InputError, match=r"part\.h5, which is missing"):
        read(path)


def test_huge_stored_chunks_are_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(array_table, "_LARGEST_READ", 24_000)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("rows", data=VALUES, chunks=(len(VALUES), 1))
    assert {len(chunk.values) for chunk in open_files([str(path)]).chunks()} == {1000}
    np.testing.assert_array_equal(read(path), VALUES)


@pytest.mark.parametrize(
    ("shape", "dtype", "complaint"),
    [
        ((10**15, 3), "<f8", "too short"),
        ((10**6, 30_000), "<f8", "too short"),
        ((3, 10**12), "<f8", "transposed"),
        ((9,), [("x", "<f8"), ("rest", "|V2000000000")], "limit is 128 MB"),
    ],
)
def test_huge_declared_shapes(shape, dtype, complaint, tmp_path):
    with (path := tmp_path / "a.npy").open("wb") as stream:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(InputError, match=complaint):
        read(path)


@pytest.mark.parametrize("lowest_byte", [0, 1])
def test_noise_gives_rows_or_a_printable_message(lowest_byte, tmp_path):
    for seed in range(10):
        noise = np.random.default_rng(seed).integers(lowest_byte, 256, 20_000, dtype=np.uint8)
        noise.tofile(path := tmp_path / "noise")
        try:
            assert read(path).ndim == 2
        except InputError as error:
            assert str(error).isprintable()

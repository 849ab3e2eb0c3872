"""Files that have permissions of their own, or that someone else has open."""

import shutil
import stat
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import mpimap
from mpimap.io.atomic import replacing
from mpimap.io.readers import open_files

MODEL = Path(__file__).parents[1] / "data/version_1/published.h5"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "model.h5").touch()
    path.chmod(mode)
    with replacing(path) as draft:
        draft.write_text("new")
        assert not stat.S_IMODE(draft.stat().st_mode) & ~mode
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_model_that_h5py_has_open(tmp_path, mode):
    path = shutil.copy(MODEL, tmp_path)
    expected = mpimap.load(path).sample(3, 0)
    with h5py.File(path, mode) as file:
        assert (mpimap.load(path).sample(3, 0) == expected).all()
        assert "model" in file  # and it is still open


@pytest.mark.parametrize("swmr", [False, True])
def test_rows_that_this_process_is_writing(tmp_path, swmr):
    rows, path = np.random.default_rng(0).random((5, 2)), str(tmp_path / "rows.h5")
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("rows", data=rows, maxshape=(None, 2))
        if swmr:
            file.swmr_mode = True
        assert (next(open_files([path]).chunks()).values == rows).all()
        file["rows"].resize(6, 0)


def test_a_model_that_another_process_has_open_to_write(tmp_path):
    path = shutil.copy(MODEL, tmp_path)
    with h5py.File(path, "r+"):
        subprocess.run([sys.executable, "-c", f"import mpimap; mpimap.load({path!r})"], check=True)


def test_a_damaged_file_is_not_taken_for_one_that_is_being_written(tmp_path):
    with h5py.File(path := tmp_path / "rows.h5", "w", libver="latest") as file:
        file["rows"] = np.ones((5, 2))
    whole = path.read_bytes()
    place = whole.index(b"OHDR") + 12
    path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
    with pytest.raises(mpimap.InputError, match=r"rows\.h5"):
        open_files([str(path)])

"""Constants and row numbers are left out, and no column that only starts like one."""

import numpy as np
import pandas as pd
import pytest
from reading import COUNTS, VALUES, read

from mpimap.io.readers import FileSource, open_files
from mpimap.io.readers.text import file

pytestmark = pytest.mark.usefixtures("small_pieces")


STEPS = np.arange(600)


def save(path, **columns):
    frame = pd.DataFrame(columns)
    if path.endswith(".npz"):
        np.savez(path, **columns)
    else:
        (frame.to_csv if path.endswith(".csv") else frame.to_parquet)(path, index=False)


@pytest.mark.parametrize("path", ["a.csv", "a.npz", "a.parquet"])
@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("c", np.full(600, 2.5), "constant"),
        ("c", STEPS == 599, None),
        ("ID", np.random.default_rng(0).permutation(5000)[:600], "row index"),
        ("NO", np.random.default_rng(0).permutation(600), None),
        ("Id", 1e-6 * STEPS, None),
        ("Id", np.r_[STEPS[1:], 0.5], None),
        ("ID", COUNTS, None),
        ("age", STEPS % 150, None),
        ("age", STEPS, None),
    ],
)
def test_the_whole_column_decides(path, name, values, reason):
    save(path, **{name: values * 1, "x": VALUES[:, 0]})
    source = open_files([path])
    assert source.names == (("x",) if reason else (name, "x"))
    assert source.summary.endswith(f"left out {name} ({reason})") == bool(reason)
    np.testing.assert_allclose(read(path, columns=[name])[:, 0], values)
    assert open_files([path], keep_idle=True).names == (name, "x")


def test_a_column_is_constant_over_all_files_and_only_the_rows_that_count():
    for path, level in (("a.npz", 1), ("b.npz", 2)):
        save(path, x=VALUES[:, 0], level=np.full(600, level), early=1 * (STEPS < 100))
    assert open_files(["a.npz", "b.npz"]).names == ("x", "level", "early")
    assert open_files(["a.npz", "b.npz"], burn_in=100).names == ("x", "level")


@pytest.mark.parametrize(("period", "width"), [(600, 3), (290, 4)])
def test_a_first_column_without_a_name_counts_rows_if_it_never_repeats(period, width, monkeypatch):
    monkeypatch.setattr(file, "PIECE_BYTES", 1 << 22)
    np.savetxt("a.csv", np.c_[STEPS % period, VALUES], "%g")
    assert len(open_files(["a.csv"]).names) == width


def test_the_search_ends_once_every_column_has_varied(monkeypatch):
    save("a.npz", x=VALUES[:, 0], y=1 * (STEPS > 260))
    chunks, firsts = FileSource.chunks, []
    monkeypatch.setattr(
        FileSource, "chunks", lambda *args: (firsts.append(c.first) or c for c in chunks(*args))
    )
    open_files(["a.npz"])
    assert 260 - 125 <= max(firsts) <= 261


def test_points_to_score_may_lie_along_a_line(cli, normal_fit):
    np.save("line.npy", np.c_[VALUES[:, 0], np.full(600, -2), np.full(600, 30)])
    assert len(cli("score", normal_fit.model, "line.npy").table) == 600


def test_a_counter_is_passed_over_when_columns_are_matched_by_position(cli, normal_fit):
    np.savetxt("a.txt", np.c_[STEPS, VALUES], "%g")
    np.save("a.npy", VALUES)
    scores = [cli("score", normal_fit.model, path, "--mean").out for path in ("a.txt", "a.npy")]
    assert float(scores[0]) == pytest.approx(float(scores[1]), rel=1e-4)

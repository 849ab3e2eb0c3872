"""A fit that is stopped again and again ends with the unbroken fit's answer."""

import os
import shutil
import signal
from contextlib import suppress
from itertools import count, cycle

import numpy as np
import pytest
from launching import PUBLISHED, ROWS, TESTS, answer, fit_on, needs_mpi, results_of, write_rows

from mpimap import InputError, MAPDensity
from mpimap.backends.history import History, MapRecord
from mpimap.backends.memo import Memo
from mpimap.backends.mpi import MPIPool
from mpimap.backends.pool import Pool
from mpimap.backends.signals import stopping_on_signals
from mpimap.data import passes
from mpimap.errors import Stopped
from mpimap.fit import checkpoints as resume
from mpimap.io.value_trees import as_tree, from_tree

FITS = [
    f"{ROWS} --columns x,coarse --weights w --effort 0.1 --base marginals",
    "bimodal_2d.csv --effort 0.1 --level 2 --base mixture",
    f"{ROWS} --columns x,y --log-weights logw {PUBLISHED} --level 4 --method sparse",
    f"{ROWS} --columns x,y {PUBLISHED} --level 4 --method opticom",
    f"bimodal_2d.csv {PUBLISHED} --level 4 --method full",
]
DEFAULT = "rows0.csv --columns x,y,w --effort 0.2"
QUICK = f"bimodal_2d.csv {PUBLISHED} --level 3 --checkpoint saved.h5"


def stop_at_every_chance(world):
    """Each run gets SIGUSR1 as soon as it has kept anything, so only resuming can finish."""
    passes.LEG_SECONDS = 0
    keep = resume.Checkpoint._set

    def keep_and_signal(self, name, value):
        keep(self, name, value)
        if self._writes:
            os.kill(os.getpid(), signal.SIGUSR1)

    def attempt(arguments, ranks):
        comm, said, result = world.Split(world.rank < ranks), [], None
        if world.rank < ranks:
            try:
                with stopping_on_signals():
                    result = answer(fit_on(MPIPool(comm), arguments, said.append))
            except Stopped as stop:
                assert "the same command resumes from saved" in str(stop)
        comm.Free()
        with (pool := MPIPool(world)).guard():  # its wait leaves the cores to the others
            return pool.broadcast((result, [line for line in said if "resuming" in line]))

    resume.Checkpoint._set = keep_and_signal
    found = []
    for number, arguments in enumerate(FITS):
        resumed = []
        for run, ranks in zip(count(), cycle([2, 1, 3])):
            assert run < 80, resumed
            result, said = attempt(f"{arguments} --checkpoint saved{number}.h5", ranks)
            resumed += said
            if result:
                break
        found.append([result, attempt(arguments, 2)[0], resumed])
    return found


@needs_mpi
def test_stopped_fits_resume_on_other_ranks_to_the_same_answer(tmp_path):
    write_rows(tmp_path)
    found = results_of(stop_at_every_chance, 3, tmp_path)[0]
    for arguments, (broken, unbroken, resumed) in zip(FITS, found, strict=True):
        # Opticom's answer follows its components' own errors, which the other methods do not.
        tolerance = 1e-6 if "opticom" in arguments else 1e-8
        np.testing.assert_allclose(broken, unbroken, rtol=0, atol=tolerance, err_msg=arguments)
        # Where the terms' combination is the answer already, there is no step to stop at.
        assert arguments == FITS[0] or any("Newton steps" in line for line in resumed), resumed
    first, third = found[0][2], found[2][2]
    assert "rows of a pass" in first[0] and "the plan" not in first[0]
    assert any("the plan" in line and "rows of a pass" in line for line in third)
    assert any(line.endswith("component grids") for line in third)
    assert not list(tmp_path.glob(".*"))


def stop_within_the_plan(world):
    """Runs on 1 and 2 ranks by turns, each of which is stopped after a few tasks of the plan."""
    add, added, said = History.add, [], []

    def add_and_signal(self, number, result):
        add(self, number, result)
        added.append((self._place, number))
        if len(added) % 3 == 0:
            os.kill(os.getpid(), signal.SIGUSR1)

    History.add = add_and_signal
    pool = MPIPool(world)
    for run in range(40):
        result = None
        if run % 2 or world.rank == 0:
            with suppress(Stopped), stopping_on_signals():
                own = pool if run % 2 else Pool()
                result = answer(fit_on(own, f"{DEFAULT} --checkpoint saved.h5", said.append))
        with pool.guard():
            if result := pool.broadcast(result):
                return result, added, [line for line in said if "tasks of the plan" in line]
    raise AssertionError(said)


@needs_mpi
def test_the_choice_of_base_and_grids_resumes_task_by_task(tmp_path, monkeypatch):
    write_rows(tmp_path, 4000, 1)
    broken, added, resumed = results_of(stop_within_the_plan, 2, tmp_path)[0]
    monkeypatch.chdir(tmp_path)
    np.testing.assert_allclose(broken, answer(fit_on(Pool(), DEFAULT)), rtol=0, atol=1e-8)
    assert len(resumed) >= 2 and len(added) == len(set(map(tuple, added)))


def test_a_history_serves_only_the_maps_that_made_it():
    def square(task, team):
        worked.append(task)
        return team.map(lambda factor, _: np.full(2, task * factor), [task])[0]

    worked, pool, memo = [], Pool(), Memo([])
    for lists in ([[1, 2], [3]], [[1, 2], [3]], [[4, 5, 6], [7]]):
        with pool.remembering(History(memo)):
            for tasks in lists:
                results = pool.map(square, tasks)
                assert [result[0] for result in results] == [task**2 for task in tasks]
                results[0][:] = -1
    assert worked == [1, 2, 3, 4, 5, 6, 7]


def test_values_come_back_with_their_types():
    values = [
        np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
        np.array([2**64 - 1], np.uint64),
        np.array([True, False]),
        np.empty((0, 2)),
        np.float32(0.1),
        MapRecord("a", {3: (None, -np.inf, ["b", 2**70])}),
    ]
    found = from_tree(as_tree(values))
    assert list(map(repr, found)) == list(map(repr, values)) and found[0].flags.f_contiguous


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(TESTS / "data" / "bimodal_2d.csv", tmp_path)
    fit_on(Pool(), QUICK)
    return tmp_path / "saved.h5"


def test_a_finished_checkpoint_leaves_nothing_to_read_or_solve(saved, monkeypatch):
    expected = answer(fit_on(Pool(), QUICK.removesuffix("--checkpoint saved.h5")))
    for name in (
        "mpimap.io.readers.FileSource.chunks",
        "mpimap.solve.grid_space.GridSpace.newton_step",
        "mpimap.solve.sum_space.SumSpace.newton_step",
    ):
        monkeypatch.delattr(name)
    assert answer(fit_on(Pool(), f"{QUICK} --solver scipy")) == pytest.approx(expected, abs=1e-10)


def refusal(path, arguments):
    before = path.read_bytes()
    with pytest.raises(InputError) as caught:
        fit_on(Pool(), arguments)
    assert path.read_bytes() == before and path.name in str(caught.value)
    return str(caught.value)


def test_other_settings_and_data_are_refused_by_name(saved):
    assert "alpha was 1.0 and is now 2.0" in refusal(saved, f"{QUICK} --alpha 2")
    assert "seed was 0 and is now 3" in refusal(saved, f"{QUICK} --seed 3")
    assert "0.0:1.0 and is now 0.0:2.0" in refusal(saved, f"{QUICK} --bounds 0:2")
    assert "other data" in refusal(saved, f"{QUICK} --burn-in 5")
    with open("bimodal_2d.csv", "a") as rows:
        rows.write("0.5,0.5\n")
    assert "other data" in refusal(saved, QUICK)


def test_other_files_are_never_overwritten(saved):
    fit_on(Pool(), QUICK).save("model.h5")
    saved.with_name("empty").touch()
    for name in ("model.h5", "bimodal_2d.csv", "empty"):
        message = refusal(saved.with_name(name), f"{QUICK} --checkpoint {name}")
        assert "is not an mpimap checkpoint" in message


def test_a_damaged_checkpoint_is_refused_or_harmless(saved):
    whole, expected = saved.read_bytes(), answer(fit_on(Pool(), QUICK))
    for length in (9, 1000, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        assert "damaged or truncated" in refusal(saved, QUICK)
    for place in np.random.default_rng(0).integers(len(whole), size=12):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            assert answer(fit_on(Pool(), QUICK)) == expected  # the byte was padding
        except InputError as error:
            assert "saved.h5" in str(error)


@pytest.mark.parametrize("suffix", ["csv", "npy", "h5", "parquet"])
def test_files_are_cut_alike_on_any_ranks(tmp_path, suffix):
    """A resumed pass relies on it."""
    import h5py
    import polars

    from mpimap.io.readers import open_files

    rows, path = np.random.default_rng(0).random((600_000, 2)), tmp_path / f"rows.{suffix}"
    if suffix == "npy":
        np.save(path, rows)
    elif suffix == "h5":
        with h5py.File(path, "w") as file:
            file["rows"] = rows
    else:
        getattr(polars.DataFrame(rows), f"write_{suffix}")(path)
    source = open_files([str(path)])

    def cuts(size):
        chunks = (chunk for rank in range(size) for chunk in source.chunks(rank, size))
        return sorted((chunk.first, len(chunk.values)) for chunk in chunks)

    assert len(cuts(1)) > 1 and cuts(1) == cuts(3)


def test_the_estimator_resumes(tmp_path):
    rows = np.random.default_rng(0).beta(2, 3, (500, 2))
    estimator = MAPDensity(base="uniform", bounds=[(0, 1)] * 2, level=3, alpha=1, beta=10)
    expected = estimator.fit(rows).objective_
    estimator.set_params(checkpoint=tmp_path / "saved.h5")
    assert estimator.fit(rows).objective_ == expected
    assert estimator.fit(rows).objective_ == pytest.approx(expected, abs=1e-13)
    with pytest.raises(InputError, match="other data"):
        estimator.fit(rows[1:])

"""Chains are told from sorted and grouped tables, and get their worth."""

import numpy as np
import pytest
from launching import needs_mpi, results_of
from sampled import chain, prepared, sample_of

from mpimap import FitWarning, MAPDensity, load
from mpimap.backends.mpi import MPIPool
from mpimap.backends.pool import Pool
from mpimap.io.readers import open_files

QUICK = {"base": "marginals", "level": 1, "alpha": 1.0, "beta": 1.0, "effort": 0.01}


def grouped(rng, groups, size, dimension, apart):
    centres = apart * rng.normal(size=(groups, dimension))
    return centres.repeat(size, 0) + rng.normal(size=(groups * size, dimension))


def ring(rng, width):
    angles = np.sort(rng.uniform(0, 2 * np.pi, 3000))
    return np.c_[np.cos(angles), np.sin(angles)] * rng.normal(1, width, (3000, 1))


def sorted_by(rng, key):
    x = rng.normal(size=3000)
    rows = np.c_[x, np.sin(3 * x) + 0.1 * rng.normal(size=3000)]
    return rows[np.argsort(key(*rows.T))]


def rounds_of_a_town(rng):
    """Each year's visits go from district to district, and in each from street to street."""
    districts = 10 * rng.normal(size=(25, 2))
    streets = np.tile(districts, (4, 1)).repeat(6, 0) + rng.normal(size=(600, 2))
    return streets.repeat(5, 0) + 0.02 * rng.normal(size=(600, 5, 2)).cumsum(1).reshape(-1, 2)


TABLES = {
    "clusters": lambda rng: grouped(rng, 100, 60, 2, 15),
    "clusters that touch": lambda rng: grouped(rng, 40, 80, 2, 3),
    "three species": lambda rng: grouped(rng, 3, 110, 4, 2).round(1),
    "regions that differ a little": lambda rng: grouped(rng, 50, 300, 2, 0.3),
    "a thin ring": lambda rng: ring(rng, 1e-4),
    "a thick ring": lambda rng: ring(rng, 0.1),
    "sorted by x": lambda rng: sorted_by(rng, lambda x, y: x),
    "sorted by a sum": lambda rng: sorted_by(rng, lambda x, y: x + 2 * y),
    "sorted within groups": lambda rng: sorted_by(rng, lambda x, y: x + np.arange(3000) % 30 * 99),
    "a town": rounds_of_a_town,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_the_sample_of_its_shuffled_rows(name, seed):
    rng = np.random.default_rng(seed)
    rows = TABLES[name](rng)
    stored, shuffled = sample_of(rows), sample_of(rng.permutation(rows))
    assert stored.order.grouped and not shuffled.order.grouped
    assert stored.worth == stored.fitting_rows == shuffled.worth == pytest.approx(len(rows), 0.05)
    np.testing.assert_array_equal(stored.points, shuffled.points)
    np.testing.assert_array_equal(stored.folds, shuffled.folds)


def test_a_table_longer_than_the_sample_keeps_its_worth():
    sample = sample_of(grouped(np.random.default_rng(0), 4, 70_000, 2, 3), size=20_000)
    assert sample.order.grouped and sample.worth == pytest.approx(280_000)


def test_a_sorted_table_may_start_with_more_zeros_than_the_head_holds():
    rest = np.sort(np.random.default_rng(0).exponential(size=30_000))
    sample = sample_of(np.r_[np.zeros(70_000), rest], size=20_000)
    assert sample.order.grouped and sample.worth == pytest.approx(100_000)


def test_independent_rows_are_not_taken_for_a_chain():
    rng = np.random.default_rng(0)
    for _ in range(100):
        shape = rng.choice([40, 100, 1000]), rng.integers(1, 9)
        assert not sample_of(rng.standard_t(rng.choice([1, 3, 30]), shape)).order.chain


@pytest.mark.parametrize(
    ("count", "dimension", "rho", "walkers"),
    [
        (3000, 2, 0.3, 1),
        (3000, 20, 0.6, 1),
        (20_000, 3, 0.97, 1),
        (32_000, 3, 0.95, 32),
        (1_000_000, 1, 0.5, 1),
        (400_000, 2, 0.998, 1),
        (400_000, 2, 0.95, 500),
    ],
)
def test_a_chain_gets_its_worth(count, dimension, rho, walkers):
    sample = sample_of(chain(count, dimension, rho, walkers), size=2**15)
    assert sample.worth == pytest.approx(count * (1 - rho) / (1 + rho), rel=0.2)


@pytest.mark.parametrize("size", [2**18, 2**12])
@pytest.mark.parametrize(("scale", "offset"), [(1e-140, 0), (1e140, 0), (1, 1e9)])
def test_a_chains_worth_has_no_unit(scale, offset, size):
    rows = chain(70_000, 1, 0.9)
    expected = sample_of(rows, size=size).worth
    assert sample_of(rows * scale + offset, size=size).worth == pytest.approx(expected, rel=1e-4)


def test_a_chain_that_hops_between_two_modes_is_worth_its_hops():
    rng = np.random.default_rng(0)
    modes = np.cumsum(rng.random(60_000) < 0.005) % 2
    sample = sample_of(12 * modes[:, None] + rng.normal(size=(60_000, 2)))
    assert sample.worth == pytest.approx(60_000 * 0.005 / 0.995 * 37 / 36, rel=0.25)
    assert sample.fitting_rows > 20 * sample.worth


def test_a_chain_that_hops_only_a_dozen_times_is_found():
    rng = np.random.default_rng(0)
    state = np.arange(12).repeat(rng.integers(250, 550, 12)) % 2
    assert sample_of(5 * state[:, None] + rng.normal(size=(len(state), 2))).worth < 40


def test_a_sampler_that_stays_may_write_copies_or_weights():
    rows, stays = chain(8000, 2, 0.8), np.random.default_rng(1).geometric(0.3, 8000)
    copied, weighted = sample_of(rows.repeat(stays, 0)), sample_of(rows, stays)
    assert copied.worth == pytest.approx(8000 / (9 + 0.7), rel=0.2)
    assert copied.worth == pytest.approx(weighted.worth)
    np.testing.assert_array_equal(copied.folds, weighted.folds)


def write_chains(folder):
    for number in range(3):
        rows = chain(40_000, 2, 0.9, seed=number)
        logs = np.random.default_rng(number).normal(900 + number / 10, 0.1, len(rows))
        np.save(folder / f"run{number}.npy", np.c_[rows, logs])


def chains_on(world):
    source = open_files([f"run{number}.npy" for number in range(3)], log_weights="x2")
    pool = Pool() if world is None else MPIPool(world)
    with pool.guard():
        sample = prepared(source, 2**13, pool=pool)
    return [sample.worth, sample.fitting_rows, float(sample.folds @ sample.points[0])]


@needs_mpi
def test_several_files_are_worth_the_same_on_any_ranks(tmp_path, monkeypatch):
    write_chains(tmp_path)
    monkeypatch.chdir(tmp_path)
    alone = chains_on(None)
    assert alone[0] == pytest.approx(120_000 / 19, rel=0.15)
    np.testing.assert_allclose(results_of(chains_on, 2, tmp_path), [alone] * 2, rtol=1e-10)


def test_the_user_overrides_the_judgement():
    assert sample_of(chain(3000, 2, 0.9), order="independent").worth == pytest.approx(3000)
    assert sample_of(grouped(np.random.default_rng(0), 50, 60, 2, 15), order="chain").worth < 100
    assert 0 < sample_of(chain(6, 1, 0.5), order="chain").worth <= 6
    published = {"base": "uniform", "bounds": (-9, 9), "level": 2, "alpha": 1, "beta": 1}
    fitted = MAPDensity(order="chain", **published).fit(chain(3000, 1, 0.9))
    assert fitted.density_.report["effective_rows"] == pytest.approx(3000 / 19, rel=0.25)


def unsettled(walkers=1):
    rows = chain(8000, 2, 0.9, walkers)
    rows[:, 1] += 30 * np.exp(-np.arange(8000) / 100)  # within one sd after 4% of the rows
    return rows


@pytest.mark.parametrize("walkers", [1, 10])
def test_an_unsettled_start_is_warned_of(walkers):
    with pytest.warns(FitWarning, match="burn-in") as caught:
        report = MAPDensity(**QUICK).fit(unsettled(walkers)).density_.report
    assert report["warnings"] == [str(caught[0].message)]
    assert 0.04 < sample_of(unsettled(walkers)).order.burn_in < 0.2


def test_a_settled_chain_is_not_warned_of():
    assert not any(sample_of(chain(2000, 4, 0.95, seed=seed)).order.warnings for seed in range(30))


def test_the_command_line_states_the_judgement_and_the_warning(cli):
    np.save("settled.npy", chain(8000, 2, 0.9, seed=1))
    np.save("late.npy", unsettled())
    options = [word for name, value in QUICK.items() for word in (f"--{name}", value)]
    fit = ["fit", "settled.npy", "late.npy", "-o", "m.h5", *options]
    done = cli(*fit)
    (warning,) = load("m.h5").report["warnings"]
    assert "taken as a chain" in done.out and warning in done.err
    assert all(text in cli("info", "m.h5").out for text in ("taken as a chain", "far from where"))
    assert "warning" not in cli(*fit, "--burn-in", warning.split()[-1].rstrip(")")).err
    assert "taken as independent, as asked" in cli(*fit, "--order", "independent").out


def test_districts_that_come_twice_are_no_chain_if_their_streets_do_not():
    rng = np.random.default_rng(0)
    districts = 5 * (np.arange(12) % 3)[:, None].repeat(30, 0)
    streets = (districts + rng.normal(size=(360, 2))).repeat(8, 0)
    assert not sample_of(streets + 0.1 * rng.normal(size=streets.shape)).order.chain

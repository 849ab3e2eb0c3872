"""The mixture's second stage, which learns from rows beyond the sample."""

from dataclasses import replace

import numpy as np
import pytest
from based import SETTINGS, first_stage, mass_within
from launching import needs_mpi, results_of
from scipy import stats

from mpimap.backends.mpi import MPIPool
from mpimap.backends.pool import Pool
from mpimap.data.domain import Batch
from mpimap.data.loads import AllRows
from mpimap.io.memory import ArraySource
from mpimap.selection.bases import learn_from_all_rows


def bent(count, seed):
    """A column, an angle that follows it round the circle, and a column that follows both."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    angle = rng.vonmises(x, 4)
    z = rng.normal(x * np.cos(angle), 0.5)
    logs = stats.norm.logpdf(x) + stats.vonmises.logpdf(angle, 4, x)
    return np.c_[x, angle, z], logs + stats.norm.logpdf(z, x * np.cos(angle), 0.5)


def stages(rows, sampled=4000):
    return first_stage(rows, sampled, {1: (-np.pi, np.pi)}, [1])


def second_stage(rows):
    first, everything = stages(rows)
    return first, learn_from_all_rows(first, everything, SETTINGS, Pool())


def test_more_rows_cut_the_error_and_a_rare_cluster_stays():
    cluster = np.random.default_rng(0).normal([9, 0, 9], 0.2, (30, 3))
    first, second = second_stage(np.r_[bent(200_000, 1)[0], cluster])
    fresh, truth = bent(100_000, 2)
    before, after = (np.mean(truth - own.final.logpdf(fresh.T.copy())) for own in (first, second))
    assert 0 < after < before / 4
    assert second.final.slice(np.empty(0)).log_mass == pytest.approx(0, abs=1e-6)
    assert mass_within(second.final, [8, -1, 8], [10, 1, 10]) == pytest.approx(1.5e-4, rel=0.1)


def test_the_trial_has_not_seen_its_fold():
    """Only the held-out fold's rows are moved, and only after the first stage."""
    rows = bent(60_000, 1)[0]
    first, everything = stages(rows)
    everything = replace(everything, sample=replace(everything.sample, rule=ByPosition()))
    held = everything.sample.folds_of(Batch(rows.T, None, np.arange(len(rows)))) == 0
    moved = ArraySource(rows + np.outer(held, [0, 0, 0.2]), None, everything.source.names)
    second = learn_from_all_rows(first, replace(everything, source=moved), SETTINGS, Pool())
    uniforms = np.random.default_rng(0).random((4, 400_000))
    trial, final = (
        base.slice(np.empty(0)).draw(uniforms)[0][2].mean() - rows[:, 2].mean()
        for base in (second.trials[0], second.final)
    )
    assert abs(trial) < 0.012 < final


class ByPosition:
    def of(self, points, positions):
        return positions % 5


def on_each_rank_count(world):
    rows, fresh = bent(40_000, 1)[0], bent(200, 2)[0].T.copy()
    first, everything = stages(rows, 1000)
    own = slice(len(rows) * world.rank // world.size, len(rows) * (world.rank + 1) // world.size)
    source = ArraySource(rows[own], None, everything.source.names, own.start)
    shared = AllRows(source, everything.found, everything.sample, 0)
    with (pool := MPIPool(world)).guard():
        together = learn_from_all_rows(first, shared, SETTINGS, pool)
    alone = learn_from_all_rows(first, everything, SETTINGS, Pool())
    return [bases.final.logpdf(fresh).tolist() for bases in (first, alone, together)]


@needs_mpi
def test_ranks_share_the_work_and_agree(tmp_path):
    first, alone, together = np.array(results_of(on_each_rank_count, 3, tmp_path)[0])
    assert np.abs(first - alone).max() > 0.01
    assert together == pytest.approx(alone, abs=1e-6)

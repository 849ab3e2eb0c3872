"""The pool on three real ranks: large messages, teams, and failures at the worst moments."""

import os
import signal
import time

import numpy as np
from launching import needs_mpi, results_of

from mpimap.backends.mpi import MPIPool
from mpimap.backends.signals import stopping_on_signals
from mpimap.errors import InputError, Stopped

LARGE = 300_000  # doubles, far past any library's eager limit


def check_large_messages(pool):
    with pool.guard():
        assert (pool.sum(np.full(LARGE, pool.rank)) == 3).all()
        parts = pool.gather(np.full(LARGE * pool.rank, pool.rank))
        assert [part.sum() for part in parts] == [0, LARGE, 4 * LARGE]
        assert not pool.broadcast(np.full(LARGE, pool.rank)).any()
        for count in (0, 1, 2, 4, 25):
            for group_size in (1, 2, 3):
                seen = []
                results = pool.map(
                    lambda task, team: team.max(np.full(LARGE // 10, task)),
                    range(count),
                    group_size=group_size,
                    done=lambda task, _, seen=seen: seen.append(task),
                )
                assert [result[-1] for result in results] == list(range(count))
                assert sorted(seen) == ([] if pool.rank else list(range(count)))


def check_the_dearest_go_first(pool):
    with pool.guard():
        own = []
        pool.map(lambda task, _: own.append(task), range(20), range(20))
        assert own[0] == 19 - pool.rank and own == sorted(own, reverse=True)
        assert sorted(sum(pool.gather(own), [])) == list(range(20))


def check_maps_within_teams(pool):
    def work(task, team):
        return sum(team.map(lambda part, _: task * part, range(9)))

    with pool.guard():
        assert pool.map(work, range(5), group_size=2) == [0, 36, 72, 108, 144]


def raised(pool, block):
    try:
        with pool.guard():
            block()
    except BaseException as error:
        return error
    raise AssertionError("nothing was raised")


def check_failures_at_random_moments(pool):
    """Teams keep entering blocking calls, as they do PETSc, while one rank fails."""
    rng = np.random.default_rng(0)
    for trial in range(45):
        culprit, moment = rng.integers(3), rng.integers(12)
        calls = iter(range(1000))

        def maybe_fail(culprit=culprit, moment=moment, calls=calls):
            if pool.rank == culprit and next(calls) == moment:
                raise InputError("bad luck")

        def work(_, team, maybe_fail=maybe_fail):
            for _ in range(2):
                maybe_fail()
                team.meet()
                if team.comm:
                    team.comm.Barrier()
                maybe_fail()
                team.sum(np.ones(LARGE // 10))
            return np.ones(LARGE // 10)

        def block(work=work, group_size=1 + trial % 3):
            for _ in range(5):
                pool.map(work, range(9), group_size=group_size)

        assert str(raised(pool, block)) == "bad luck"


def check_kinds_of_failure(pool):
    class Unpicklable(Exception):
        pass

    def on(rank, error):
        def block():
            if pool.rank == rank:
                raise error
            pool.sum(np.ones(LARGE))

        return raised(pool, block)

    assert isinstance(on(1, KeyboardInterrupt()), KeyboardInterrupt)
    assert "odd" in str(on(2, Unpicklable("odd")))
    bug = on(2, KeyError())
    assert pool.rank == 2 or "On rank 2" in bug.__notes__[0]

    def refuse(*_):
        raise InputError("cannot save")

    saving = raised(pool, lambda: pool.map(lambda *_: np.ones(LARGE), range(9), done=refuse))
    assert str(saving) == "cannot save"

    def all_fail():
        raise InputError(str(pool.rank)) if pool.rank else Stopped()

    assert str(raised(pool, all_fail)) == "1"  # a real fault outranks a request to stop


def check_a_signal_to_one_rank(pool):
    def block():
        if pool.rank == 2:
            os.kill(os.getpid(), signal.SIGUSR1)
        pool.map(lambda *_: time.sleep(0.01), range(10_000), group_size=2)

    with stopping_on_signals():
        assert str(raised(pool, block)) == "stopped by SIGUSR1"


def check_all(world):
    pool = MPIPool(world)
    for check in (
        check_large_messages,
        check_the_dearest_go_first,
        check_maps_within_teams,
        check_failures_at_random_moments,
        check_kinds_of_failure,
        check_a_signal_to_one_rank,
        check_large_messages,  # the failures have left nothing in the way
    ):
        check(pool)
    return world.allreduce(1)


@needs_mpi
def test_the_pool_on_three_ranks(tmp_path):
    assert results_of(check_all, 3, tmp_path) == [3, 3, 3]

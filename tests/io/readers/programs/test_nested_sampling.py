"""PolyChord and MultiNest, on an exact run whose posterior is known."""

import numpy as np
import pytest
from reading import VALUES, lines_of, moments_of, read, weights_of, write

from mpimap.errors import InputError
from mpimap.io.readers import open_files

pytestmark = pytest.mark.usefixtures("small_pieces")


LIVE, SIGMA = 300, 0.1


def perfect_run():
    """A normal likelihood on the unit disc. Rows of x, y, death and birth: dead, then live."""
    rng = np.random.default_rng(0)
    # Each thread is a run with one live point, whose volume shrinks by a uniform factor.
    volumes = np.cumprod(rng.random((LIVE, 40)), axis=1)
    deaths = -volumes / (2 * SIGMA**2)
    births = np.c_[np.full(LIVE, -1e30), deaths[:, :-1]]
    angles = rng.uniform(0, 2 * np.pi, volumes.shape)
    x, y = np.sqrt(volumes) * [np.cos(angles), np.sin(angles)]
    rows = np.stack([x + 3, y, deaths, births], axis=-1).reshape(-1, 4)
    rows = rows[np.argsort(rows[:, 2])]
    # Stopping so early leaves a third of the posterior with the live points.
    return rows[rows[:, 2] < -0.4], rows[(rows[:, 2] >= -0.4) & (rows[:, 3] < -0.4)]


DEAD, ALIVE = perfect_run()
ONES, MASSES = np.ones((len(DEAD), 1)), -np.arange(len(DEAD))[:, None] / LIVE
RUNS = {
    "PolyChord, running": {"r_dead-birth.txt": DEAD, "r_phys_live-birth.txt": ALIVE[::-1]},
    "PolyChord, ended": {"r_dead-birth.txt": np.r_[DEAD, ALIVE]},
    "PolyChord, live twice": {
        "r_dead-birth.txt": np.r_[DEAD, ALIVE],
        "r_phys_live-birth.txt": ALIVE,
    },
    "MultiNest": {
        "r_dead-birth.txt": np.c_[DEAD, MASSES, ONES],
        "r_phys_live-birth.txt": np.c_[ALIVE, ONES[:LIVE]],
    },
    "MultiNest, without births": {
        "r_ev.dat": np.c_[DEAD[:, :3], MASSES, ONES],
        "r_phys_live.points": np.c_[ALIVE[::-1, :3], ONES[:LIVE]],
    },
}


def naive_log_weights():
    alive = np.r_[np.full(len(DEAD), LIVE), np.arange(LIVE, 0, -1)]
    volumes = np.r_[1, np.cumprod(alive / (alive + 1)), 0]
    weights = np.exp(np.r_[DEAD, ALIVE][:, 2]) * (volumes[:-2] - volumes[2:])
    return np.log(weights / weights.sum())


@pytest.mark.parametrize("run", RUNS)
def test_dead_points_give_the_posterior(run):
    for path, rows in RUNS[run].items():
        write(path, lines_of(rows).replace("-1e+30", "-0.1+301"))
    write("r.paramnames", "x  \\xi\ny\n")
    path = next(iter(RUNS[run]))
    source = open_files([path])
    assert (source.names, source.labels) == (("x", "y"), ("\\xi", None))
    assert run.partition(",")[0] in source.summary
    np.testing.assert_allclose(moments_of(source), [[3, 0], [SIGMA, SIGMA]], atol=0.008)
    np.testing.assert_allclose(np.sort(weights_of(source)), np.sort(naive_log_weights()))
    shares = [chunk.weights for rank in range(3) for chunk in source.chunks(rank, 3)]
    assert np.exp(np.concatenate(shares)).sum() == pytest.approx(1)
    with pytest.raises(InputError, match="no burn-in"):
        read(path, burn_in=0.3)


def test_multinest_needs_its_live_points():
    np.savetxt("r_dead-birth.txt", RUNS["MultiNest"]["r_dead-birth.txt"])
    with pytest.raises(InputError, match="r_phys_live-birth.txt"):
        open_files(["r_dead-birth.txt"])


def posterior():
    rows = np.r_[DEAD, ALIVE]
    return np.c_[np.exp(naive_log_weights()), -2 * rows[:, 2], rows[:, :2]]


@pytest.mark.parametrize(
    ("path", "neighbour", "scale"),
    [
        ("r_.txt", "r_stats.dat", 1),
        ("r.txt", "r.stats", 500),
        ("r_equal_weights.txt", "other", 500),
        ("alone.txt", "other", 1),
    ],
)
def test_posterior_files(path, neighbour, scale):
    np.savetxt(path, posterior() * [scale, 1, 1, 1], "%28.18E")
    write(neighbour, "log(Z) = -4\n")
    source = open_files([path])
    assert source.names == ("param1", "param2")
    np.testing.assert_allclose(moments_of(source), [[3, 0], [SIGMA, SIGMA]], atol=0.008)


def test_lone_files_that_only_resemble_a_posterior():
    np.savetxt("a.txt", posterior() * [0.5, 1, 1, 1])
    assert len(open_files(["a.txt"]).names) == 4
    np.savetxt("a.txt", posterior()[:, [0, 2, 3]])
    with pytest.raises(InputError, match="sums to 1"):
        open_files(["a.txt"])
    assert open_files(["a.txt"], weights="0").names == ("x1", "x2")


def test_equal_weights_end_with_the_likelihood_and_other_parts_are_refused():
    for path in ("r_post_equal_weights.dat", "r_phys_live.points"):
        np.savetxt(path, VALUES)
    np.testing.assert_array_equal(read("r_post_equal_weights.dat"), VALUES[:, :2])
    with pytest.raises(InputError, match="no sample of its posterior"):
        open_files(["r_phys_live.points"])

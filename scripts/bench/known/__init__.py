"""Densities with an exact, normalised log density and an exact sampler."""

import numpy as np
from scipy import stats

from bench.known.families import (
    Known,
    braid,
    chain,
    clayton,
    decaying_correlation,
    dihedrals,
    from_scipy,
    gaussians,
    loop,
    mixture,
    ring,
    rotated,
    sequential,
    torus,
    tree,
    twisted,
)
from mpimap.arrays import Floats

BLOCK_ROWS = 1_000_000

_FUNNEL = sequential(lambda x: stats.norm(0, 1.5), *[lambda x: stats.norm(0, np.exp(x[0] / 2))] * 2)
_CHAIN = chain(6, lambda x: stats.norm(1.5 * np.sin(1.5 * x), 0.5))

# The densities on which figures are reported.
KNOWN = {
    "banana_2d": sequential(lambda x: stats.norm(), lambda x: stats.norm(x[0] ** 2, 0.4)),
    "ring_2d": ring(),
    "edge_2d": sequential(lambda x: stats.expon(), lambda x: stats.norm(np.log1p(x[0]), 0.5)),
    "torus_2d": torus(),
    "funnel_3d": _FUNNEL,
    # Dirichlet(2, 3, 2, 1): the density jumps to zero on an oblique face.
    "simplex_3d": sequential(
        lambda x: stats.beta(2, 6),
        lambda x: stats.beta(3, 3, scale=1 - x.sum(0)),
        lambda x: stats.beta(2, 1, scale=1 - x.sum(0)),
    ),
    "gaussians_4d": gaussians(),
    "student_4d": from_scipy(stats.multivariate_t(shape=decaying_correlation(4, 0.6), df=3)),
    "copula_5d": clayton(
        1.5,
        [
            stats.gamma(2),
            stats.lognorm(0.7),
            stats.beta(2, 5),
            stats.weibull_min(1.5),
            stats.gumbel_r(),
        ],
    ),
    "chain_6d": _CHAIN,
    "volatility_8d": chain(8, lambda x: stats.norm(0.4 * x, np.hypot(0.6, x / 2))),
    "tree_10d": tree(10),
    "beam_2d": twisted(from_scipy(stats.multivariate_normal([1.5, 0], 0.5**2)), 2),
    "dihedrals_5d": dihedrals(5, -1.1, 8),
    "rotated_funnel_3d": rotated(_FUNNEL, 1),
    "rotated_tree_4d": rotated(tree(4), 2),
    "rotated_chain_6d": rotated(_CHAIN, 3),
    "loop_4d": loop(4, lambda x: 1.5 * np.sin(1.5 * x), 0.5),
    "threeway_3d": braid(3, lambda x, y: stats.norm(x * y, 0.5)),
    "threeway_6d": braid(6, lambda x, y: stats.norm(1.5 * np.tanh(x * y), 0.6)),
}

# The densities on which defaults are developed, so that the reported ones do not choose them.
OTHER_KNOWN = {
    "claw_1d": mixture(
        [0.6, 0.25, 0.15],
        [
            sequential(lambda x: stats.gumbel_r()),
            sequential(lambda x: stats.norm(-0.5, 0.1)),
            sequential(lambda x: stats.t(5, 2, 0.2)),
        ],
    ),
    "swirl_2d": twisted(from_scipy(stats.multivariate_normal([0.3, 0], [1, 0.1])), -1.2),
    "wave_2d": sequential(
        lambda x: stats.gamma(3), lambda x: stats.logistic(np.sin(2 * x[0]), 0.15)
    ),
    "angles_3d": dihedrals(3, 0.7, 14),
    "saddle_4d": braid(4, lambda x, y: stats.logistic(np.sin(x) * np.hypot(1, y), 0.3)),
    "rotated_bends_4d": rotated(chain(4, lambda x: stats.norm(np.hypot(1, 1.5 * x) - 2, 0.5)), 4),
    "loop_5d": loop(5, lambda x: 0.7 * x**2 - 1.3, 0.6),
    "ripples_8d": chain(8, lambda x: stats.logistic(0.5 * x + np.cos(2 * x), 0.3)),
}


def draw(known: Known, train_rows: int, test_rows: int) -> tuple[Floats, Floats]:
    """Seeded, independent training and test rows, made in blocks to keep temporaries small."""

    def rows(count: int, rng: np.random.Generator) -> Floats:
        table = np.empty((count, known.dimension))
        for block in np.split(table, range(BLOCK_ROWS, count, BLOCK_ROWS)):
            block[:] = known.sample(len(block), rng)
        return table

    for_train, for_test = np.random.default_rng(0).spawn(2)
    return rows(train_rows, for_train), rows(test_rows, for_test)

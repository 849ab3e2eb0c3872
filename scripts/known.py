"""Densities with an exact, normalised log density and an exact sampler."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from mpimap.arrays import Floats

# Takes the earlier columns, and gives the next column's law as a frozen SciPy distribution.
Conditional = Callable[[Floats], Any]


@dataclass(frozen=True)
class Known:
    dimension: int
    sample: Callable[[int, np.random.Generator], Floats]
    logpdf: Callable[[Floats], Floats]
    options: dict[str, Any] = field(default_factory=dict)  # what a user would tell MAPDensity


def sequential(*conditionals: Conditional) -> Known:
    """The product of each column's law given the columns before it."""

    def sample(n: int, rng: np.random.Generator) -> Floats:
        columns = np.empty((len(conditionals), n))
        for k, law in enumerate(conditionals):
            columns[k] = law(columns[:k]).rvs(size=n, random_state=rng)
        return np.ascontiguousarray(columns.T)

    def logpdf(x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            total = sum(law(x.T[:k]).logpdf(x[:, k]) for k, law in enumerate(conditionals))
        # A law's parameters are invalid only where an earlier column has no density.
        return np.where(np.isnan(total), -np.inf, total)

    return Known(len(conditionals), sample, logpdf)


def mixture(weights: list[float], parts: list[Known]) -> Known:
    def sample(n: int, rng: np.random.Generator) -> Floats:
        counts = rng.multinomial(n, weights)
        draws = [part.sample(count, rng) for part, count in zip(parts, counts, strict=True)]
        return rng.permutation(np.concatenate(draws))

    def logpdf(x: Floats) -> Floats:
        return logsumexp(np.column_stack([part.logpdf(x) for part in parts]) + np.log(weights), 1)

    return Known(parts[0].dimension, sample, logpdf)


def from_scipy(law: Any) -> Known:
    return Known(
        law.dim, lambda n, rng: law.rvs(n, random_state=rng).reshape(n, law.dim), law.logpdf
    )


def ring() -> Known:
    radius = stats.gamma(100, scale=0.01)

    def sample(n: int, rng: np.random.Generator) -> Floats:
        point = radius.rvs(n, random_state=rng) * np.exp(2j * np.pi * rng.random(n))
        return np.column_stack([point.real, point.imag])

    def logpdf(x: Floats) -> Floats:
        distance = np.hypot(*x.T)
        return radius.logpdf(distance) - np.log(2 * np.pi * distance)

    return Known(2, sample, logpdf)


def torus() -> Known:
    """Two angles: a ridge that winds round, and a basin that lies across the seam."""
    ridge = sequential(lambda x: stats.vonmises(1, -1), lambda x: stats.vonmises(6, x[0] + 1.5))
    basin = sequential(lambda x: stats.vonmises(8, 3), lambda x: stats.vonmises(4, np.sin(x[0])))
    options = {"bounds": [(-np.pi, np.pi)] * 2, "periodic": [0, 1]}
    return replace(mixture([0.65, 0.35], [ridge, basin]), options=options)


def decaying_correlation(dimension: int, neighbour: float) -> Floats:
    index = np.arange(dimension)
    return neighbour ** np.abs(index[:, None] - index)


def gaussians() -> Known:
    """The Gaussian mixture peer's own family."""
    shapes = [([0, 0, 0, 0], 1, 0.7), ([3, 1, -2, 0], 0.5, -0.5), ([-1, 3, 1, 2], 0.25, 0.2)]
    laws = [
        stats.multivariate_normal(mean, variance * decaying_correlation(4, neighbour))
        for mean, variance, neighbour in shapes
    ]
    return mixture([0.5, 0.3, 0.2], [from_scipy(law) for law in laws])


def clayton(theta: float, margins: list[Any]) -> Known:
    """Clayton's copula, which binds the lower tails, on the given margins."""
    dimension = len(margins)

    def sample(n: int, rng: np.random.Generator) -> Floats:
        frailty = rng.gamma(1 / theta, size=n)
        ranks = (1 + rng.exponential(size=(dimension, n)) / frailty) ** (-1 / theta)
        return np.column_stack([law.ppf(u) for law, u in zip(margins, ranks, strict=True)])

    def logpdf(x: Floats) -> Floats:
        pairs = list(zip(margins, x.T, strict=True))
        with np.errstate(all="ignore"):
            ranks = np.array([law.cdf(column) for law, column in pairs])
            total = (
                np.log1p(theta * np.arange(dimension)).sum()
                - (1 + theta) * np.log(ranks).sum(0)
                - (dimension + 1 / theta) * np.log((ranks**-theta).sum(0) - dimension + 1)
                + sum(law.logpdf(column) for law, column in pairs)
            )
        return np.where((ranks > 0).all(0), total, -np.inf)

    return Known(dimension, sample, logpdf)


def tree(dimension: int) -> Known:
    """Column k depends on column (k - 1) // 2: by a bend, by its spread, or linearly with skew."""
    links = [
        lambda parent: stats.norm(1.5 * np.tanh(2 * parent), 0.5),
        lambda parent: stats.t(6, 0.3 * parent, 0.3 + 0.4 * np.hypot(0.5, parent)),
        lambda parent: stats.gumbel_r(-0.7 * parent, 0.5),
    ]

    def column(earlier: Floats) -> Any:
        position = len(earlier) - 1
        return links[position % 3](earlier[position // 2])

    return sequential(lambda x: stats.norm(), *[column] * (dimension - 1))


KNOWN = {
    "banana_2d": sequential(lambda x: stats.norm(), lambda x: stats.norm(x[0] ** 2, 0.4)),
    "ring_2d": ring(),
    "edge_2d": sequential(lambda x: stats.expon(), lambda x: stats.norm(np.log1p(x[0]), 0.5)),
    "torus_2d": torus(),
    "funnel_3d": sequential(
        lambda x: stats.norm(0, 1.5), *[lambda x: stats.norm(0, np.exp(x[0] / 2))] * 2
    ),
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
    "chain_6d": sequential(
        lambda x: stats.norm(), *[lambda x: stats.norm(1.5 * np.sin(1.5 * x[-1]), 0.5)] * 5
    ),
    "volatility_8d": sequential(
        lambda x: stats.norm(), *[lambda x: stats.norm(0.4 * x[-1], np.hypot(0.6, x[-1] / 2))] * 7
    ),
    "tree_10d": tree(10),
}


def draw(known: Known, train_rows: int, test_rows: int) -> tuple[Floats, Floats]:
    """Seeded, independent training and test rows."""
    for_train, for_test = np.random.default_rng(0).spawn(2)
    return known.sample(train_rows, for_train), known.sample(test_rows, for_test)

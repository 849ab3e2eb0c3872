"""Ways to build a density with an exact, normalised log density and an exact sampler."""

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

    def logpdf_in_bounds(self, x: Floats) -> Floats:
        """A periodic density counts once: over the period that was declared."""
        low, high = np.transpose(self.options.get("bounds", [(-np.inf, np.inf)]))
        return np.where(((low <= x) & (x <= high)).all(1), self.logpdf(x), -np.inf)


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


def chain(dimension: int, link: Callable[[Floats], Any]) -> Known:
    """A unit normal column, and then each column's law given the one before it."""
    return sequential(lambda x: stats.norm(), *[lambda x: link(x[-1])] * (dimension - 1))


def twisted(plain: Known, rate: float) -> Known:
    """Each point of a plane turned about the origin by rate × r² radians, which keeps areas."""

    def turn(x: Floats, rate: float) -> Floats:
        point = (x[:, 0] + 1j * x[:, 1]) * np.exp(1j * rate * np.square(x).sum(1))
        return np.column_stack([point.real, point.imag])

    return Known(
        2, lambda n, rng: turn(plain.sample(n, rng), rate), lambda x: plain.logpdf(turn(x, -rate))
    )


def rotated(plain: Known, seed: int) -> Known:
    """Under a fixed random rotation, so that no structure lies along the columns."""
    normal = np.random.default_rng(seed).normal(size=(plain.dimension, plain.dimension))
    axes, triangle = np.linalg.qr(normal)
    axes *= np.sign(np.diag(triangle))  # LAPACK is free to choose these signs
    return Known(
        plain.dimension,
        lambda n, rng: plain.sample(n, rng) @ axes,
        lambda x: plain.logpdf(x @ axes.T),
    )


@dataclass(frozen=True)
class _Wells:
    """An angle that lies in the first of two wells with probability `share`."""

    share: Floats | float
    first: Any
    second: Any

    def rvs(self, size: int, random_state: np.random.Generator) -> Floats:
        draws = [law.rvs(size=size, random_state=random_state) for law in (self.first, self.second)]
        return np.where(random_state.random(size) < self.share, *draws)

    def logpdf(self, x: Floats) -> Floats:
        return np.log(self.share * self.first.pdf(x) + (1 - self.share) * self.second.pdf(x))


def dihedrals(dimension: int, gauche: float, sharpness: float) -> Known:
    """A chain of angles, each with a well across the seam and one near `gauche`.

    The angle before it moves both wells, and shifts mass between them.
    """

    def angle(before: Floats | float) -> _Wells:
        return _Wells(
            0.5 + 0.35 * np.cos(before - 1),
            stats.vonmises(sharpness, np.pi + 0.6 * np.sin(before)),
            stats.vonmises(sharpness / 2, gauche + 0.5 * np.cos(2 * before)),
        )

    angles = sequential(lambda x: angle(0.0), *[lambda x: angle(x[-1])] * (dimension - 1))
    options = {"bounds": [(-np.pi, np.pi)] * dimension, "periodic": list(range(dimension))}
    return replace(angles, options=options)


def loop(dimension: int, curve: Callable[[Floats], Floats], width: float) -> Known:
    """A product of terms in each column and the next, the last joined to the first.

    A term is a ridge of round Gaussian bumps along `curve`. Once a bump is picked in every term,
    the columns are independent normals, so the normaliser and the draws are exact.
    """
    along = np.linspace(-2, 2, 9)
    across = curve(along)
    # The integral over a column of bump i of the term before it, times bump j of its own.
    overlap = stats.norm.pdf(across[:, None], along, width * 2**0.5)
    log_total = np.log(np.trace(np.linalg.matrix_power(overlap, dimension)))

    def sample(n: int, rng: np.random.Generator) -> Floats:
        picks = np.indices([len(along)] * dimension).reshape(dimension, -1).T
        masses = overlap[np.roll(picks, 1, 1), picks].prod(1)
        centres = (across[np.roll(picks, 1, 1)] + along[picks]) / 2
        return rng.normal(rng.choice(centres, n, p=masses / masses.sum()), width / 2**0.5)

    def logpdf(x: Floats) -> Floats:
        total = np.full(len(x), -log_total - dimension * np.log(2 * np.pi * width**2))
        for own, following in zip(x.T, np.roll(x.T, -1, 0), strict=True):
            squares = (own - along[:, None]) ** 2 + (following - across[:, None]) ** 2
            total += logsumexp(squares / (-2 * width**2), 0)
        return total

    return Known(dimension, sample, logpdf)


def braid(dimension: int, link: Callable[[Floats, Floats], Any]) -> Known:
    """Two unit normal columns, and then each column's law given the two before it."""
    later = [lambda x: link(x[-2], x[-1])] * (dimension - 2)
    return sequential(*[lambda x: stats.norm()] * 2, *later)

"""The laws, and the ways of drawing rows from them, on which the coverage of limits is measured."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import signal, stats

import mpimap
from bench.known import KNOWN, OTHER_KNOWN, Known, from_scipy, mixture, sequential
from bench.known.families import Conditional, dihedrals
from mpimap.arrays import Floats

Rows = tuple[Floats, Floats | None]  # with their weights
Draw = Callable[[Known, int, np.random.Generator], Rows]


def plain(known: Known, count: int, rng: np.random.Generator) -> Rows:
    return known.sample(count, rng), None


def noisy_weights(known: Known, count: int, rng: np.random.Generator) -> Rows:
    return known.sample(count, rng), rng.lognormal(size=count)


def one_heavy_row(known: Known, count: int, rng: np.random.Generator) -> Rows:
    """It holds a fifth of the weight."""
    return known.sample(count, rng), np.r_[(count - 1) / 4, np.ones(count - 1)]


def flattened(known: Known, count: int, rng: np.random.Generator) -> Rows:
    """As in a biased simulation: dense regions are visited less, and weighted up."""
    rows = known.sample(40 * count, rng)
    logs = known.logpdf(rows)
    weights = np.exp(0.8 * np.maximum(logs - np.quantile(logs, 0.01), 0))
    kept = np.flatnonzero(rng.random(len(rows)) * weights < 1)[:count]
    return rows[kept], weights[kept]


def even_angles(known: Known, count: int, rng: np.random.Generator) -> Rows:
    """As under a bias that has levelled every barrier."""
    rows = rng.uniform(-np.pi, np.pi, (count, known.dimension))
    return rows, np.exp(known.logpdf(rows))


def _chain_of(conditionals: list[Conditional], likeness: float) -> Draw:
    def chain(known: Known, count: int, rng: np.random.Generator) -> Rows:
        """The normal scores of each column, given the earlier ones, are an autoregression."""
        steps = rng.normal(size=(len(conditionals), count + 500)) * np.sqrt(1 - likeness**2)
        columns = stats.norm.cdf(signal.lfilter([1], [1, -likeness], steps)[:, 500:])
        for k, law in enumerate(conditionals):
            columns[k] = law(columns[:k]).ppf(columns[k])
        return columns.T, None

    return chain


def _switching_between(modes: list[Known], switches: int) -> Draw:
    def switching(known: Known, count: int, rng: np.random.Generator) -> Rows:
        """Independent rows within a mode, which is left so many times on average."""
        state = (rng.integers(2) + np.cumsum(rng.random(count) < switches / count)) % 2
        return np.where(state[:, None], *(mode.sample(count, rng) for mode in modes)), None

    return switching


def _normal(mean: list[float], correlation: float) -> Known:
    return from_scipy(stats.multivariate_normal(mean, [[1, correlation], [correlation, 1]]))


def _thin_ring(width: float) -> Known:
    def sample(n: int, rng: np.random.Generator) -> Floats:
        point = rng.normal(1, width, n) * np.exp(2j * np.pi * rng.random(n))
        return np.column_stack([point.real, point.imag])

    def logpdf(x: Floats) -> Floats:
        radius = np.hypot(*x.T)
        return stats.norm.logpdf(radius, 1, width) - np.log(2 * np.pi * radius)

    return Known(2, sample, logpdf)


@dataclass(frozen=True)
class Case:
    name: str
    law: Known
    rows: int
    repeats: int
    draw: Draw = plain
    options: dict[str, Any] = field(default_factory=dict)
    pair: Known | None = None  # the law of the first two columns, if there are more

    @property
    def label(self) -> str:
        return f"{self.name} {self.rows} {self.draw.__name__}"

    def fit(self, seed: int) -> mpimap.Density:
        rows, weights = self.draw(self.law, self.rows, np.random.default_rng([seed, self.rows]))
        estimator = mpimap.MAPDensity(**self.law.options | self.options)
        return estimator.fit(rows, sample_weight=weights).density_


def _chain_case(name: str, laws: list[Conditional], likeness: float, *size: int) -> Case:
    return Case(name, sequential(*laws), *size, _chain_of(laws, likeness))


def _switching_case(name: str, modes: list[Known], switches: int, *size: int) -> Case:
    return Case(name, mixture([0.5, 0.5], modes), *size, _switching_between(modes, switches))


def _unit(x: Floats) -> Any:
    return stats.norm()


_LOGNORMAL = sequential(lambda x: stats.lognorm(1))
_RIPPLES = sequential(_unit, lambda x: stats.logistic(0.5 * x[0] + np.cos(2 * x[0]), 0.3))

# The cases on which the method was developed.
OTHER_CASES = [
    Case("normal_2d", _normal([0, 0], 0.5), 200, 12),
    Case("normal_2d", _normal([0, 0], 0.5), 5000, 8),
    Case("lognormal_1d", _LOGNORMAL, 500, 20),
    Case("lognormal_1d", _LOGNORMAL, 5000, 20),
    Case("claw_1d", OTHER_KNOWN["claw_1d"], 2000, 12),
    Case("thin_ring_2d", _thin_ring(1e-3), 10_000, 3),
    Case("edge_2d", KNOWN["edge_2d"], 2000, 8, options={"bounds": [(0, None), (None, None)]}),
    Case("torus_2d", KNOWN["torus_2d"], 2000, 8),
    Case("swirl_2d", OTHER_KNOWN["swirl_2d"], 1000, 8),
    Case("wave_2d", OTHER_KNOWN["wave_2d"], 100_000, 3),
    Case("wave_2d", OTHER_KNOWN["wave_2d"], 1_000_000, 2),
    Case("ripples_8d", OTHER_KNOWN["ripples_8d"], 3000, 4, pair=_RIPPLES),
    Case("wave_2d", OTHER_KNOWN["wave_2d"], 3000, 6, noisy_weights),
    Case("normal_1d", sequential(_unit), 5000, 10, one_heavy_row),
    Case("torus_2d", KNOWN["torus_2d"], 5000, 6, even_angles),
    _chain_case("sheared_2d", [_unit, lambda x: stats.norm(x[0] / 2)], 0.9, 10_000, 10),
    _switching_case("modes_2d", [_normal([0, 0], 0.5), _normal([5, 2], -0.3)], 20, 5000, 16),
]

_SKEWED = [lambda x: stats.gamma(2), lambda x: stats.gumbel_r(np.sqrt(x[0]), 0.5)]
_WEDGE = sequential(lambda x: stats.beta(2, 1), lambda x: stats.uniform(0, x[0]))
_HAIR = sequential(lambda x: stats.beta(2, 2, -2, 4), lambda x: stats.norm(np.sin(2 * x[0]), 0.01))
_SINE = sequential(_unit, lambda x: stats.norm(1.5 * np.sin(1.5 * x[0]), 0.5))
_FAR_MODE = sequential(lambda x: stats.logistic(-4, 0.5), lambda x: stats.norm(x[0] / 2, 0.7))
_EDGE = replace(sequential(lambda x: stats.halfnorm()), options={"bounds": [(0, None)]})

# The cases on which figures are reported.
CASES = [
    Case("weibull_1d", sequential(lambda x: stats.weibull_min(1.3)), 300, 40),
    Case("loglogistic_1d", sequential(lambda x: stats.fisk(3)), 5000, 30),
    Case("halfnormal_1d", _EDGE, 2000, 30),
    Case("banana_2d", KNOWN["banana_2d"], 300, 16),
    Case("banana_2d", KNOWN["banana_2d"], 5000, 10),
    Case("skewed_2d", sequential(*_SKEWED), 2000, 12),
    Case("wedge_2d", _WEDGE, 2000, 10),
    Case("ring_2d", KNOWN["ring_2d"], 3000, 8),
    Case("hair_2d", _HAIR, 3000, 6),
    Case("beam_2d", KNOWN["beam_2d"], 200_000, 4),
    Case("banana_2d", KNOWN["banana_2d"], 1_000_000, 4),
    Case("banana_2d", KNOWN["banana_2d"], 3000, 10, noisy_weights),
    Case("skewed_2d", sequential(*_SKEWED), 2000, 10, one_heavy_row),
    Case("ring_2d", KNOWN["ring_2d"], 3000, 8, flattened),
    Case("dihedrals_2d", dihedrals(2, -1.1, 8), 5000, 8, even_angles),
    _chain_case("skewed_2d", _SKEWED, 0.95, 10_000, 16),
    _switching_case("two_modes_2d", [_SINE, _FAR_MODE], 12, 4000, 30),
    Case("chain_6d", KNOWN["chain_6d"], 100_000, 4, pair=_SINE),
    Case("chain_6d", KNOWN["chain_6d"], 5000, 6, pair=_SINE),
]

"""Seeded awkward tables. Each gives a finite density that holds its own draws, or a clear error."""

import numpy as np
import pytest

from mpimap import InputError, MAPDensity

COLUMNS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.standard_cauchy(n) ** 3,
    lambda rng, n: rng.lognormal(0, 6, n),
    lambda rng, n: rng.integers(2, size=n),
    lambda rng, n: rng.poisson(0.3, n),
    lambda rng, n: np.arange(n) == 0,
    lambda rng, n: np.arange(n) + 1.7e9,
    lambda rng, n: np.maximum(rng.normal(size=n), 0.5),
    lambda rng, n: np.where(rng.random(n) < 0.1, -9999, rng.normal(size=n).round(1)),
    lambda rng, n: rng.normal(size=n) * 1e-9 + rng.integers(3, size=n),
    lambda rng, n: rng.normal(size=n).cumsum(),
    lambda rng, n: 1 + rng.integers(4, size=n) * 2e-16,
    lambda rng, n: rng.beta(0.05, 0.05, n),
]
WEIGHTS = [
    lambda rng, x: None,
    lambda rng, x: None,
    lambda rng, x: rng.integers(4, size=len(x)),
    lambda rng, x: rng.lognormal(0, 2, len(x)),
    lambda rng, x: np.exp(-60 * x[:, 0].argsort().argsort() / len(x)),
]


def awkward(seed):
    rng = np.random.default_rng(seed)
    count, dimension = rng.choice([6, 15, 60, 300, 1500]), rng.choice([1, 1, 2, 2, 3, 5])
    rows = np.column_stack([pick(rng, count) for pick in rng.choice(COLUMNS, dimension)]) * 1.0
    ends = [(x.min(), x.max(), x.min() - np.ptp(x), None) for x in rows.T]
    sides = [[(3, 3), (3, 3), (0, 3), (0, 1), (2, 1)][k] for k in rng.integers(5, size=dimension)]
    bounds = [(end[a], end[b]) for end, (a, b) in zip(ends, sides, strict=True)]
    periodic = [axis for axis, side in enumerate(sides) if side[1] == 1 and rng.random() < 0.3]
    base = str(rng.choice(["auto", "auto", "auto", "marginals", "uniform"]))
    options = {"bounds": bounds, "periodic": periodic, "base": base, "effort": 0.05}
    return rows, rng.choice(WEIGHTS)(rng, rows), options


def check(seed, **changes):
    rows, weights, options = awkward(seed)
    try:
        density = MAPDensity(**options | changes).fit(rows, sample_weight=weights).density_
    except InputError as error:
        assert any(word in str(error) for word in ("too few", "constant", "collinear", "increase"))
        return
    assert np.isfinite(density.logpdf(rows)).all()
    assert np.isfinite(density.logpdf(density.sample(200, seed=0))).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", [*range(5, 45), 82, 95, 98, 252])
def test_an_awkward_table(seed):
    check(seed)

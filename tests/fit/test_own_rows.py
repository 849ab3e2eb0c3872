"""Seeded awkward tables. A default fit must describe the rows that it was given."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy.special import ndtr, stdtrit

from mpimap import MAPDensity

ERRORS = 4.5  # binomial standard errors; the long run looks at thousands of boxes
OPEN = (None, None)
# Each law bends a unit normal, and has its declared bounds.
LAWS = {
    "normal": (lambda z: z, OPEN),
    "skewed": (lambda z: np.exp(0.6 * z), OPEN),
    "positive": (lambda z: np.exp(0.6 * z), (0, None)),
    "student": (lambda z: stdtrit(6, ndtr(z)), OPEN),
    "cauchy": (lambda z: np.tan(np.pi * (ndtr(z) - 0.5)), OPEN),
    "pareto": (lambda z: ndtr(-z) ** -0.7, OPEN),
    "even": (ndtr, OPEN),
    "exponential": (lambda z: -np.log(ndtr(-z)), OPEN),
    "bounded": (lambda z: ndtr(z) ** 1.5, (0, 1)),
    "two modes": (lambda z: z + 3 * np.tanh(3 * (z - 0.5)), OPEN),
    "angle": (lambda z: (1.2 * z) % (2 * np.pi), (0, 2 * np.pi)),
}
WITHOUT_MOMENTS = {"cauchy", "pareto", "angle"}
LIGHT = {"normal", "skewed", "even", "exponential", "two modes"}  # a cluster can lie apart
LINKS = [lambda z: 0 * z, lambda z: z, lambda z: np.sin(2 * z), lambda z: z**2]


@dataclass
class Table:
    rows: np.ndarray
    weights: np.ndarray
    fresh: np.ndarray  # more rows of the same law, without the rare clusters
    laws: list
    steps: np.ndarray  # the coarsest that each column is rounded to, or 0
    clusters: list = field(default_factory=list)  # a box about each rare one


def curved(rng, count, dimension):
    """Unit normal columns, each of which follows an earlier one."""
    scores, columns = np.sort(rng.normal(size=count)), [rng.normal(size=count)]
    for _ in range(dimension - 1):
        link, parent = rng.choice(LINKS), columns[rng.integers(len(columns))]
        values = link(parent) + rng.choice([0.1, 0.4, 1]) * rng.normal(size=count)
        columns.append(scores[values.argsort().argsort()])
    return np.array(columns).T


def add_cluster(rng, table, axis):
    rows, size = table.rows, rng.choice([20, 20, 60])
    own = slice(60 * len(table.clusters), 60 * len(table.clusters) + size)
    spread = np.subtract(*np.quantile(table.fresh, [0.75, 0.25], axis=0))
    centre = table.fresh[len(table.clusters)].copy()
    side, gap = (1, -1)[len(table.clusters)], rng.choice([4, 10, 1000]) * spread[axis]
    centre[axis] = side * ((side * table.fresh[:, axis]).max() + gap)
    free = [k for k, law in enumerate(table.laws) if LAWS[law][1] == OPEN]
    noise = rng.normal(size=(size, len(free))) * rng.choice([0.03, 0.3])
    rows[own, free] = centre[free] + spread[free] * noise
    lower, upper = np.full((2, len(centre)), [[-np.inf], [np.inf]])
    lower[axis], upper[axis] = centre[axis] + np.array([-2, 2]) * spread[axis]
    table.clusters.append((lower, upper))


def record_coarsely(rng, table, axis):
    step = np.subtract(*np.quantile(table.fresh[:, axis], [0.75, 0.25])) / 8
    heaped = rng.random() < 0.5
    for rows in (table.rows, table.fresh):
        own = np.where(heaped & (rng.random(len(rows)) < 0.7), step / 5, step)
        rows[:, axis] = (rows[:, axis] / own).round() * own
    table.steps[axis] = step


def awkward(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([1000, 3000, 10_000, 10_000, 20_000, 30_000, 70_000, 100_000])
    dimension = rng.choice([1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 6])
    laws = [str(law) for law in rng.choice(list(LAWS), dimension)]
    normal = curved(rng, 2 * count, dimension)
    both = np.column_stack([LAWS[law][0](z) for law, z in zip(laws, normal.T, strict=True)])
    uneven = [rng.lognormal(0, 0.7, count), np.exp(0.5 * normal[:count, 0])]
    weights = [*uneven, *[np.ones(count)] * 4][rng.integers(6)]
    table = Table(both[:count], weights, both[count:], laws, np.zeros(dimension))
    light = [axis for axis, law in enumerate(laws) if law in LIGHT]
    for _ in range(rng.choice([0, 0, 1, 1, 2]) if light else 0):
        add_cluster(rng, table, rng.choice(light))
    for axis, law in enumerate(laws):
        if law in ("normal", "student", "skewed", "two modes") and rng.random() < 0.3:
            record_coarsely(rng, table, axis)
    key = table.rows[:, rng.integers(dimension)]
    keys = [rng.random(count), key, key.argsort().argsort() * 5 // count]
    order = np.argsort(keys[rng.integers(3)], kind="stable")
    table.rows, table.weights = table.rows[order], weights[order] / weights.sum()
    return table


def fitted(table):
    bounds = [LAWS[law][1] for law in table.laws]
    periodic = [axis for axis, law in enumerate(table.laws) if law == "angle"]
    weights = table.weights if np.ptp(table.weights) else None
    estimator = MAPDensity(bounds=bounds, periodic=periodic)
    return estimator.fit(table.rows, sample_weight=weights).density_


def moment_faults(table, density):
    mean = table.weights @ table.rows
    sd = np.sqrt(table.weights @ (table.rows - mean) ** 2)
    axes = [axis for axis, law in enumerate(table.laws) if law not in WITHOUT_MOMENTS]
    if not axes:
        return
    marginal = density.marginal(axes)
    shifts = (marginal.mean() - mean[axes]) / sd[axes]
    ratios = np.sqrt(marginal.covariance().diagonal()) / sd[axes]
    for axis, shift, ratio in zip(axes, shifts, ratios, strict=True):
        if not (abs(shift) < 0.02 and abs(ratio - 1) < 0.03):
            yield f"column {axis}: the mean is off by {shift:.3f} sd, and the sd by {ratio:.3f}"


def weights_within(table, lower, upper):
    return table.weights[((table.rows >= lower) & (table.rows <= upper)).all(1)]


def mass_faults(name, table, lower, upper, mass):
    own = weights_within(table, lower, upper)
    share, squares = own.sum(), table.weights @ table.weights
    row = max(own @ own / share if len(own) else 0, squares)  # what one row weighs there
    variance = row * max(share * (1 - share), mass * (1 - mass))
    if not abs(mass - share) < ERRORS * np.sqrt(variance) + row:
        yield f"{name} from {lower} to {upper} has {mass:.3g}, and its rows {share:.3g}"


def between_steps(table, values, direction):
    """Rounded rows say nothing of the mass within a step."""
    steps = np.where(table.steps > 0, table.steps, 1)
    return np.where(table.steps > 0, ((values / steps).round() + direction / 2) * steps, values)


def quantile_faults(table, density):
    shares = [0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999]
    for share, values in zip(shares, density.quantile(shares), strict=True):
        for axis, value in enumerate(between_steps(table, values, 1)):
            lower, upper = np.full((2, len(values)), [[-np.inf], [np.inf]])
            upper[axis] = value
            mass = density.marginal([axis]).cdf([value]).item() if table.steps[axis] else share
            yield from mass_faults("a tail", table, lower, upper, mass)


def box_faults(table, density):
    """Boxes in up to three columns, about fresh rows or anywhere, where there may be none."""
    rng, (count, dimension) = np.random.default_rng(0), table.rows.shape
    ordered, every = np.sort(table.rows, axis=0), np.arange(dimension)
    draws = density.sample(4 * count, seed=0)
    for number, centre in enumerate(table.fresh[:60]):
        used = rng.permutation(dimension) < rng.integers(1, 4)
        ranks = (ordered < centre).sum(0) if number % 3 else rng.integers(count, size=dimension)
        half = int(count / 2 * rng.choice([30 / count, 0.02, 0.3]) ** (1 / used.sum()))
        lower, upper = (
            between_steps(table, ordered[(ranks + side * half).clip(0, count - 1), every], side)
            for side in (-1, 1)
        )
        lower, upper = np.where(used, lower, -np.inf), np.where(used, upper, np.inf)
        mass = ((draws >= lower) & (draws <= upper)).all(1).mean()
        yield from mass_faults("a box", table, lower, upper, mass)


def cluster_faults(table, density):
    for lower, upper in table.clusters:
        sides = ({k: x for k, x in enumerate(side) if np.isfinite(x)} for side in (lower, upper))
        ratio = density.probability(*sides) / weights_within(table, lower, upper).sum()
        if not abs(ratio - 1) < 0.2:
            yield f"the cluster from {lower} to {upper} has {ratio:.3g} of its mass"


def fresh_faults(table, density):
    """New rows, those past the last one too, are not absurdly less likely than any seen."""
    seen, new = (density.logpdf(rows) for rows in (table.rows, table.fresh))
    if not new.min() > seen.min() - 30:
        row = table.fresh[new.argmin()]
        yield f"the fresh row {row} has {new.min():.1f}, and the least seen {seen.min():.1f}"


CHECKS = [moment_faults, quantile_faults, box_faults, cluster_faults, fresh_faults]


def check(table):
    density = fitted(table)
    faults = [fault for faults in CHECKS for fault in faults(table, density)]
    assert not faults, "\n".join([f"{table.laws}, base {density.report['base']}", *faults])


FINDINGS = {
    "heaps beside a far cluster": 58,
    "a pole at a bound, under splines alone": 87,
    "a rare cluster that goes all round an angle": 92,
    "a slope too slight for the held-out rows": 62,
}


@pytest.mark.parametrize("seed", [*FINDINGS.values(), 44])
def test_a_fit_describes_its_rows(seed):
    check(awkward(seed))


OPEN_FAULTS = {
    **dict.fromkeys([21, 23, 43, 68], "a mixture's power-law tail falls too fast past the rows"),
    **dict.fromkeys([14, 15, 46], "beside a rare cluster, an sd is off by 4% to 6%"),
    28: "a mixture misses the mass of a pole",
    42: "a mixture follows the moments of a Cauchy column, and misses its quantiles",
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100))
def test_many_more_tables(seed, request):
    if seed in OPEN_FAULTS:
        request.applymarker(pytest.mark.xfail(reason=OPEN_FAULTS[seed], raises=AssertionError))
    check(awkward(seed))

"""Models built by hand for the tests of queries."""

from dataclasses import replace

import numpy as np
from scipy import stats

from mpimap import Density
from mpimap.grids.basis import HATS
from mpimap.grids.scattered import Grids
from mpimap.measures.columns import Column
from mpimap.measures.kinds import Continuous, Periodic
from mpimap.measures.product import Product
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.chart import Chart
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.warp import Warp
from mpimap.model.model import Model

MEAN = np.array([1.0, -2.0, 0.5])
SCALE = np.array([[1.0, 0.6, -0.3], [0.6, 2.0, 0.4], [-0.3, 0.4, 0.5]])
DOF = 9.0
PLAIN, ANGLE = Warp.line(0, 1), Warp.line(0, 360, -np.pi, np.pi)


def open_column(name):
    knots, values = np.array([-4.0, 0, 4]), np.array([0.02, 0.5, 0.98])
    return Column(name, Continuous(), Warp(knots, values, np.r_[0.03, 0.2, 0.03], True))


def closed_column(name, low=0.0, high=1.0, periodic=False):
    return Column(name, (Periodic if periodic else Continuous)(low, high), Warp.line(low, high))


def students(weights, means, scales, dof, circular=None, poles=None):
    means = np.array(means, float)
    return Mixture(
        np.array(weights, float),
        np.full(len(means), float(dof)),
        means,
        np.array(scales, float),
        np.zeros_like(means) if poles is None else np.array(poles, float),
        np.zeros(means.shape[1], bool) if circular is None else np.array(circular),
    )


def model_of(base, parts, guide=None, log_normaliser=0.0):
    """u is the sum of `parts`: {level: function of the active axes' places in the unit cube}."""
    values = []
    for level, function in parts.items():
        nodes = np.meshgrid(*(np.linspace(0, 1, n) for n in HATS.shape(level)), indexing="ij")
        values.append(function(*nodes).ravel())
    return Model(base, guide, Grids(list(parts), HATS), np.hstack(values), log_normaliser, 0.0)


def midpoints(ranges, count):
    """A tensor grid as rows, and the volume of a cell."""
    lines = [low + (high - low) * (np.arange(count) + 0.5) / count for low, high in ranges]
    rows = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(lines))
    return rows, np.prod(np.diff(ranges)) / len(rows)


def by_quadrature(model, count):
    """The density of a model on a closed box, normalised by the midpoint rule."""
    rows, volume = midpoints([(c.low, c.high) for c in model.base.columns], count)
    mass = np.exp(model.logpdf(rows)).sum() * volume
    return Density(replace(model, log_normaliser=float(np.log(mass))), {})


def student():
    """Student's distribution with MEAN, SCALE and DOF."""
    chart = Chart((PLAIN,) * 3, students([1], [MEAN], [SCALE], DOF))
    base = Blend(tuple(map(open_column, "abc")), 1e-30, (chart,))
    return Density(model_of(base, {(1, 0, 0): np.zeros_like}), {})


def exponentials(rates, guided=False, level=2):
    """Independent columns on the unit cube, each proportional to exp(−rate · x)."""
    d = len(rates)
    base, guide = Product(tuple(closed_column(f"x{k}") for k in range(d))), None
    if guided:
        widths = np.diag(np.array(rates, float) ** -2)
        mixture = students([0.75], [1 / np.array(rates)], [widths], 4)
        guide = Blend(base.columns, 0.25, (Chart((PLAIN,) * d, mixture),))
    parts = {
        tuple(level * (axis == k) for axis in range(d)): lambda t, rate=rate: -rate * t
        for k, rate in enumerate(rates)
    }
    log_mass = sum(np.log(-np.expm1(-rate) / rate) for rate in rates)
    return Density(model_of(base, parts, guide, log_mass), {})


def exponential(rate):
    return stats.truncexpon(rate, scale=1 / rate)


def awkward():
    """Two charts, a mode on a seam, mass lost past two bounds, and a u that couples all columns."""
    columns = (
        closed_column("angle", 0.0, 360.0, True),
        closed_column("share"),
        closed_column("z", -3.0, 3.0),
    )
    circular, scale = [True, False, False], np.array([[4, 0.5, 1], [0.5, 0.5, 0.3], [1, 0.3, 6]])
    means, poles = [[0, 0.1, 1], [0.2, 0.7, -1]], [[30, 0, 0], [-0.5, 0, 0]]
    straight = students([0.4, 0.25], means, [scale / 10, scale / 15], 6, circular, poles)
    bend = Warp(np.array([-2.0, 0, 2]), np.array([-1.0, 0.3, 1]), np.array([0.8, 0.5, 0.3]))
    bent = students([0.3], [[0, 0.5, 0]], [scale / 12], 12, circular, [[1, 0, 0]])
    charts = Chart((ANGLE, PLAIN, PLAIN), straight), Chart((ANGLE, PLAIN, bend), bent)
    parts = {
        (3, 2, 0): lambda s, t: 0.4 * np.sin(2 * np.pi * s) * t,
        (0, 2, 2): lambda s, t: 0.5 * s * t,
        (0, 0, 4): lambda t: 0.3 * np.cos(9 * t),
    }
    return by_quadrature(model_of(Blend(columns, 0.05, charts), parts), 96)


def peaked():
    """A uniform base under a u that changes by about 10 across a cell."""
    base = Product((closed_column("a"), closed_column("b", -1.0, 1.0), closed_column("c")))
    parts = {
        (3, 2, 0): lambda s, t: -25 * (s - t) ** 2,
        (0, 2, 3): lambda s, t: -20 * (s + t - 1) ** 2 + 3 * t,
    }
    return by_quadrature(model_of(base, parts), 96)


def mixed(weights, means, scales, dof=1000):
    """A mixture of Student distributions, in the open columns a, b and so on."""
    d = len(means[0])
    chart = Chart((PLAIN,) * d, students(weights, means, scales, dof))
    base = Blend(tuple(map(open_column, "abcdefgh"[:d])), 1e-30, (chart,))
    return Density(model_of(base, {(1, *[0] * (d - 1)): np.zeros_like}), {})


def far_modes(distance=500, weights=(0.5, 0.5)):
    """Two round modes of sd 0.5."""
    return mixed(weights, [[-distance] * 2, [distance] * 2], [np.eye(2) / 4] * 2)

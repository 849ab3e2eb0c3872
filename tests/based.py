"""The mixture base by itself, without grids, and what its draws say of it."""

import numpy as np

from mpimap.backends.pool import Pool
from mpimap.backends.sobol import even_points
from mpimap.data.domain import Domain
from mpimap.data.loads import AllRows
from mpimap.data.sample import prepare
from mpimap.data.survey import survey
from mpimap.io.memory import ArraySource
from mpimap.selection.bases import fit_bases
from mpimap.settings import Settings

SETTINGS = Settings(base="mixture")


def first_stage(rows, sampled=2**18, bounds=None, periodic=(), weights=None):
    """The bases, and all rows."""
    source = ArraySource(rows, weights, [f"x{axis}" for axis in range(rows.shape[1])])
    domain = Domain.of(source, bounds or {}, periodic)
    found = survey(source, domain, sampled, 0, Pool())
    sample = prepare(found, domain, source.label, 0)
    everything = AllRows(source, found, sample, 0)
    return fit_bases(sample, domain, SETTINGS, Pool(), everything), everything


def fitted_base(rows, **options):
    return first_stage(rows, **options)[0].final


def weighted_draws(base):
    uniforms = even_points(len(base.columns) + 1, 2**17, 0)
    points, logs = base.slice(np.empty(0)).draw(uniforms, 0.3)
    return points, np.exp(logs) / np.exp(logs).sum()


def moments(base):
    points, weights = weighted_draws(base)
    means = points @ weights
    return means, np.sqrt((points - means[:, None]) ** 2 @ weights)


def mass_within(base, low, high):
    inside = base.slice(np.empty(0)).within(list(zip(low, high, strict=True)))
    return np.exp(inside.draw(even_points(len(low) + 1, 2**12, 0))[1]).mean()

"""Rows in telling orders, and the sample that a fit would prepare from them."""

import numpy as np
from scipy import signal

from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.data.sample import prepare
from mpimap.data.survey import survey
from mpimap.io.memory import ArraySource


def chain(count, dimension, rho, walkers=1, seed=0):
    """Unit normal rows that are worth count (1 − rho) / (1 + rho)."""
    steps = np.random.default_rng(seed).normal(size=(count // walkers, walkers, dimension))
    steps[0] /= np.sqrt(1 - rho**2)
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], steps, axis=0).reshape(-1, dimension)


def source_of(rows, weights=None):
    rows = np.reshape(rows, (len(rows), -1))
    return ArraySource(rows, weights, [f"x{axis}" for axis in range(rows.shape[1])])


def prepared(source, size=2**18, order="auto", pool=None):
    domain = Domain.of(source, {}, [])
    return prepare(survey(source, domain, size, 0, pool or Pool()), domain, "X", 0, order)


def sample_of(rows, weights=None, **options):
    return prepared(source_of(rows, weights), **options)

"""mpimap's default fit of a case, and the faults that a good score can hide."""

from typing import Any

import numpy as np

import mpimap
from bench import known
from bench.accuracy.cases import Case
from bench.accuracy.scores import Result, answers_of, assess
from bench.peers.classical import gaussian_mixture
from bench.peers.fitted import Fitted
from bench.tools import timed
from mpimap.arrays import Floats

CHECK_TITLES = ("mean off, sds", "spread off", "grids add")


def fit(train: Floats, **options: Any) -> Any:
    return mpimap.MAPDensity(random_state=0, **options).fit(train).density_


def warm_up() -> None:
    """Import and compile, for few columns and for many, before any clock starts."""
    for dimension in (2, 5):
        rows = known.tree(dimension).sample(1000, np.random.default_rng(0))
        density = fit(rows)
        density.logpdf(density.sample(10, seed=0))
        gaussian_mixture(rows)


def run_mpimap(case: Case) -> tuple[Any, Result]:
    density, seconds = timed(lambda: fit(case.train, **case.options))
    fitted = Fitted(density.logpdf, lambda n: density.sample(n, seed=0))
    return density, assess(case, answers_of(fitted, seconds, case))


def moment_errors(density: Any, rows: Floats) -> tuple[float, float]:
    """The worst error of a column's mean, in the rows' sds, and the worst relative one of its sd.

    A periodic column is an angle in radians. Its mean is circular, and distances go the short way.
    """
    means, spreads = density.mean(), np.sqrt(np.diag(density.covariance()))
    errors = []
    for column, mean, spread, periodic in zip(
        rows.T, means, spreads, density.periodic, strict=True
    ):
        if periodic:
            centre = np.arctan2(np.sin(column).mean(), np.cos(column).mean())
            shift, sd = (
                _short_way(mean - centre),
                np.sqrt(np.mean(_short_way(column - centre) ** 2)),
            )
        else:
            shift, sd = mean - column.mean(), column.std()
        errors.append((shift / sd, spread / sd - 1))
    worst_mean, worst_spread = np.abs(errors).max(0)
    return float(worst_mean), float(worst_spread)


def _short_way(angle: Floats) -> Floats:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def checks(density: Any, case: Case) -> tuple[str, str, str]:
    """The cells under CHECK_TITLES."""
    mean, spread = moment_errors(density, case.train)
    held_out = density.report["held_out"]
    gain = f"{held_out['final'] - held_out['base']:+.4f}" if held_out else ""
    return f"{mean:.4f}", f"{spread:.2%}", gain

"""CPU seconds beside SG++: at the same level, and to the same L2 error."""

import os
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit

import mpimap
from bench.features.tools import Size, make_rows
from bench.known.families import chain, rotated
from bench.tools import print_header, print_row, timed
from mpimap.arrays import Floats

PROGRAM = Path(__file__).parent / "peers" / "sgpp_program.py"
PUBLISHED = {"base": "uniform", "alpha": 0.01, "beta": 1}
_TEST_POINTS = 50_000
_UNIFORM_SHARE = 0.2  # of the test points, so that errors far from the rows count too


@dataclass(frozen=True)
class Sgpp:
    python: Path
    limit: int  # CPU seconds for one level

    def run(
        self, rows: Floats, level: int, points: Floats | None = None
    ) -> list[tuple[float, Any]]:
        """For each penalty solved within the limit: seconds, and the density at `points`."""
        with TemporaryDirectory() as name:
            paths = [Path(name) / f"{part}.npy" for part in ("rows", "points", "densities")]
            np.save(paths[0], rows)
            command = [self.python, PROGRAM, paths[0], str(level)]
            if points is not None:
                np.save(paths[1], points)
                command += paths[1:]
            ended = subprocess.run(
                command,
                capture_output=True,
                text=True,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                preexec_fn=partial(resource.setrlimit, resource.RLIMIT_CPU, (self.limit,) * 2),
            )
            if ended.returncode > 0:
                sys.exit(f"SG++ failed:\n{ended.stderr}")
            seconds = [float(line.split()[0]) for line in ended.stdout.splitlines()]
            densities = np.load(paths[2]) if paths[2].exists() else [None] * (points is None)
            return list(zip(seconds, densities, strict=False))


def _fit(rows: Floats, **settings: Any) -> Any:
    return mpimap.MAPDensity(bounds=(0, 1), **settings).fit(rows).density_


def same_level(sgpp: Sgpp, rows: int) -> None:
    print_header(f"{rows:,} rows", "level", "method", "seconds", "SG++, s", "ratio", "j")
    for columns, level, method in [(3, 5, "combination"), (5, 5, "combination"), (6, 3, "opticom")]:
        table = expit(make_rows(Size(rows, columns)) / 2)
        fit = partial(_fit, method=method, **PUBLISHED)
        fit(table[:1000], level=level if columns == 3 else 1)  # compiles the kernels
        density, ours = timed(partial(fit, table, level=level))
        beside = [(f"{peer:.3g}", f"{ours / peer:.2f}") for peer, _ in sgpp.run(table, level)]
        cells = beside[0] if beside else (f">{sgpp.limit}", "")
        objective = f"{density.report['objective']:.4f}"
        print_row(f"{columns}-D", level, method, f"{ours:.3g}", *cells, objective)


def _case(columns: int, rows: int) -> tuple[Floats, Floats, Callable[[Floats], float]]:
    """Rows in the unit cube, test points, and the relative L2 error of a density at those.

    The law is a curved chain, turned so that it is neither thin nor a mixture, and cut to a box.
    """
    known = rotated(chain(columns, lambda x: stats.norm(1.5 * np.sin(1.5 * x), 0.5)), columns)
    rng = np.random.default_rng(0)
    draws = known.sample(int(1.01 * (rows + _TEST_POINTS)), rng)
    low, high = np.quantile(draws, [1e-4, 1 - 1e-4], axis=0)
    inside = ((low < draws) & (draws < high)).all(1)
    unit = (draws[inside] - low) / (high - low)
    points = unit[rows : rows + _TEST_POINTS].copy()
    even = int(_UNIFORM_SHARE * _TEST_POINTS)
    points[:even] = rng.random((even, columns))
    truth = np.exp(known.logpdf(low + points * (high - low))) * np.prod(high - low) / inside.mean()
    weights = 1 / (_UNIFORM_SHARE + (1 - _UNIFORM_SHARE) * truth)
    return unit[:rows], points, lambda f: np.sqrt(weights @ (f - truth) ** 2 / (weights @ truth**2))


def _ladder(rows: Floats) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Ways to fit, about in the order of their cost."""
    if rows.shape[1] <= 3:
        for level in (3, 4, 5):
            yield f"published, level {level}", partial(_fit, rows, level=level, **PUBLISHED)
    for effort in (0.01, 0.1):
        yield f"default at effort {effort}", partial(_fit, rows, effort=effort)
    yield "default", partial(_fit, rows)


def same_error(sgpp: Sgpp, rows: int) -> None:
    print_header(f"{rows:,} rows", "estimator", "relative L2 error", "seconds", "ratio to SG++")
    for columns in (3, 5, 8):
        table, points, error_of = _case(columns, rows)
        goal, peer, name = np.inf, np.nan, "SG++ did not end"
        for level in count(2):
            results = [(error_of(f), seconds) for seconds, f in sgpp.run(table, level, points)]
            if results and min(results)[0] >= goal:
                break
            if results:
                (goal, peer), name = min(results), f"SG++, level {level}"
            if not results or 2 * peer > sgpp.limit:  # a level at least doubles its grid
                name += ", the last within the limit"
                break
        print_row(f"{columns}-D", name, f"{goal:.3f}", f"{peer:.3g}", "")
        _fit(table[:10_000])  # compiles the kernels
        reached = False
        for name, fit in _ladder(table):
            if reached and name != "default":
                continue
            density, seconds = timed(fit)
            error = error_of(density.pdf(points))
            reached = error <= goal
            if reached or name == "default":
                print_row("", name, f"{error:.3f}", f"{seconds:.3g}", f"{seconds / peer:.3f}")

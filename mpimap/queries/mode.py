"""The highest point of a density, by climbing from the highest of many draws."""

from dataclasses import replace

import numpy as np

from mpimap.arrays import Flags, Floats
from mpimap.measures.columns import as_points
from mpimap.queries.arguments import accepted_ends
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.summaries import weighted_points

_CLIMBS = 8
_APART = 0.3  # between the starts, in spreads
_OUTLYING = 8.0


def _unwhitening(scaled: Floats, bounded: Flags) -> Floats:
    """A climb is slow along a thin ridge. Bounded axes stay as they are, to keep their box."""
    order = np.argsort(~bounded, kind="stable")
    usual = scaled[(np.abs(scaled) < _OUTLYING).all(1)][:, order]
    root = np.linalg.cholesky(usual.T @ usual / max(len(usual), 1) + 1e-10 * np.eye(len(order)))
    root = root[np.ix_(np.argsort(order), np.argsort(order))]
    return np.where(bounded[:, None], np.eye(len(order)), root)


def mode(integrals: Integrals) -> Floats:
    from scipy.optimize import OptimizeResult, minimize  # slow to import

    columns = integrals.view.columns
    # Even draws reach a narrow peak that holds little of the mass.
    points = weighted_points(integrals, 2**11 if integrals.view.hidden else 2**14, 0.5)[0]
    heights, ends = (
        integrals.logpdf(points.T),
        accepted_ends([replace(c, coding=None) for c in columns]).T,
    )
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=1)
    spreads = (high - low) / 2
    starts = (points.T - centre) / spreads
    root = _unwhitening(starts, np.isfinite(ends).any(0))

    def row(white: Floats) -> Floats:
        return (centre + spreads * (root @ white)).clip(*ends)[None]

    def depth(white: Floats) -> float:
        return -float(integrals.logpdf(row(white))[0])

    def slope(white: Floats) -> Floats:
        return -(spreads * integrals.gradient(row(white))[:, 0]) @ root

    bounds, options = ((ends - centre) / spreads).T, {"ftol": 1e-12, "gtol": 1e-6, "maxfun": 150}
    # An integral over cells is dear, and has small jumps that no climb can settle on.
    rough, climbs = bool(integrals.view.within), list[OptimizeResult]()
    options |= {"ftol": 1e-5, "maxfun": 10, "maxls": 4} if rough else {}
    while len(starts) and len(climbs) < (2 if rough else _CLIMBS):
        white = np.linalg.solve(root, start := starts[np.argmax(heights)])
        climbs.append(minimize(depth, white, jac=slope, bounds=bounds, options=options))
        apart = np.sqrt(((starts - start) ** 2).mean(1)) > _APART
        starts, heights = starts[apart], heights[apart]
    best = min(climbs, key=lambda climb: climb.fun)
    on_a_kink = np.abs((best.x - best.jac).clip(*bounds.T) - best.x).max() > 1e-3
    if on_a_kink and not rough:
        simplex = best.x + np.r_[np.zeros((1, len(columns))), 0.01 * np.eye(len(columns))]
        polish = {"initial_simplex": simplex, "xatol": 1e-7, "fatol": 1e-9, "maxfev": 1000}
        best = minimize(depth, best.x, method="Nelder-Mead", options=polish)
    return as_points(columns, row(best.x))[:, 0]

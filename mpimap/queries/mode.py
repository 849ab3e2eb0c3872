"""The highest point of a density, by climbing from the highest of many draws."""

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.columns import as_points
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.summaries import weighted_points

_CLIMBS = 8
_APART = 0.3  # between the starts, in spreads


def mode(integrals: Integrals) -> Floats:
    from scipy.optimize import OptimizeResult, minimize  # slow to import

    columns = integrals.view.columns
    # Even draws reach a narrow peak that holds little of the mass.
    points = weighted_points(integrals, 2**11 if integrals.view.hidden else 2**14, 0.5)[0]
    heights = integrals.logpdf(points.T)
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=1)
    spreads, ends = (high - low) / 2, np.array([(c.low, c.high) for c in columns]).T
    ends[:, [column.periodic for column in columns]] = [[-np.inf], [np.inf]]

    def point(scaled: Floats) -> Floats:
        return as_points(columns, (centre + spreads * scaled).clip(*ends)[None]).T

    def depth(scaled: Floats) -> float:
        return -float(integrals.logpdf(point(scaled))[0])

    def slope(scaled: Floats) -> Floats:
        return -spreads * integrals.gradient(point(scaled))[:, 0]

    starts, bounds = (points.T - centre) / spreads, ((ends - centre) / spreads).T
    climbs: list[OptimizeResult] = []
    while len(starts) and len(climbs) < _CLIMBS:
        start, options = starts[np.argmax(heights)], {"ftol": 1e-14, "gtol": 1e-8, "maxfun": 300}
        climbs.append(
            minimize(depth, start, jac=slope, method="L-BFGS-B", bounds=bounds, options=options)
        )
        apart = np.sqrt(((starts - start) ** 2).mean(1)) > _APART
        starts, heights = starts[apart], heights[apart]
    best = min(climbs, key=lambda climb: climb.fun)
    if np.abs(best.jac).max() > 1e-4:  # on a kink or a bound, where the slope does not vanish
        simplex = best.x + np.r_[np.zeros((1, len(columns))), 0.01 * np.eye(len(columns))]
        options = {"initial_simplex": simplex, "xatol": 1e-7, "fatol": 1e-9, "maxfev": 1000}
        best = minimize(depth, best.x, method="Nelder-Mead", options=options)
    return point(best.x)[0]

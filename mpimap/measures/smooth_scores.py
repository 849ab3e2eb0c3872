"""A column's normal scores, as a map that has no more detail than its rows support.

A map through raw quantiles lends their noise to every density that is fitted under it, as ripples.
What is smoothed is log(dx/dz) against the score z, and its third differences are penalised. So a
normal, a lognormal and a uniform column cost nothing.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

from mpimap.arrays import Floats
from mpimap.measures.warp import Warp

_PENALTIES = np.geomspace(1e-6, 1e4, 21)  # per row
_FEWEST_PIECES = 4
_KNOTS = 64  # about; enough that the spline's own pieces do not show
_MOST_DRIFT = 0.02  # in a share of the rows, beyond their noise


def _integrated(knots: Floats, scores: Floats, log_stretches: Floats) -> Warp:
    """The map with this log(dx/dz) in the middle of each piece, and with the same median."""
    middles = (scores[1:] + scores[:-1]) / 2
    parts = -(-_KNOTS // len(middles))
    places = np.arange(2 * parts * len(middles) + 1) / (2 * parts)
    fine = np.interp(places, np.arange(len(scores)), scores)
    stretches = np.exp(CubicSpline(middles, log_stretches, bc_type="natural")(fine))
    widths = (stretches[:-2:2] + 4 * stretches[1::2] + stretches[2::2]) / 6 * np.diff(fine[::2])
    values, centre = np.r_[0, np.cumsum(widths)], np.abs(scores).argmin()
    return Warp(values - values[parts * centre] + knots[centre], fine[::2], 1 / stretches[::2])


def smoothed_scores(knots: Floats, scores: Floats, rows: float) -> tuple[Warp, float] | None:
    """The map and its degrees of freedom, unless the quantiles are too few or too abrupt."""
    if (pieces := len(knots) - 1) < _FEWEST_PIECES:
        return None
    shares = ndtr(scores)
    raw, counts = np.log(np.diff(knots) / np.diff(scores)), np.diff(shares) * rows
    thirds = np.diff(np.eye(pieces), 3, axis=0)
    systems = np.diag(counts) + (_PENALTIES * rows)[:, None, None] * (thirds.T @ thirds)
    # A plain straight line keeps linear relations between columns, so it is tried by itself.
    designs = (np.vander(scores[1:] + scores[:-1], terms) for terms in (1, 2))
    plain = [x @ np.linalg.solve((x.T * counts) @ x, x.T) for x in designs]
    smoothers = np.r_[plain, np.linalg.inv(systems)] * counts
    fits, freedoms = smoothers @ raw, np.trace(smoothers, axis1=1, axis2=2)
    best = np.argmin((fits - raw) ** 2 @ counts + np.log(rows) * freedoms)  # Schwarz's criterion
    if best == 0:
        centre, stretch = np.interp(0, scores, knots), np.exp(fits[0, 0])
        return Warp.line(centre - stretch, centre + stretch, -1, 1), 1
    warp = _integrated(knots, scores, fits[best])
    if not (np.diff(warp.knots) > 0).all():
        return None
    # Across a gap, a small error in the log moves everything beyond it.
    noise = np.sqrt(shares * (1 - shares) / rows)
    drift = np.abs(ndtr(warp(knots)[0]) - shares)
    close = drift < 4 * noise + _MOST_DRIFT * np.sqrt(4 * shares * (1 - shares))
    return (warp, float(freedoms[best])) if close.all() else None

"""Data piled against a bound. A mixture is smooth there, and would dip to half their density."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtr

from mpimap.fitting.margins import Margin
from mpimap.model.base import Chart
from mpimap.model.mixture import Mixture
from mpimap.model.warp import Warp

_BEYOND = 1e-3  # the mixture's mass left outside a bound, which keeps the warp's slope finite
_SCORES = np.linspace(-4.5, 4.5, 61)


def _matching_warp(marginal: Mixture, margin: Margin) -> Warp:
    """The warp under which a one-dimensional mixture has the margin's own distribution."""
    below, above = (_BEYOND * np.isfinite(bound) for bound in (margin.low, margin.high))
    shares = ndtr(_SCORES)
    shares = shares[(shares > 1.2 * below) & (shares < 1 - 1.2 * above)]
    shares = np.r_[below, shares, 1 - above][np.r_[below > 0, shares > 0, above > 0]]

    weights = marginal.weights / marginal.weights.sum()
    means, widths = marginal.means[:, 0], np.sqrt(marginal.scales[:, 0, 0])
    low, high = np.full(len(shares), -30.0), np.full(len(shares), 30.0)
    for _ in range(26):
        middle = (low + high) / 2
        values = np.sinh(middle)
        short = stdtr(marginal.dofs, (values[:, None] - means) / widths) @ weights < shares
        low, high = np.where(short, middle, low), np.where(short, high, middle)

    distribution = margin.distribution()
    knots = distribution.inverse(((shares - below) / (1 - below - above)).clip(0, 1))
    knots = knots.clip(margin.low, margin.high)
    log_slopes = distribution(knots)[1] - marginal.logpdf(values[None])
    slopes = np.exp(log_slopes) * (1 - below - above) * marginal.weights.sum()
    rising = np.r_[True, (np.diff(knots) > 0) & (np.diff(values) > 0)]
    return Warp(knots[rising], values[rising], slopes[rising])


def calibrated(chart: Chart, margins: Sequence[Margin]) -> Chart:
    """The chart with each piled column's marginal replaced by an estimate that knows its bounds."""
    warps = tuple(
        _matching_warp(chart.mixture.select([axis]), margin) if any(margin.piled) else warp
        for axis, (warp, margin) in enumerate(zip(chart.warps, margins, strict=True))
    )
    return Chart(warps, chart.mixture)

"""Maps to normal scores are smooth, and so are the marginals of what is fitted under them."""

import numpy as np
import pytest
from based import fitted_base
from scipy import signal, stats

from mpimap.measures.margins import Margin


def scores_of(values):
    return Margin(values, np.ones(len(values)), len(values), -np.inf, np.inf, False).normal_scores()


def peaks(heights):
    return len(signal.find_peaks(np.r_[0, heights, 0], prominence=0.003 * heights.max())[0])


def test_a_normal_column_gets_a_straight_line():
    warp, parameters = scores_of(np.random.default_rng(0).normal(5, 2, 5000))
    assert parameters == 0
    assert warp(np.array([-1.0, 5, 11]))[0] == pytest.approx([-3, 0, 3], abs=0.15)


@pytest.mark.parametrize("law", [stats.lognorm(0.5), stats.gamma(3), stats.t(3), stats.beta(2, 5)])
def test_scores_give_one_smooth_peak(law):
    warp, _ = scores_of(law.rvs(5000, random_state=0))
    line = np.linspace(*law.ppf([0.001, 0.999]), 2000)
    scores, log_slopes = warp(line)
    heights = stats.norm.pdf(scores) * np.exp(log_slopes)
    assert peaks(heights) == 1
    assert np.trapezoid(np.abs(heights - law.pdf(line)), line) < 0.06


def test_a_chains_marginals_have_no_false_peaks():
    """One column has two modes, one is skewed, and one is piled against its bound."""
    shocks = np.random.default_rng(0).normal(size=(8000, 6))
    walk = signal.lfilter([0.6], [1, -0.8], shocks, axis=0)
    rows = walk[:, :5] + 0.5 * walk[:, :1]
    rows[:, 1] += 8 * (walk[:, 5] > 0.5)
    rows[:, 2], rows[:, 3] = np.exp(0.4 * rows[:, 2]), np.abs(rows[:, 3])
    base = fitted_base(rows, bounds={3: (0, None)})
    lines = np.linspace(rows.min(0), rows.max(0), 500, axis=1)
    found = [peaks(np.exp(base.select([k]).logpdf(line[None]))) for k, line in enumerate(lines)]
    assert found == [1, 2, 1, 1, 1]

"""The integral of a fitted density, by importance sampling that uses only its `logpdf`."""

import numpy as np
from scipy import stats

from bench.known import Known, from_scipy
from bench.peers.fitted import LogDensity

BATCH = 50_000
FEWEST_BATCHES, MOST_BATCHES = 40, 1000
WIDE_SHARE = 0.2


def total_mass(logpdf: LogDensity, truth: Known, wanted_error: float) -> tuple[float, float]:
    """The integral of a density q that was fitted to the known p, and its standard error.

    It is 1 + ∫ (q − p), whose variance is small when q is near p. Most points come from p. The
    rest come from a Cauchy law, and find the mass that q has put where p has little or none.
    """
    rng = np.random.default_rng(1)
    pilot = truth.sample(10_000, rng)
    wide = from_scipy(stats.multivariate_t(pilot.mean(0), np.cov(pilot.T), df=1))
    # A periodic density counts once: over the period that was declared.
    low, high = np.transpose(truth.options.get("bounds", [(-np.inf, np.inf)]))
    wide_count = round(WIDE_SHARE * BATCH)

    def excess() -> float:
        x = np.concatenate([wide.sample(wide_count, rng), truth.sample(BATCH - wide_count, rng)])
        x = x[((low <= x) & (x <= high)).all(1)]
        log_p = truth.logpdf(x)
        log_proposal = np.logaddexp(
            np.log(WIDE_SHARE) + wide.logpdf(x), np.log1p(-WIDE_SHARE) + log_p
        )
        return (np.exp(logpdf(x) - log_proposal) - np.exp(log_p - log_proposal)).sum() / BATCH

    batches = [excess() for _ in range(FEWEST_BATCHES)]
    while stats.sem(batches) > wanted_error and len(batches) < MOST_BATCHES:
        batches.append(excess())
    return 1 + float(np.mean(batches)), float(stats.sem(batches))

"""Held-out scores and Kullback–Leibler errors, with their standard errors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from scipy.stats import sem

from bench.accuracy.cases import Case
from bench.peers.fitted import Fitted
from mpimap.arrays import Floats

DRAWS = 200_000


@dataclass(frozen=True)
class Answers:
    """All that scoring needs of a fit, so that it can come from another interpreter."""

    seconds: float  # CPU time of the fit
    test_logs: Floats  # the log density of the test rows, or of the first of them
    draws: Floats | None = None
    draw_logs: Floats | None = None


@dataclass(frozen=True)
class Result:
    score: float  # the mean test log density; where the truth is known, minus the KL error
    error: float  # the standard error of the score
    seconds: float
    fault: str = ""

    def kl_text(self) -> str:
        return f"{-self.score:.3g} ± {self.error:.1g}" + (f" ({self.fault})" if self.fault else "")


def answers_of(fitted: Fitted, seconds: float, case: Case, most_rows: int | None = None) -> Answers:
    logs = fitted.logpdf(case.test[:most_rows])
    if not (case.truth and fitted.sample):
        return Answers(seconds, logs)
    draws = fitted.sample(DRAWS)
    return Answers(seconds, logs, draws, fitted.logpdf(draws))


def _balanced(log_ratios: Floats) -> Floats:
    """(r − 1 − log r) / (1 + r), which is 1 where the truth is zero."""
    log_ratios = log_ratios.clip(max=700)
    return np.tanh(log_ratios / 2) - log_ratios * expit(-log_ratios)


def assess(case: Case, answers: Answers) -> Result:
    """With r = f/p, the KL error of a normalised f is ∫ p (r − 1 − log r), over all of space.

    That integrand is of second order in f − p, so it has far less noise than −log r. Draws from p
    alone would miss the mass that f has where p has little or none. So the integral is taken as
    the mean of the integrand over p + f at draws from p, plus the same mean at draws from f.

    That trusts the fit's sampler and normaliser. If the plain mean of −log r contradicts it, one
    of them is wrong: the plain mean is then returned, and marked.
    """
    logs = answers.test_logs
    if case.truth:
        logs = logs - case.truth.logpdf(case.test[: len(logs)])
    plain = Result(float(logs.mean()), float(sem(logs)), float(answers.seconds))
    if case.truth is None or answers.draws is None:
        return plain
    at_draws = answers.draw_logs - case.truth.logpdf_in_bounds(answers.draws)
    parts = [_balanced(logs), _balanced(at_draws)]
    score, error = -float(sum(map(np.mean, parts))), float(np.hypot(*map(sem, parts)))
    if abs(score - plain.score) > 4 * np.hypot(error, plain.error):
        return replace(plain, fault="draws disagree with logpdf")
    return replace(plain, score=score, error=error)

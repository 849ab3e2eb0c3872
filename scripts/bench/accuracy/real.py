"""The public tables: held-out scores, shuffled and as they are stored, and speed."""

import argparse

import numpy as np
from scipy.stats import gmean

from bench.accuracy.cases import Case, table_cases
from bench.accuracy.fits import CHECK_TITLES, checks, run_mpimap, warm_up
from bench.accuracy.stored import best_peer
from bench.peers.classical import gaussian_mixture
from bench.peers.fitted import LogDensity
from bench.tools import best_seconds, print_header, print_row, timed

SAMPLED_ROWS = 1_000_000
RATE_POINTS = 100_000


def evaluation_rate(logpdf: LogDensity, case: Case) -> float:
    points = np.resize(case.test, (RATE_POINTS, case.test.shape[1]))
    return RATE_POINTS / best_seconds(logpdf, points)


def bench_real(options: argparse.Namespace) -> None:
    warm_up()
    print_header(
        *("case", "rows", "order", "mpimap", "best peer", "its score", "margin", "fit, s"),
        *CHECK_TITLES,
    )
    margins: dict[str, list[float]] = {"shuffled": [], "as stored": []}
    for name in options.names:
        cases = table_cases(name)
        # The peers do not know of ties, so they always get the shuffled and spread rows.
        peer, best = best_peer(options.peers, cases[0])
        for (order, ahead), case in zip(margins.items(), cases, strict=True):
            density, ours = run_mpimap(case)
            ahead.append(ours.score - best.score)
            print_row(
                *(name, f"{len(case.train):,}", order, f"{ours.score:.3f}", peer),
                *(f"{best.score:.3f}", f"{ahead[-1]:+.3f}", f"{ours.seconds:.2f}"),
                *checks(density, case),
            )
    both = [np.array(ahead) for ahead in margins.values()]
    print_header("summary", *margins, "target on the ten cases")
    print_row("ahead of the best peer", *(f"{sum(m > 0)} of {len(m)}" for m in both), "≥ 9")
    print_row("worst margin", *(f"{m.min():+.3f}" for m in both), "≥ −0.03")
    print_row("mean margin", *(f"{m.mean():+.3f}" for m in both), "≥ 0.25")


def bench_speed(options: argparse.Namespace) -> None:
    """The mixture is fitted afresh, since times compare only within one run."""
    warm_up()
    print_header("case", "fit, s", "mixture, s", "evaluations/s", "mixture's", "samples/s")
    seconds, rates, sampling = [], [], []
    for name in options.names:
        case, _ = table_cases(name)
        density, ours = run_mpimap(case)
        mixture, mixture_seconds = timed(gaussian_mixture, case.train)
        seconds.append((ours.seconds, mixture_seconds))
        rates.append([evaluation_rate(fitted.logpdf, case) for fitted in (density, mixture)])
        samples = SAMPLED_ROWS / best_seconds(density.sample, SAMPLED_ROWS, repeats=2)
        if case.train.shape[1] <= 3:
            sampling.append(samples)
        times = (f"{time:.2f}" for time in seconds[-1])
        print_row(name, *times, *(f"{rate:.2e}" for rate in (*rates[-1], samples)))
    total, fitting = np.divide(*np.sum(seconds, 0)), 1 / np.divide(*gmean(seconds))
    evaluation = np.divide(*gmean(rates))
    print_header("summary", "measured", "target on the ten cases")
    print_row("total fit time over the mixture's", f"{total:.3f}", "≤ 0.25")
    print_row("fit speed over the mixture's, geometric mean", f"{fitting:.2f}", "≥ 2")
    print_row("evaluation speed over the mixture's, geometric mean", f"{evaluation:.2f}", "≥ 2")
    if sampling:
        print_row("least samples/s up to 3 columns", f"{min(sampling):.2e}", "≥ 1e6")

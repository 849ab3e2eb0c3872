"""Errors and integrals on known densities, and the cost of many rows or columns."""

import argparse
import signal

from scipy.stats import gmean

from bench import known
from bench.accuracy.cases import DENSITIES, KNOWN_TEST_ROWS, Case, known_case
from bench.accuracy.fits import CHECK_TITLES, checks, run_mpimap, warm_up
from bench.accuracy.scores import Result, answers_of, assess
from bench.accuracy.stored import best_peer
from bench.accuracy.total_mass import total_mass
from bench.peers.classical import gaussian_mixture
from bench.tools import in_new_process, peak_megabytes, print_header, print_row, timed

TRAIN_ROWS = 100_000
LARGE = {"1e6x10": (1_000_000, 10), "1e5x20": (100_000, 20)}


def bench_known(options: argparse.Namespace) -> None:
    warm_up()
    print_header(
        *("density", "mpimap's KL", "best peer", "its KL", "ratio", "fit, s", *CHECK_TITLES),
        *("integral − 1", "target"),
    )
    ratios = []
    for name in options.names:
        truth, case = DENSITIES[name], known_case(name, TRAIN_ROWS)
        density, ours = run_mpimap(case)
        peer, best = best_peer(options.peers, case)
        ratios.append(ours.score / best.score)
        tolerance = 1e-4 if truth.dimension <= 3 else 3e-3
        (mass, error), _ = timed(total_mass, density.logpdf, truth, tolerance / 4)
        print_row(
            *(name, ours.kl_text(), peer, best.kl_text(), f"{ratios[-1]:.2f}"),
            *(f"{ours.seconds:.1f}", *checks(density, case)),
            *(f"{mass - 1:+.1e} ± {error:.1e}", f"within {tolerance:.0e}"),
        )
    print(f"\nGeometric mean of the ratios: {gmean(ratios):.2f} (target: at most 0.5).")
    print("Each ± is one standard error of the measurement.")


def large_case(name: str) -> Case:
    rows, dimension = LARGE[name]
    truth = known.tree(dimension)
    return Case(name, *known.draw(truth, rows, KNOWN_TEST_ROWS), truth)


def large_mpimap(name: str) -> tuple[Result, float, tuple[str, ...]]:
    warm_up()
    case = large_case(name)
    density, result = run_mpimap(case)
    return result, peak_megabytes(), checks(density, case)


def large_mixture(name: str, limit: float) -> Result | None:
    """The mixture's result, or None if its fit takes more than `limit` CPU seconds."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    case = large_case(name)
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, limit)
    try:
        fitted, seconds = timed(gaussian_mixture, case.train)
    except TimeoutError:
        return None
    signal.setitimer(signal.ITIMER_PROF, 0)
    return assess(case, answers_of(fitted, seconds, case))


def bench_large(options: argparse.Namespace) -> None:
    print_header(
        "rows × columns", "fit, s", "peak, MB", "KL", *CHECK_TITLES, "mixture, s", "its KL"
    )
    for name in options.names:
        ours, peak, cells = in_new_process(large_mpimap, name)
        limit = options.patience * ours.seconds
        peer = in_new_process(large_mixture, name, limit)
        theirs = (
            (f"{peer.seconds:.1f}", peer.kl_text()) if peer else (f"stopped at {limit:.1f}", "")
        )
        print_row(name, f"{ours.seconds:.1f}", f"{peak:.0f}", ours.kl_text(), *cells, *theirs)
    print("\nTargets: less time than the mixture, and a peak under 2,000 MB, rows included.")

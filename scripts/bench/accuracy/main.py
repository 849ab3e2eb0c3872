"""Accuracy and cost of default fits beside the peers, as Markdown tables.

Times are CPU seconds on one thread, after a warm-up. Needs the `bench` extra.
"""

import argparse
import signal
from typing import Any

import numpy as np
from scipy.stats import gmean

import mpimap
from bench import known, public_tables
from bench.accuracy.results import MIXTURE, Case, Result, assess, peer_result
from bench.accuracy.total_mass import total_mass
from bench.peers.classical import PEERS
from bench.tools import best_seconds, in_new_process, peak_megabytes, print_header, print_row, timed
from mpimap.arrays import Floats

SAMPLED_ROWS = 1_000_000
KNOWN_TRAIN_ROWS = 100_000
KNOWN_TEST_ROWS = 1_000_000
LARGE = {"1e6x10": (1_000_000, 10), "1e5x20": (100_000, 20)}


def fit(train: Floats, **options: Any) -> Any:
    return mpimap.MAPDensity(random_state=0, **options).fit(train).density_


def warm_up() -> None:
    """Import and compile, for few columns and for many, before any clock starts."""
    for dimension in (2, 5):
        rows = known.tree(dimension).sample(1000, np.random.default_rng(0))
        density = fit(rows)
        density.logpdf(density.sample(10, seed=0))
        PEERS[MIXTURE](rows)


def run_mpimap(case: Case, **options: Any) -> tuple[Any, Result]:
    density, seconds = timed(lambda: fit(case.train, **options))
    return density, assess(case, density.logpdf, seconds)


def best_of(results: dict[str, Result]) -> tuple[str, Result]:
    return max(results.items(), key=lambda item: item[1].score)


def bench_real(options: argparse.Namespace) -> None:
    warm_up()
    print_header(
        *("case", "rows", "mpimap", "best peer", "its score", "margin", "fit, s", "mixture, s"),
        *("evaluations/s", "mixture's", "samples/s"),
    )
    margins, pairs, sampling = [], [], []
    for name in options.names or (
        public_tables.OTHER_CASES if options.other else public_tables.CASES
    ):
        case = Case(name, *public_tables.load(name))
        density, ours = run_mpimap(case)
        samples = SAMPLED_ROWS / best_seconds(density.sample, SAMPLED_ROWS, repeats=2)
        mixture = peer_result(case, MIXTURE, afresh=not options.reuse_times)
        peer, best = best_of({peer: peer_result(case, peer) for peer in options.peers})
        margins.append(ours.score - best.score)
        pairs.append((ours, mixture))
        if case.train.shape[1] <= 3:
            sampling.append(samples)
        print_row(
            *(name, f"{len(case.train):,}", f"{ours.score:.3f}", peer, f"{best.score:.3f}"),
            *(f"{margins[-1]:+.3f}", f"{ours.seconds:.2f}", f"{mixture.seconds:.2f}"),
            *(f"{ours.rate:.2e}", f"{mixture.rate:.2e}", f"{samples:.2e}"),
        )
    print_real_summary(margins, pairs, sampling)
    if options.reuse_times:
        print("\nThe mixture's times may come from an earlier run.")


def print_real_summary(
    margins: list[float], pairs: list[tuple[Result, Result]], sampling: list[float]
) -> None:
    our_total, mixture_total = np.sum([(ours.seconds, peer.seconds) for ours, peer in pairs], 0)
    fitting = gmean([peer.seconds / ours.seconds for ours, peer in pairs])
    evaluation = gmean([ours.rate / peer.rate for ours, peer in pairs])
    print_header("summary", "measured", "target on the ten cases")
    print_row("ahead of the best peer", f"{sum(m > 0 for m in margins)} of {len(margins)}", "≥ 9")
    print_row("worst margin", f"{min(margins):+.3f}", "≥ −0.03")
    print_row("mean margin", f"{np.mean(margins):+.3f}", "≥ 0.25")
    print_row("total fit time over the mixture's", f"{our_total / mixture_total:.3f}", "≤ 0.25")
    print_row("fit speed over the mixture's, geometric mean", f"{fitting:.2f}", "≥ 2")
    print_row("evaluation speed over the mixture's, geometric mean", f"{evaluation:.2f}", "≥ 2")
    if sampling:
        print_row("least samples/s up to 3 columns", f"{min(sampling):.2e}", "≥ 1e6")


def known_case(name: str) -> Case:
    truth = known.KNOWN[name]
    train, test = known.draw(truth, KNOWN_TRAIN_ROWS, KNOWN_TEST_ROWS)
    return Case(name, train, test, truth.logpdf(test))


def kl_text(result: Result) -> str:
    return f"{-result.score:.5f} ± {result.error:.5f}"


def bench_known(options: argparse.Namespace) -> None:
    warm_up()
    print_header(
        *("density", "mpimap's KL", "best peer", "its KL", "ratio", "fit, s"),
        *("integral − 1", "target"),
    )
    ratios = []
    for name in options.names or known.KNOWN:
        truth, case = known.KNOWN[name], known_case(name)
        density, ours = run_mpimap(case, **truth.options)
        peer, best = best_of({peer: peer_result(case, peer) for peer in options.peers})
        ratios.append(ours.score / best.score)
        tolerance = 1e-4 if truth.dimension <= 3 else 3e-3
        (mass, error), _ = timed(total_mass, density.logpdf, truth, tolerance / 4)
        print_row(
            *(name, kl_text(ours), peer, kl_text(best), f"{ratios[-1]:.2f}", f"{ours.seconds:.1f}"),
            *(f"{mass - 1:+.1e} ± {error:.1e}", f"within {tolerance:.0e}"),
        )
    print(f"\nGeometric mean of the ratios: {gmean(ratios):.2f} (target: at most 0.5).")
    print("Each ± is one standard error of the measurement.")


def large_case(name: str) -> Case:
    rows, dimension = LARGE[name]
    truth = known.tree(dimension)
    train, test = known.draw(truth, rows, 100_000)
    return Case(name, train, test, truth.logpdf(test))


def large_mpimap(name: str) -> tuple[Result, float]:
    warm_up()
    return run_mpimap(large_case(name))[1], peak_megabytes()


def large_mixture(name: str, limit: float) -> Result | None:
    """The mixture's result, or None if its fit takes more than `limit` CPU seconds."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    case = large_case(name)
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, limit)
    try:
        logpdf, seconds = timed(PEERS[MIXTURE], case.train)
    except TimeoutError:
        return None
    signal.setitimer(signal.ITIMER_PROF, 0)
    return assess(case, logpdf, seconds)


def bench_large(options: argparse.Namespace) -> None:
    print_header("rows × columns", "fit, s", "peak, MB", "KL", "mixture, s", "its KL")
    for name in options.names or LARGE:
        ours, peak = in_new_process(large_mpimap, name)
        limit = options.patience * ours.seconds
        peer = in_new_process(large_mixture, name, limit)
        theirs = (f"{peer.seconds:.1f}", kl_text(peer)) if peer else (f"stopped at {limit:.1f}", "")
        print_row(name, f"{ours.seconds:.1f}", f"{peak:.0f}", kl_text(ours), *theirs)
    print("\nTargets: less time than the mixture, and a peak under 2,000 MB, rows included.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")

    def add(name: str, run: Any, available: dict, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("names", nargs="*", help=f"any of: {', '.join(available)}")
        command.set_defaults(run=run, available=available)
        return command

    real = add(
        "real",
        bench_real,
        public_tables.CASES | public_tables.OTHER_CASES,
        "scores on public tables",
    )
    exact = add("known", bench_known, known.KNOWN, "KL errors and integrals on known densities")
    large = add("large", bench_large, LARGE, "time and memory on many rows or columns")
    for command in (real, exact):
        command.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    real.add_argument("--other", action="store_true", help="the cases for developing defaults")
    real.add_argument("--reuse-times", action="store_true", help="allow cached mixture times")
    large.add_argument(
        "--patience",
        type=float,
        default=4,
        help="stop the mixture at this multiple of mpimap's time; 0 lets it finish (default: 4)",
    )
    options = parser.parse_args()
    for name in options.names:
        if name not in options.available:
            parser.error(f"no case {name!r}; choose from {', '.join(options.available)}")
    options.run(options)

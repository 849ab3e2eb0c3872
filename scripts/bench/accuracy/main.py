"""Accuracy and cost of default fits beside the peers, as Markdown tables.

Times are CPU seconds on one thread, after a warm-up. Needs the `bench` extra.
"""

import argparse
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from bench.accuracy.exact import LARGE, bench_known, bench_large
from bench.accuracy.marginals import bench_marginals
from bench.accuracy.mixed import MIXED, OTHER_MIXED, bench_mixed
from bench.accuracy.peer_runs import RELEASE, SOURCES
from bench.accuracy.real import bench_real, bench_speed
from bench.accuracy.renew import renew
from bench.accuracy.rows import bench_rows
from bench.known import KNOWN, OTHER_KNOWN
from bench.known.posteriors import POSTERIORS
from bench.public_tables import CASES, OTHER_CASES


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")

    def add(
        name: str, run: Callable, summary: str, usual: Collection[str], other: Collection[str] = ()
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        if run is renew:
            command.add_argument("peer", choices=SOURCES)
        command.add_argument("names", nargs="*", help=f"any of: {', '.join([*usual, *other])}")
        command.set_defaults(run=run, usual=usual, available=[*usual, *other])
        if other:
            command.add_argument(
                "--other",
                dest="usual",
                action="store_const",
                const=other,
                help="the cases for developing defaults",
            )
        return command

    real = add("real", bench_real, "scores on public tables", CASES, OTHER_CASES)
    add("speed", bench_speed, "times on public tables", CASES, OTHER_CASES)
    exact = add("known", bench_known, "errors and integrals on known densities", KNOWN, OTHER_KNOWN)
    rows = add("rows", bench_rows, "the error against the number of rows", KNOWN, OTHER_KNOWN)
    large = add("large", bench_large, "time and memory on many rows or columns", LARGE)
    marginals = add("marginals", bench_marginals, "chains' marginals beside GetDist's", POSTERIORS)
    mixed = add("mixed", bench_mixed, "tables with counts and categories", MIXED, OTHER_MIXED)
    methods = ["mpimap", "mixtures", "kernel"]
    mixed.add_argument("--methods", nargs="+", choices=methods, default=methods)
    renewal = add(
        "renew", renew, "store a peer's results", CASES | KNOWN, OTHER_CASES | OTHER_KNOWN
    )

    rivals = [peer for peer in SOURCES if peer != RELEASE]
    for command in (real, exact):
        command.add_argument("--peers", nargs="+", choices=SOURCES, default=rivals)
    for command in (rows, renewal):
        command.add_argument(
            "--rows",
            nargs="+",
            type=float,
            default=[1e4, 1e5, 1e6, 1e7],
            help="of a known density (default: 1e4 1e5 1e6 1e7); 1e8 runs in up to 3 columns",
        )
    rows.add_argument("--picture", type=Path, help="draw the errors into this file")
    large.add_argument(
        "--patience",
        type=float,
        default=4,
        help="stop the mixture at this multiple of mpimap's time; 0 lets it finish (default: 4)",
    )
    marginals.add_argument("--steps", type=int, default=20_000, help="of a chain (default: 20000)")
    marginals.add_argument("--seed", type=int, default=0, help="another gives other posteriors")
    renewal.add_argument("--python", default=sys.executable, help="of the flow or the release")
    renewal.add_argument("--checkout", type=Path, help="the folder of the release's source")
    renewal.add_argument(
        "--budget", type=float, default=60, help="the flow's seconds (default: 60)"
    )

    options = parser.parse_args()
    for name in options.names:
        if name not in options.available:
            parser.error(f"no case {name!r}; choose from {', '.join(options.available)}")
    options.names = options.names or list(options.usual)
    return options


def main() -> None:
    options = parse()
    options.run(options)

"""Computing a peer's results afresh, for the file of stored results."""

import argparse
import sys
from collections.abc import Iterator

from bench.accuracy.cases import TABLES, Case, known_case, table_cases
from bench.accuracy.peer_runs import FLOW, RELEASE, Elsewhere, applies, run_elsewhere, run_here
from bench.accuracy.rows import row_counts
from bench.accuracy.stored import store
from bench.tools import print_header, print_row


def _cases(options: argparse.Namespace) -> Iterator[Case]:
    for name in options.names:
        if name in TABLES:
            yield table_cases(name)[0]
        else:
            yield from (known_case(name, rows) for rows in row_counts(name, options.rows))


def renew(options: argparse.Namespace) -> None:
    peer, checkout = options.peer, options.checkout
    # Without this the program would import today's mpimap, and store it as the release.
    if peer == RELEASE and not (checkout and (checkout / "mpimap" / "__init__.py").exists()):
        sys.exit(f"{RELEASE} needs --checkout, a folder that holds that release's source")
    where = Elsewhere(options.python, checkout, options.budget if peer == FLOW else None)
    print_header("peer", "case", "rows", "score", "fit, s")
    for case in _cases(options):
        if not applies(peer, case):
            continue
        result = (
            run_elsewhere(peer, case, where) if peer in (FLOW, RELEASE) else run_here(peer, case)
        )
        store(peer, case, result, where.budget)
        score = f"{result.score:.5g} ± {result.error:.1g}"
        print_row(peer, case.name, f"{len(case.train):,}", score, f"{result.seconds:.1f}")

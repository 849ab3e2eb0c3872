"""The peers' results, kept in peer_results.csv because they take long."""

import ast
import csv
import hashlib
import sys
from pathlib import Path

from bench.accuracy.cases import Case
from bench.accuracy.peer_runs import FLOW, RELEASE, SOURCES, applies, run_here
from bench.accuracy.scores import Result

FILE = Path(__file__).with_name("peer_results.csv")
FIELDS = ("peer", "case", "rows", "score", "error", "seconds", "budget", "fault", "key")
SCORING = 1  # raise this when a change in scoring outdates every stored result


def _key(peer: str, case: Case) -> str:
    """Changes with the peer's code, but not its comments or imports, and with the case."""
    module = ast.parse(SOURCES[peer].read_text(encoding="utf-8"))
    parts = [
        ast.unparse(node)
        for node in module.body
        if not isinstance(node, ast.Import | ast.ImportFrom | ast.Expr)
    ]
    parts += [str(SCORING), str(case.options)]
    for rows in (case.train, case.test):
        # Rounded, since machines differ in the last digits of a sampler's draws.
        parts += [str(rows.shape), *(f"{x:.5e}" for x in rows[:: len(rows) // 200 + 1].flat)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:10]


def _read() -> dict[tuple[str, str, int], dict[str, str]]:
    with FILE.open(newline="", encoding="utf-8") as file:
        return {(row["peer"], row["case"], int(row["rows"])): row for row in csv.DictReader(file)}


def store(peer: str, case: Case, result: Result, budget: float | None = None) -> None:
    place = (peer, case.name, len(case.train))
    figures = (f"{result.score:.6g}", f"{result.error:.2g}", f"{result.seconds:.3g}")
    row = dict(zip(FIELDS, (*place, *figures, budget, result.fault, _key(peer, case)), strict=True))
    rows = _read() | {place: row}
    with FILE.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, FIELDS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[place] for place in sorted(rows))


def stored(peer: str, case: Case) -> Result | None:
    """None if the result is missing or stale. A stale one is named on standard error."""
    row = _read().get((peer, case.name, len(case.train)))
    if row is None:
        return None
    if row["key"] != _key(peer, case):
        print(
            f"The stored result of {peer} on {len(case.train):,} rows of {case.name} is stale, "
            "and is not used. `benchmark.py accuracy renew` renews it.",
            file=sys.stderr,
        )
        return None
    return Result(float(row["score"]), float(row["error"]), float(row["seconds"]), row["fault"])


def best_peer(peers: list[str], case: Case) -> tuple[str, Result]:
    """A result that is not stored is computed and stored, if its peer runs in this process."""
    results = {}
    for peer in peers:
        if result := stored(peer, case):
            results[peer] = result
        elif peer not in (FLOW, RELEASE) and applies(peer, case):
            results[peer] = run_here(peer, case)
            store(peer, case, results[peer])
    if not results:
        sys.exit(f"none of these peers has a result on {case.name}: {', '.join(peers)}")
    return max(results.items(), key=lambda item: item[1].score)

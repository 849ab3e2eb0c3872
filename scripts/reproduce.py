"""Compute the published results afresh. Exits with 1 if a tolerance or an order is missed."""

import argparse
import os
import platform
import re
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from mpimap.backends.solvers import resolve_solver
from mpimap.frontends.plots.figures import save, style
from reproduction.convergence import convergence, projection
from reproduction.methods import methods
from reproduction.more_columns import beyond

DOCS = Path(__file__).resolve().parents[1] / "docs"
PARTS = {part.__name__: part for part in (methods, projection, convergence, beyond)}


def replace_in_page(name: str, text: str) -> None:
    page = DOCS / "reproduce.md"
    pattern = re.compile(f"(<!-- {name} -->).*?(<!-- end -->)", re.DOTALL)
    contents = page.read_text(encoding="utf-8")
    contents, count = pattern.subn(lambda marks: "\n\n".join([marks[1], text, marks[2]]), contents)
    if count != 1:
        sys.exit(f"{page} has no place marked {name}")
    page.write_text(contents, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=list(PARTS), help="default: all")
    parser.add_argument("--write", action="store_true", help="refresh docs/reproduce.md and plots")
    options = parser.parse_args()
    misses = []
    for name in [options.part] if options.part else PARTS:
        began = time.perf_counter()
        with style(), threadpool_limits(1):
            findings = PARTS[name]()
        text = (
            f"{findings.markdown()}\n\nComputed in {time.perf_counter() - began:.0f} s on one of "
            f"{os.cpu_count()} {platform.machine()} cores, with solver {resolve_solver('auto')}."
        )
        print(f"## {name}\n\n{text}\n", flush=True)
        misses += findings.misses
        if options.write:
            replace_in_page(name, text)
            save(findings.figure, str(DOCS / "images" / f"reproduce-{name}.png"))
    print(f"{len(misses)} checks missed." if misses else "Every check holds.")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())

"""Run one of the benchmarks that docs/benchmarks.md describes. Each has its own --help."""

import argparse
import sys
from importlib import import_module

# Imported only when chosen, since each needs other packages.
BENCHMARKS = {
    "accuracy": "bench.accuracy.main",
    "coverage": "bench.coverage",
    "features": "bench.features.main",
    "published": "bench.published",
    "queries": "bench.queries",
    "ranks": "bench.features.ranks",
    "reader": "bench.reader",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BENCHMARKS)
    name = parser.parse_args(sys.argv[1:2]).name
    sys.argv[:2] = [f"{sys.argv[0]} {name}"]
    import_module(BENCHMARKS[name]).main()


if __name__ == "__main__":
    main()

"""The errors and times of the methods, beside those of Wong and Hegland (2013)."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mpimap.frontends.plots.comparison import draw_by_level
from mpimap.settings import Settings
from mpimap.studies.comparison import METHODS, Comparison, Entry
from reproduction.findings import Findings, compare_rows, require_order

DATA = Path(__file__).resolve().parents[2] / "tests" / "data"
FILES = {"2-D": ("bimodal_2d.csv", range(2, 7)), "3-D": ("correlated_3d.csv", range(2, 6))}
PUBLISHED_PERCENT = {
    ("2-D", "best_component"): "19 6.0 3.6 1.4 1.7",
    ("2-D", "combination"): "0.58 0.62 0.65 0.51 0.52",
    ("3-D", "best_component"): "14 25 25 20",
    ("3-D", "combination"): "13 26 16 13",
    ("3-D", "opticom"): "7.3 15.5 13 8.2",
}
PUBLISHED_SECONDS = {
    ("2-D", "full"): "16",
    ("2-D", "combination"): "0.06",
    ("3-D", "full"): "3,200",
    ("3-D", "combination"): "0.64",
    ("3-D", "opticom"): "12",
}
TOLERANCE = 1e-4


def _beside(ours: str, published: str | None) -> str:
    return f"{ours} ({published})" if published else ours


def _percent(comparison: Comparison, entry: Entry) -> float:
    return 100 * (comparison.relative_error(entry) or 0.0)


def methods() -> Findings:
    findings = Findings(Figure((7, 5.6), layout="constrained"))
    references = csv.DictReader((DATA / "objectives.csv").read_text().splitlines())
    reference = {(row["data"], int(row["level"])): row for row in references}
    objectives, errors, times = [], [], []
    for (name, (file, levels)), (above, below) in zip(
        FILES.items(), findings.figure.subplots(2, 2).T, strict=True
    ):
        rows = np.loadtxt(DATA / file, delimiter=",", skiprows=1)
        found = compare_rows(rows, Settings(alpha=0.01, beta=1.0), levels, published=True)
        require_order(findings, found, name, errors=1)
        entries = {(entry.level, entry.method): entry for entry in found.entries}
        for level in levels:
            ours = [entries[level, method].objective for method in METHODS]
            worst = np.abs(
                np.array([reference[file, level][m] for m in METHODS], float) - ours
            ).max()
            findings.require(worst <= TOLERANCE, f"{name}, level {level}: j within {TOLERANCE:g}")
            objectives.append([name, level, *(f"{j:.6f}" for j in ours), f"{worst:.0e}"])
        for method in METHODS[1:]:
            published = dict(enumerate(PUBLISHED_PERCENT.get((name, method), "").split(), 2))
            cells = [
                _beside(f"{_percent(found, entries[n, method]):#.3g}", published.get(n))
                for n in levels
            ]
            errors.append([f"{name}, {method}", *cells, *[""] * (5 - len(cells))])
        last = [entries[levels[-1], method] for method in METHODS]
        seconds = [
            _beside(f"{e.seconds:.3f}", PUBLISHED_SECONDS.get((name, e.method))) for e in last
        ]
        times.append([f"{name}, level {levels[-1]}", *seconds])
        _draw(found, name, above, below)
    findings.table(["j", "level", *METHODS, "largest gap to the reference"], objectives)
    findings.table(["error in % (published)", *(f"level {n}" for n in range(2, 7))], errors)
    findings.table(["seconds (published)", *METHODS], times)
    findings.figure.legend(handles=list(below.lines), loc="outside lower center", ncols=5)
    return findings


def _draw(found: Comparison, name: str, above: Any, below: Any) -> None:
    title = f"{name}: error in %; published ones dotted"
    draw_by_level(above, found, lambda entry: _percent(found, entry) or None, title)
    for line in list(above.lines):
        if published := PUBLISHED_PERCENT.get((name, line.get_label().replace(" ", "_"))):
            above.plot(
                line.get_xdata(), np.array(published.split(), float), ":", c=line.get_color()
            )
    draw_by_level(below, found, lambda entry: entry.seconds, f"{name}: seconds")
    above.set_yscale("log")
    below.set_yscale("log")

"""The comparison in 4, 6 and 10 dimensions, where a known density replaces the full grid."""

import numpy as np
from matplotlib.figure import Figure

from bench.known import KNOWN, draw, tree
from mpimap.frontends.plots.comparison import draw_by_level
from mpimap.settings import Settings
from mpimap.studies.comparison import METHODS, Entry
from reproduction.findings import Findings, compare_rows, require_order

CASES = [
    ("4-D tree", tree(4), "uniform", range(2, 4)),
    ("4-D tree", tree(4), "marginals", range(2, 6)),
    ("6-D chain", KNOWN["chain_6d"], "mixture", range(2, 5)),
    ("10-D tree", KNOWN["tree_10d"], "mixture", range(2, 4)),
]
ROWS, TEST_ROWS = 20_000, 100_000
WORST_QUADRATURE = 2e-3


def beyond() -> Findings:
    findings = Findings(Figure((9, 3), layout="constrained"))
    divergences, objectives = [], []
    panels = findings.figure.subplots(1, len(CASES))
    for (law, known, base, levels), axes in zip(CASES, panels, strict=True):
        name = f"{law}, {base}"
        rows, test = draw(known, ROWS, TEST_ROWS)
        found, truth = compare_rows(rows, Settings(base=base), levels, False), known.logpdf(test)
        require_order(findings, found, name, errors=3)
        kl: dict[Entry, float] = {}
        for level in levels:
            entries = [entry for entry in found.entries if entry.level == level]
            losses = np.array([truth - entry.model.logpdf(test) for entry in entries])
            kl |= dict(zip(entries, losses.mean(1), strict=True))
            noise = losses.std(1).max() / np.sqrt(TEST_ROWS)
            worst = max(entry.quadrature_error for entry in entries)
            where = f"{name}, level {level}"
            findings.require(worst <= WORST_QUADRATURE, f"{where}: quadrature error")
            findings.require(losses.mean(1).min() > -3 * noise, f"{where}: no negative divergence")
            findings.require(kl[entries[-1]] < kl[entries[0]], f"{where}: sparse beats a component")
            cells = [f"{kl[entry]:.4f}" for entry in entries]
            divergences.append([name, level, *cells, f"{noise:.0e}", f"{worst:.0e}"])
            objectives.append(
                [name, level, *(f"{e.objective:.4f} ({e.seconds:.2f})" for e in entries)]
            )
        draw_by_level(axes, found, kl.get, name)
        axes.set_yscale("linear" if base == "mixture" else "log")
    panels[0].set_ylabel("Kullback–Leibler error")
    findings.figure.legend(handles=list(axes.lines), loc="outside lower center", ncols=4)
    columns = ["level", *METHODS[1:]]
    findings.table(["Kullback–Leibler", *columns, "test error", "quadrature error"], divergences)
    findings.table(["j (seconds)", *columns], objectives)
    return findings

"""What each part of the reproduction returns, and the comparison that several of them run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.io.memory import ArraySource
from mpimap.settings import Settings
from mpimap.studies.comparison import Comparison, compare


@dataclass
class Findings:
    figure: Figure
    lines: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)
    checks: int = 0

    def table(self, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        every = [header, ["---"] * len(header), *rows]
        self.lines += [*(f"| {' | '.join(map(str, row))} |" for row in every), ""]

    def require(self, holds: bool, claim: str) -> None:
        self.checks += 1
        if not holds:
            self.misses.append(claim)

    def markdown(self) -> str:
        verdict = f"{self.checks - len(self.misses)} of {self.checks} checks hold."
        return "\n".join([*self.lines, verdict, *(f"- MISSED: {miss}" for miss in self.misses)])


def compare_rows(rows: Floats, settings: Settings, levels: range, published: bool) -> Comparison:
    """The published setting is on the unit cube, and has a full grid."""
    axes = range(rows.shape[1])
    source = ArraySource(rows, None, [f"x{axis}" for axis in axes])
    domain = Domain.of(source, dict.fromkeys(axes, (0, 1)) if published else {}, ())
    return compare(source, domain, settings, levels, published, Journal(), Pool())


def require_order(findings: Findings, comparison: Comparison, name: str, errors: float) -> None:
    """The order of the j's at each level, to within so many of their quadrature errors."""
    entries = {(entry.level, entry.method): entry for entry in comparison.entries}
    pairs = [("full", "sparse"), ("sparse", "opticom")]
    pairs += [("opticom", "combination"), ("opticom", "best_component")]
    for (level, method), low in entries.items():
        for high in (entries[level, worse] for better, worse in pairs if better == method):
            slack = errors * (low.quadrature_error + high.quadrature_error)
            claim = f"{name}, level {level}: j({method}) ≤ j({high.method})"
            findings.require(low.objective <= high.objective + slack, claim)

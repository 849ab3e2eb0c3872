"""The projection of a normal density, and the convergence of the estimator."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import mpimap
from mpimap.arrays import Floats
from reproduction.findings import Findings
from reproduction.methods import DATA

# For each level from 3: L1 and L2 as published, then from an independent solver.
PROJECTIONS = {
    (1, "full"): [
        "5.1e-2 1.0e-1 5.05e-2 9.84e-2",
        "1.2e-2 2.5e-2 1.26e-2 2.46e-2",
        "3.1e-3 6.1e-3 3.13e-3 6.12e-3",
        "7.8e-4 1.5e-3 7.83e-4 1.53e-3",
        "2.0e-4 3.8e-4 1.96e-4 3.82e-4",
        "5.0e-5 9.6e-5 4.91e-5 9.55e-5",
        "1.2e-5 2.4e-5 1.22e-5 2.39e-5",
    ],
    (2, "full"): [
        "7.08e-2 2.41e-1 6.84e-2 2.34e-1",
        "1.73e-2 5.98e-2 1.71e-2 5.83e-2",
        "4.34e-3 1.51e-2 4.26e-3 1.45e-2",
        "1.05e-3 3.80e-3",
    ],
    (2, "sparse"): [
        "7.37e-2 2.44e-1 7.26e-2 2.44e-1",
        "1.94e-2 6.34e-2 1.93e-2 6.30e-2",
        "4.92e-3 1.60e-2 4.84e-3 1.57e-2",
        "1.23e-3 4.17e-3",
    ],
}
NORMAL = stats.truncnorm(-5, 5, loc=0.5, scale=0.1)


def _normal(rows: Floats) -> Floats:
    return np.exp(-((rows - 0.5) ** 2).sum(1) / 0.02) * NORMAL.pdf(0.5) ** rows.shape[1]


def _short(value: float) -> str:
    return f"{value:.2e}".replace("e-0", "e-")


def projection() -> Findings:
    findings, table = Findings(Figure((7, 3), layout="constrained")), []
    panels = findings.figure.subplots(1, 2)
    for number, ((d, method), texts) in enumerate(PROJECTIONS.items()):
        name, levels = f"{d}-D {method}", range(3, 3 + len(texts))
        errors = np.empty((len(texts), 3))
        for level, text, ours in zip(levels, texts, errors, strict=True):
            density = mpimap.project(_normal, [(0, 1)] * d, level, method=method, boundary="zero")
            ours[:] = mpimap.distances(density, _normal, boundary="zero")[:3]
            known = text.split()
            gaps = np.abs(np.resize(ours[:2], len(known)) / np.array(known, float) - 1)
            findings.require(
                gaps[:2].max() <= 0.07, f"{name}, level {level}: within 7% of published"
            )
            if known[2:]:
                claim = f"{name}, level {level}: within 1% of the independent solver"
                findings.require(gaps[2:].max() <= 0.01, claim)
            pairs = (", ".join(pair) for pair in (map(_short, ours[:2]), known[:2], known[2:]))
            table.append([name, level, *pairs, f"{gaps[:2].max():.1%}", _short(ours[2])])
        orders = np.log2(errors[-2] / errors[-1])
        claim = f"{name}: orders 2, 2 and 3 in L1, L2 and the dual norm"
        findings.require(np.abs(orders - (2, 2, 3)).max() <= 0.1, claim)
        for k, axes in enumerate(panels):
            axes.semilogy(levels, errors[:, k], color=f"C{number}", label=name)
            axes.plot(levels, [float(text.split()[k]) for text in texts], "x", color=f"C{number}")
            axes.set(xlabel="level", title=f"L{k + 1} error; crosses are published")
    panels[0].legend()
    header = ["grid", "level", "L1, L2", "published", "independent solver", "gap to published"]
    findings.table([*header, "dual norm"], table)
    return findings


@dataclass(frozen=True)
class Study:
    name: str
    rows: Floats
    levels: range
    finest: int
    published: str
    allowed: tuple[float, float] | None  # the L1 factor; None where we differ, and say so
    method: str = "full"
    weight: float = 2e-4  # α/n

    def fit(self, level: int, method: str) -> mpimap.Density:
        count, d = self.rows.shape
        options = {"base": "uniform", "bounds": [(0, 1)] * d, "boundary": "zero", "beta": 1}
        estimator = mpimap.MAPDensity(
            method=method, level=level, alpha=self.weight * count, **options
        )
        return estimator.fit(self.rows).density_


def _studies() -> list[Study]:
    rng = np.random.default_rng(0)
    line, plane = (NORMAL.rvs(shape, random_state=rng) for shape in [(1000, 1), (100_000, 2)])
    minutes = np.loadtxt(DATA / "faithful.csv", delimiter=",", skiprows=1)[:, :1]
    two, four = (1.6, 2.5), (3.5, 4.5)
    return [
        Study("1-D normal", line, range(4, 10), 14, "about 2", two),
        Study("Old Faithful", (minutes - 1) / 5, range(4, 10), 14, "about 2", two),
        Study("1-D rounded", np.round(line * 64) / 64, range(6, 12), 14, "about 4", four),
        Study("1-D normal, α = 0.0002", line, range(4, 10), 14, "about 2", None, weight=2e-7),
        *(
            Study(f"2-D {method}, {n:,} rows", plane[:n], range(3, 7), 8, "3 to 4", allowed, method)
            for n, allowed in [(1000, None), (100_000, (3, 4.1))]
            for method in ("full", "sparse")
        ),
    ]


def convergence() -> Findings:
    findings, table = Findings(Figure((7, 3.3), layout="constrained")), []
    panels = findings.figure.subplots(1, 2)
    for study in _studies():
        finest, found = study.fit(study.finest, "full"), []
        for level in study.levels:
            density = study.fit(level, study.method)
            excess = density.report["objective"] - finest.report["objective"]
            found.append([*mpimap.distances(density, finest, boundary="zero")[:3], excess])
        errors = np.array(found)
        means = (errors[0] / errors[-1]) ** (1 / (len(errors) - 1))
        if study.allowed:
            low, high = study.allowed
            findings.require(low <= means[0] <= high, f"{study.name}: L1 factor {low} to {high}")
        steps = ", ".join(f"{factor:.1f}" for factor in errors[:-1, 0] / errors[1:, 0])
        table.append(
            [study.name, f"{study.levels[0]}–{study.levels[-1]}", study.finest, steps]
            + [f"{mean:.2f}" for mean in means]
            + [study.published, "{} to {}".format(*study.allowed) if study.allowed else "differs"]
        )
        axes = panels[study.rows.shape[1] - 1]
        axes.semilogy(study.levels, errors[:, 0], "o-", markersize=3, label=study.name)
    for axes in panels:
        axes.set(xlabel="level", title="L1 error against the finest grid")
        axes.locator_params(axis="x", integer=True)
        axes.legend(fontsize=7)
    header = ["data", "levels", "finest", "L1 factor at each level", "mean: L1", "L2", "dual", "j"]
    findings.table([*header, "published", "check on mean L1"], table)
    return findings

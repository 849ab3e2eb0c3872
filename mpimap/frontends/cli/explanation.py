"""A fit's report in words."""

import math
import textwrap
from collections.abc import Iterator

from mpimap.grids.basis import Basis
from mpimap.io.readers.table import listing
from mpimap.model.report import ComponentReport, HeldOut, Report
from mpimap.queries.density import Density
from mpimap.settings import COLUMN_KINDS, Settings

_BASES = {
    "uniform": "uniform on the box",
    "box": "even over the rows' range, with long tails drawn in",
    "marginals": "the product of the columns' own densities",
    "mixture": "a mixture of Student t densities",
}
_METHODS = {
    "full": "the minimiser on one full grid",
    "combination": "the component solutions, added with the classical coefficients",
    "opticom": "the component solutions, added with the best coefficients",
    "sparse": "the minimiser on the sparse grid, iterated from the component solutions",
    "linear": "the linearised estimator on the sparse grid",
}
_MOST_LISTED = 40


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _rows(report: Report) -> str:
    rows, worth = report["rows"], report["effective_rows"]
    remark = f", worth {worth:,.0f} independent ones" if worth < 0.95 * rows else ""
    return _count(rows, "row") + remark


def _order(report: Report) -> str:
    taken = "a chain" if report["order"] == "chain" else "independent"
    if report["settings"]["order"] != "auto":
        return f"rows taken as {taken}, as asked"
    reason = ", though they are sorted or grouped" * report["grouped"]
    return f"rows taken as {taken}{reason}; --order overrides this"


def _one_prior(report: Report) -> bool:
    """Whether all grids share α and β, as they always did in the first release."""
    return "degree" not in report or Settings(**report["settings"]).one_prior


def _weight(report: Report) -> tuple[str, float]:
    return ("alpha", report["alpha"]) if report["alpha"] else ("strength", report["strength"])


def _smoothing(report: Report) -> str:
    functions = "hats" if report.get("degree", 1) == 1 else "cubic splines"
    if not _one_prior(report):
        return f"{functions}, with a prior for each set of columns, which --json lists"
    alpha, beta = (
        f"{name} {value:.4g} ({'given' if report['settings'].get(name) else 'chosen'})"
        for name, value in (_weight(report), ("beta", report["beta"]))
    )
    return (
        f"{functions}, with {alpha} and {beta}: the prior's weight, and the inverse of its "
        f"correlation length, which is {1 / report['beta']:.2g} with each column mapped onto [0, 1]"
    )


def _held_out(scores: HeldOut) -> str:
    return f"{scores['final']:.4f} ({scores['base']:.4f} for the base alone)"


def _shown(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _kinds(density: Density) -> Iterator[tuple[str, str]]:
    """Each kind that there is, with its columns."""
    remarks = {
        name: f" (point mass{'es' * (len(atoms) > 1)} at {listing(list(map(_shown, atoms)), 6)})"
        for name, atoms in density.atoms.items()
    } | {
        name: f" ({listing(list(map(_shown, levels)), 6)})"
        for name, levels in density.categories.items()
    }
    for kind in COLUMN_KINDS:
        if names := [name for name in density.columns if density.kinds[name] == kind]:
            yield kind, ", ".join(listing([name]) + remarks.get(name, "") for name in names)


def _empty_cells(report: Report) -> Iterator[tuple[str, str]]:
    if rows := report.get("incomplete_rows"):
        counts = [f"{n:,} in {listing([name])}" for name, n in report["empty_cells"].items() if n]
        dropped = report["settings"]["missing"] == "drop"
        fate = "dropped" if dropped else "used through the other columns"
        yield "empty cells", f"{', '.join(counts)}; {_count(rows, 'row')} {fate}"


def summary(density: Density, path: str) -> str:
    report = density.report
    lines = [
        f"wrote {path}: {_rows(report)}; {report['seconds']['total']:.2f} s on "
        + _count(report["ranks"], "rank"),
        _order(report),
        *map(": ".join, [*_kinds(density), *_empty_cells(report)]),
        f"method {report['method']}, base {report['base']}, "
        f"{_count(len(report['components']), 'component grid')}, "
        + "{} {:.3g}, beta {:.3g}, ".format(*_weight(report), report["beta"]) * _one_prior(report)
        + f"j {report['objective']:.6f}",
    ]
    if report["held_out"]:
        lines.append(f"held-out mean log density {_held_out(report['held_out'])}")
    return "\n".join(lines)


def _columns(density: Density) -> Iterator[str]:
    for name, sides, periodic in zip(
        density.columns, density.bounds, density.periodic, strict=True
    ):
        ends = ["" if side is None or math.isinf(side) else f"{side:g}" for side in sides]
        support = f" ({'periodic, ' * periodic}{':'.join(ends)})" if any(ends) else ""
        support *= name not in density.categories
        yield listing([name]) + support


def _facts(density: Density) -> Iterator[tuple[str, str]]:
    report = density.report
    yield "columns", ", ".join(_columns(density))
    yield from _kinds(density)
    if density.given or list(density.columns) != report["columns"]:
        given = ", ".join(listing([f"{name} = {_shown(at)}"]) for name, at in density.given.items())
        part = f"a conditional, given {given}," if given else "a marginal"
        yield "derived", f"{part} of the fit below, to {listing(report['columns'])}"
    if "divergence" in report:
        grid = f"method {report['method']} at level {report['settings']['level']}"
        yield "projection", f"of a known density, by the {grid}"
        yield "divergence", f"{report['divergence']:.3g} (Kullback–Leibler)"
        return
    yield "data", _rows(report)
    yield from _empty_cells(report)
    if "order" in report:  # the first release did not record it
        yield "order", _order(report)
    for warning in report.get("warnings", []):
        yield "warning", warning
    yield "base", f"{report['base']}: {_BASES[report['base']]}, which the grids correct"
    yield "method", f"{report['method']}: {_METHODS[report['method']]}"
    yield "smoothing", _smoothing(report)
    if scores := report["held_out"]:
        gain = scores["final"] - scores["base"]
        yield (
            "held-out",
            f"mean log density {_held_out(scores)}; the grids change it by {gain:+.4f}",
        )
    else:
        yield "held-out", "not measured, since the level, alpha and beta were all given"
    steps = f", with {_count(report['steps'], 'Newton step')} at the end" * bool(report["steps"])
    gap = "" if report["duality_gap"] is None else f"; duality gap {report['duality_gap']:.1e}"
    ended = "converged" if report["converged"] else "stopped at the resolution of the quadrature"
    yield "solve", f"{ended}{steps}; objective j {report['objective']:.6f}{gap}"
    check = {"sampled": "a standard error, from fresh points", "tensor": "against a finer rule"}
    yield (
        "normaliser",
        f"relative error {report['normaliser_error']:.1e} ({check[report['quadrature']]})",
    )
    seconds = report["seconds"]
    phases = ", ".join(f"{name} {time:.2f}" for name, time in seconds.items() if name != "total")
    ranks = _count(report["ranks"], "rank")
    yield "time", f"{seconds['total']:.2f} s on {ranks}, solver {report['solver']}: {phases}"


def _component_table(components: list[ComponentReport], basis: Basis) -> Iterator[str]:
    yield f"{_count(len(components), 'component grid')}; level l has 2^l cells along its column"
    table = [("levels", "functions", "coefficient", "objective", "steps", "rank", "seconds")]
    table += [
        (
            " ".join(map(str, c["levels"])),
            f"{basis.count(tuple(c['levels'])):,}",
            f"{c['coefficient']:.4f}",
            f"{c['objective']:.6f}",
            str(c["steps"]),
            str(c["rank"]),
            f"{c['seconds']:.3f}",
        )
        for c in components[:_MOST_LISTED]
    ]
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    for row in table:
        yield "".join(map(str.rjust, row, widths))
    if len(components) > _MOST_LISTED:
        yield f"  and {len(components) - _MOST_LISTED} more, which --json lists"


def explanation(density: Density) -> str:
    lines = [
        textwrap.fill(text, 100, initial_indent=f"{topic:12}", subsequent_indent=" " * 12)
        for topic, text in _facts(density)
    ]
    if components := density.report.get("components"):
        lines += ["", *_component_table(components, density.model.grids.basis)]
    return "\n".join(lines)

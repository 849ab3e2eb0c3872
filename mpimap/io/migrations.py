"""From each released layout of the model file to the next. Every step works on plain trees."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from mpimap.io.tree_file import Order
from mpimap.trees import Tree, listed

# Version 1's digest took the members of each group in this order.
_FIRST_ORDER = """
    joint report kept given given_values evidence base guide levels knots values slopes saturates
    log_normaliser normaliser_error columns product_weight charts name low high periodic to_unit
    warps mixture weights dofs means scales poles circular base_rows redundancy single_centres
    single_inflation pair_centres pair_inflation
""".split()  # noqa: SIM905


def digest_order(version: int) -> Order:
    if version == 1:
        return lambda name: int(name) if name.isdecimal() else _FIRST_ORDER.index(name)
    return str


def _name_family_and_kinds(base: Tree) -> None:
    base["fitted"] = True
    base["family"] = "student" if base["charts"] else "product"
    for column in listed(base["columns"]):
        column["kind"] = "periodic" if column.pop("periodic") else "continuous"


def _whole_evidence(old: Tree, report: Tree, levels: Any) -> Tree:
    """Version 1 left the rows' worth and the prior in the report. A tilt's prior counted too."""
    rows, tilt = report["effective_rows"], report.get("tilt") or report
    evidence = {
        "rows": rows,
        "base_rows": old.get("base_rows", rows),
        "redundancy": old.get("redundancy", 1.0),
        "levels": levels,
        "strengths": np.full(len(levels), report["strength"] ** 0.75 * tilt["strength"] ** 0.25),
        "betas": np.full(len(levels), float(tilt["beta"])),
        "orders": np.ones(len(levels), np.int64),
        "boundary": report["settings"]["boundary"],
    }
    if old and old["single_inflation"].size:
        evidence["inflation"] = {
            "single_centres": old["single_centres"],
            "singles": old["single_inflation"],
            "pair_centres": old["pair_centres"],
            "pairs": old["pair_inflation"],
        }
    return evidence


def _from_1(tree: Tree) -> Tree:
    for name in ("base", "guide"):
        if name in tree["joint"]:
            _name_family_and_kinds(tree["joint"][name])
    tree["joint"]["degree"] = 1
    report, evidence = json.loads(tree["report"]), tree.pop("evidence", {})
    if "effective_rows" in report:
        tree["evidence"] = _whole_evidence(evidence, report, tree["joint"]["levels"])
    return tree


_STEPS: dict[int, Callable[[Tree], Tree]] = {1: _from_1}
VERSION = len(_STEPS) + 1


def migrated(tree: Tree, version: int) -> Tree:
    for step in range(version, VERSION):
        tree = _STEPS[step](tree)
    return tree

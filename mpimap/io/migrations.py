"""From each released layout of the model file to the next. Every step works on plain trees."""

import json
from collections.abc import Callable
from math import comb
from typing import Any

import numpy as np

from mpimap.io.tree_file import Order
from mpimap.trees import Tree, listed, numbered

# Version 1's digest took the members of each group in this order.
_FIRST_ORDER = """
    joint report kept given given_values evidence base guide levels knots values slopes saturates
    log_normaliser normaliser_error columns product_weight charts name low high periodic to_unit
    warps mixture weights dofs means scales poles circular base_rows redundancy single_centres
    single_inflation pair_centres pair_inflation
""".split()  # noqa: SIM905
_FIRST_BINS = 64, 24  # the most that it had, for single columns and for pairs


def digest_order(version: int) -> Order:
    if version == 1:
        return lambda name: int(name) if name.isdecimal() else _FIRST_ORDER.index(name)
    return str


def _name_family_and_kinds(base: Tree) -> None:
    base["family"] = "student" if base["charts"] else "product"
    for column in listed(base["columns"]):
        column["kind"] = "periodic" if column.pop("periodic") else "continuous"


def _histograms(centres: Any, logs: Any, rows: float) -> Tree:
    """Version 1 kept no sums. It kept log(Σw² / Σw) in bins, relative to all rows'."""
    middles = (centres[:, 1:] + centres[:, :-1]) / 2
    return {
        "edges": np.pad(middles, [(0, 0), (1, 1)], constant_values=[(0, 0), (0, 1)]),
        "heaviness": np.float32((np.exp(logs) / rows).clip(1e-37).reshape(len(logs), -1)),
        "times": np.ones(len(logs), np.float32),
    }


def _all_histograms(old: Tree, dimension: int, rows: float) -> Tree:
    if old and old["single_inflation"].size:
        tables = [(old[f"{name}_centres"], old[f"{name}_inflation"]) for name in ("single", "pair")]
    else:  # the weights were equal
        tables = [
            (
                np.tile((np.arange(bins) + 0.5) / bins, (dimension, 1)),
                np.zeros((comb(dimension, axes), bins**axes)),
            )
            for axes, bins in enumerate(_FIRST_BINS, 1)
        ]
    return numbered(_histograms(*table, rows) for table in tables[:dimension])


def _whole_evidence(old: Tree, report: Tree, levels: Any) -> Tree:
    """Version 1 left the rows' worth and the prior in the report."""
    rows = report["effective_rows"]
    return {
        "rows": rows,
        "share": 1.0,
        "levels": levels,
        "strengths": np.full(len(levels), float(report["strength"])),
        "betas": np.full(len(levels), float(report["beta"])),
        "orders": np.ones(len(levels), np.int64),
        "boundary": report["settings"]["boundary"],
        "histograms": _all_histograms(old, levels.shape[1], rows),
    }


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

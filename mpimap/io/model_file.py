"""The model file's layout. Any change to it is a new version, with a step in `migrations`."""

import json
from math import comb
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.grids.basis import BASES
from mpimap.grids.levels import Level
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.io.atomic import PathLike
from mpimap.io.migrations import VERSION, digest_order, migrated
from mpimap.io.tree_file import Format
from mpimap.measures.measure import Measure
from mpimap.measures.product import Product
from mpimap.measures.student.blend import Blend
from mpimap.model.evidence import Evidence, Histograms
from mpimap.model.model import Model
from mpimap.model.record import Record
from mpimap.settings import CHOICES, MAX_COLUMNS, MAX_LEVEL
from mpimap.trees import ANY, Tree, array, listed, number, numbered, require

MODEL = Format("model", VERSION, digest_order)
_FAMILIES: dict[str, Any] = {"product": Product, "student": Blend}


def _model_tree(model: Model) -> Tree:
    return {
        "base": model.base.tree(),
        "guide": model.guide and model.guide.tree(),
        "degree": model.grids.basis.degree,
        "levels": model.grids.table,
        "values": model.values,
        "log_normaliser": model.log_normaliser,
        "normaliser_error": model.normaliser_error,
    }


def _measure(tree: Tree) -> Measure:
    measure = _FAMILIES[tree["family"]].of_tree(tree)
    require(0 < len(measure.columns) <= MAX_COLUMNS, f"it has {len(measure.columns)} columns")
    return measure


def _levels(tree: Tree, dimension: int) -> list[Level]:
    levels = array(tree, "levels", ANY, dimension, dtype=np.int64)
    in_range = ((levels >= 0) & (levels <= MAX_LEVEL)).all()
    require(len(levels) and in_range and levels.any(1).all(), "a grid's levels are invalid")
    return [tuple(level) for level in levels.tolist()]


def _model(tree: Tree) -> Model:
    base, guide = _measure(tree["base"]), _measure(tree["guide"]) if "guide" in tree else None
    kinds = [[column.kind for column in measure.columns] for measure in (base, guide or base)]
    require(kinds[0] == kinds[1], "the guide's columns are not the base's")
    levels, basis = _levels(tree, len(base.columns)), BASES[tree["degree"]]
    values = array(tree, "values", sum(map(basis.count, levels)))
    normaliser = number(tree, "log_normaliser"), number(tree, "normaliser_error")
    return Model(base, guide, Grids(levels, basis), values, *normaliser)


def _evidence_tree(evidence: Evidence) -> Tree:
    priors = list(evidence.priors.values())
    return {
        "rows": evidence.rows,
        "share": evidence.share,
        "levels": np.array(list(evidence.priors), np.int64),
        "strengths": np.array([prior.strength for prior in priors], float),
        "betas": np.array([prior.beta for prior in priors], float),
        "orders": np.array([prior.order for prior in priors], np.int64),
        "boundary": "zero" if "zero" in priors[0].ends else "free",
        "histograms": numbered(
            {name: getattr(own, name) for name in ("edges", "sums", "heaviness", "times", "waves")}
            for own in evidence.histograms
        ),
    }


def _histograms(tree: Tree, axes: int, dimension: int) -> Histograms:
    edges, sets = array(tree, "edges", dimension, ANY), comb(dimension, axes)
    bins = edges.shape[1] - 1
    require(sets and bins > 0 and (np.diff(edges) >= 0).all(), "a histogram's bins are invalid")

    def single(name: str, *shape: int) -> Floats:
        return array(tree, name, sets, *shape, dtype=np.float32)

    heaviness, times, cells = single("heaviness", ANY), single("times"), bins**axes
    sums = single("sums", cells) if "sums" in tree else None
    waves = array(tree, "waves", sets, cells, ANY, dtype=np.float16) if "waves" in tree else None
    whole = heaviness.shape[1] == cells or (heaviness.shape[1] == 1 and sums is not None)
    require(whole and (waves is None or waves.size), "a histogram lacks some of its cells")
    positive = min(heaviness.min(), times.min()) > 0 and (sums is None or sums.min() >= 0)
    require(positive, "a histogram is out of range")
    return Histograms(edges, sums, heaviness, times, waves)


def _priors(tree: Tree, model: Model) -> dict[Level, Prior]:
    require(tree["boundary"] in CHOICES["boundary"], "the boundary is unknown")
    ends = tuple("periodic" if c.periodic else tree["boundary"] for c in model.base.columns)
    levels, basis = _levels(tree, len(ends)), model.grids.basis
    strengths, betas = (array(tree, name, len(levels)) for name in ("strengths", "betas"))
    orders = array(tree, "orders", len(levels), dtype=np.int64)
    valid = (strengths > 0) & (betas > 0) & (orders >= 1) & (orders <= basis.degree)
    require(valid.all(), "a prior is invalid")
    each = zip(levels, strengths.tolist(), betas.tolist(), orders.tolist(), strict=True)
    return {
        level: Prior(strength, beta, ends, basis, order) for level, strength, beta, order in each
    }


def _evidence(tree: Tree, model: Model) -> Evidence:
    rows, share = (number(tree, name, above=0) for name in ("rows", "share"))
    stored, dimension = enumerate(listed(tree["histograms"]), 1), len(model.base.columns)
    histograms = [_histograms(own, axes, dimension) for axes, own in stored]
    require(histograms and share <= 1, "the evidence is invalid")
    return Evidence(rows, _priors(tree, model), histograms, share)


def _record(tree: Tree) -> Record:
    joint, report = _model(tree["joint"]), json.loads(tree["report"])
    require(isinstance(report, dict), "the report is not a JSON object")
    columns = joint.base.columns
    kept, given = (array(tree, name, ANY, dtype=np.int64).tolist() for name in ("kept", "given"))
    distinct = len({*kept, *given} & set(range(len(columns)))) == len(kept) + len(given)
    require(kept and distinct, "kept and given must name distinct columns")
    values = dict(zip(given, array(tree, "given_values", len(given)).tolist(), strict=True))
    for axis, value in values.items():
        require(columns[axis].low <= value <= columns[axis].high, "a given value is out of bounds")
    evidence = _evidence(tree["evidence"], joint) if "evidence" in tree else None
    return Record(joint, report, evidence, tuple(kept), values)


def write_model(path: PathLike, record: Record) -> None:
    tree = {
        "joint": _model_tree(record.joint),
        "report": json.dumps(record.report, default=lambda scalar: scalar.tolist()),
        "evidence": record.evidence and _evidence_tree(record.evidence),
        "kept": np.array(record.kept, np.int64),
        "given": np.array(list(record.given), np.int64),
        "given_values": np.array(list(record.given.values()), float),
    }
    MODEL.write(path, tree)


def read_model(path: PathLike) -> Record:
    version, tree = MODEL.read(path)
    try:
        return _record(migrated(tree, version))
    except KeyError as error:
        raise InputError(f"{path} is not a valid model: {error} is missing or unknown") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a valid model: {error}") from error

"""The model file, and the checks that make its contents safe for kernels that check no index."""

from typing import Any

import numpy as np

from mpimap.errors import InputError
from mpimap.grids.levels import node_count
from mpimap.io.atomic import PathLike
from mpimap.io.records import read_record, write_record
from mpimap.io.stored import Evidence, Stored
from mpimap.measures.student.blend import Base
from mpimap.measures.student.mixture import Mixture
from mpimap.measures.warp import Warp
from mpimap.model.model import Model
from mpimap.settings import MAX_COLUMNS, MAX_LEVEL

VERSION = 1
ANY = -1  # length of an axis


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _array(array: Any, name: str, *shape: int, dtype: type = np.float64) -> None:
    _require(isinstance(array, np.ndarray) and array.dtype == dtype, f"{name} has the wrong type")
    fits = all(wanted in (ANY, found) for wanted, found in zip(shape, array.shape, strict=False))
    _require(fits and array.ndim == len(shape), f"{name} has the wrong shape, {array.shape}")
    _require(np.isfinite(array).all(), f"{name} is not finite")


def _check_warp(warp: Warp) -> None:
    _array(warp.knots, "knots", ANY)
    _array(warp.values, "a warp's values", len(warp.knots))
    _array(warp.slopes, "slopes", len(warp.knots))
    rises = np.r_[np.diff(warp.knots), np.diff(warp.values), warp.slopes]
    _require(len(warp.knots) > 1 and (rises > 0).all(), "a warp does not increase")


def _check_mixture(mixture: Mixture, periodic: list[bool]) -> None:
    _array(mixture.weights, "weights", ANY)
    count, d = len(mixture.weights), len(periodic)
    _array(mixture.dofs, "dofs", count)
    _array(mixture.means, "means", count, d)
    _array(mixture.scales, "scales", count, d, d)
    _array(mixture.poles, "poles", count, d)
    _array(mixture.circular, "circular", d, dtype=bool)
    _require(mixture.circular.tolist() == periodic, "a mixture and the columns differ on periods")
    variances = np.diagonal(mixture.scales, axis1=1, axis2=2)
    positive = (np.c_[mixture.weights, mixture.dofs, variances] > 0).all()
    _require(count and positive, "a mixture's weights, dofs and variances must be positive")
    widths = np.sqrt(variances)
    least = np.linalg.eigvalsh(mixture.scales / widths[:, :, None] / widths[:, None]).min()
    _require(least > -1e-4, "a mixture's scale matrix is indefinite")


def _check_base(base: Base) -> None:
    d = len(base.columns)
    _require(0 < d <= MAX_COLUMNS, f"it has {d} columns")
    _require(0 < base.product_weight < np.inf, "product_weight is not positive")
    for column in base.columns:
        closed = column.high - column.low < np.inf
        _require(column.low < column.high and closed >= column.periodic, "bounds are invalid")
        _check_warp(column.to_unit)
        ends = column.to_unit.values[[0, -1]]
        _require(ends[0] >= 0 and ends[1] <= 1, "a column's map leaves the unit interval")
    for chart in base.charts:
        _require(len(chart.warps) == d, "a chart needs a warp for each column")
        for warp in chart.warps:
            _check_warp(warp)
        _check_mixture(chart.mixture, [column.periodic for column in base.columns])


def _check_model(model: Model) -> None:
    _check_base(model.base)
    if model.guide:
        _check_base(model.guide)
        supports = (
            [(c.low, c.high, c.periodic) for c in b.columns] for b in (model.base, model.guide)
        )
        _require(next(supports) == next(supports), "the guide's columns are not the base's")
    levels = model.levels
    _array(levels, "levels", ANY, len(model.base.columns), dtype=np.int64)
    in_range = ((levels >= 0) & (levels <= MAX_LEVEL)).all()
    _require(len(levels) and in_range and levels.any(1).all(), "a grid's levels are invalid")
    _array(model.values, "values", sum(map(node_count, levels.tolist())))
    numbers = [model.log_normaliser, model.normaliser_error]
    _require(np.isfinite(numbers).all(), "the normaliser is not finite")


def _check_evidence(evidence: Evidence, d: int) -> None:
    counts = evidence.base_rows, evidence.redundancy
    _require(all(0 < count < np.inf for count in counts), "the evidence's counts are invalid")
    _array(evidence.single_centres, "single_centres", d, ANY)
    _array(evidence.pair_centres, "pair_centres", d, ANY)
    fine, coarse = evidence.single_centres.shape[1], evidence.pair_centres.shape[1]
    _require(bool(fine) == bool(coarse), "the evidence lacks some of its bins")
    _array(evidence.single_inflation, "single_inflation", d, fine)
    _array(evidence.pair_inflation, "pair_inflation", d * (d - 1) // 2, coarse, coarse)


def _check(stored: Stored) -> None:
    _check_model(stored.joint)
    columns = stored.joint.base.columns
    _require(isinstance(stored.report, dict), "the report is not a JSON object")
    _array(stored.kept, "kept", ANY, dtype=np.int64)
    _array(stored.given, "given", ANY, dtype=np.int64)
    _array(stored.given_values, "given_values", len(stored.given))
    axes = [*stored.kept.tolist(), *stored.given.tolist()]
    distinct = len(set(axes) & set(range(len(columns)))) == len(axes)
    _require(len(stored.kept) and distinct, "kept and given must name distinct columns")
    for axis, value in zip(stored.given, stored.given_values, strict=True):
        _require(columns[axis].low <= value <= columns[axis].high, "a given value is out of bounds")
    if stored.evidence:
        _check_evidence(stored.evidence, len(columns))


def write_model(path: PathLike, stored: Stored) -> None:
    write_record(path, "model", VERSION, stored)


def read_model(path: PathLike) -> Stored:
    stored = read_record(path, "model", VERSION, Stored)
    try:
        _check(stored)
    except ValueError as error:
        raise InputError(f"{path} is not a valid model: {error}") from error
    return stored

"""From the estimator's arrays, frames and parameters to a source and a domain."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.errors import InputError
from mpimap.io.memory import ArraySource
from mpimap.io.readers.table import positional_name
from mpimap.io.source import Bounds
from mpimap.queries.arguments import places


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def as_rows(X: Any) -> Any:
    """X as an array or frame that can be cut into runs of rows. Neither is copied."""
    if not _is_frame(X):
        return check_array(X, ensure_all_finite=False, input_name="X")
    if 0 in X.shape:
        raise InputError(f"X is empty: its shape is {X.shape}")
    return X


class _FrameRows:
    """A pandas or Polars frame, converted a run of rows at a time."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __len__(self) -> int:
        return len(self._frame)

    def __getitem__(self, run: slice) -> Floats:
        part = self._frame[run]
        rows = np.empty(part.shape)
        for axis, name in enumerate(part.columns):
            values = np.asarray(part[name])
            try:
                if values.dtype.kind in "cmM":
                    raise TypeError(f"its type is {values.dtype}")
                rows[:, axis] = values
            except (TypeError, ValueError) as error:
                raise InputError(f"X, column {name!r} is not all real numbers: {error}") from None
        return rows


def _weights(values: Any, name: str, count: int) -> Floats:
    weights = np.asarray(values)
    if weights.shape != (count,) or weights.dtype.kind not in "biufO":
        raise InputError(
            f"{name} must hold one number for each of {count} rows, "
            f"but has the shape {weights.shape} and the type {weights.dtype}"
        )
    return weights


def _weighting(sample_weight: Any, log_weight: Any) -> tuple[str | None, Any]:
    if log_weight is None:
        return (None if sample_weight is None else "sample_weight"), sample_weight
    if sample_weight is not None:
        raise InputError("give sample_weight or log_weight, not both")
    return "log_weight", log_weight


def _source(
    rows: Any, weight_name: str | None, weights: Any, names: Sequence[str], first: int
) -> ArraySource:
    weights = weight_name and _weights(weights, weight_name, len(rows))
    rows = _FrameRows(rows) if _is_frame(rows) else rows
    source = ArraySource(rows, weights, names, first)
    source.weight_name, source.weights_are_logs = weight_name, weight_name == "log_weight"
    return source


def source_of(rows: Any, sample_weight: Any, log_weight: Any, names: Sequence[str]) -> ArraySource:
    return _source(rows, *_weighting(sample_weight, log_weight), names, 0)


def shared_source(
    X: Any, sample_weight: Any, log_weight: Any, names_of: Callable[[Any], Any], pool: Pool
) -> ArraySource:
    """This rank's part of the rows of all ranks. Collective."""
    idle = pool.size > 1 and (X is None or np.shape(X)[:1] == (0,))
    rows: Any = np.empty((0, 0)) if idle else as_rows(X)
    weight_name, weights = _weighting(sample_weight, log_weight)
    layout = tuple(rows.columns) if _is_frame(rows) else rows.shape[1]
    shares = pool.gather((len(rows), rows[:1], layout, weight_name))
    busy = [(rank, *share[1:]) for rank, share in enumerate(shares) if share[0]]
    if not busy:
        raise InputError("X has no rows on any rank")
    leader, head, layout, weight_name = busy[0]
    for rank, _, other_layout, other_name in busy:
        both = f"ranks {leader} and {rank}"
        if other_layout != layout:
            raise InputError(f"{both} differ in the columns of X: {layout} and {other_layout}")
        if other_name != weight_name:
            raise InputError(f"{both} differ in their weights: {weight_name} and {other_name}")
    names = names_of(head)
    names = [positional_name(axis) for axis in range(head.shape[1])] if names is None else names
    first = sum(share[0] for share in shares[: pool.rank])
    return _source(rows, weight_name, [] if idle else weights, list(map(str, names)), first)


def _axes(names: Sequence[str], keys: Any, parameter: str) -> list[int]:
    try:
        return places(names, keys)
    except InputError as error:
        raise InputError(f"{parameter}: {error}") from None


def _is_pair(value: Any) -> bool:
    sized = isinstance(value, Sequence | np.ndarray) and len(value) == 2
    return sized and all(side is None or isinstance(side, Real) for side in value)


def _bounds(bounds: Any, names: Sequence[str]) -> dict[int, Bounds]:
    if bounds is None:
        return {}
    if _is_pair(bounds):
        bounds = [bounds] * len(names)
    if not isinstance(bounds, Mapping):
        if not (isinstance(bounds, Sequence | np.ndarray) and len(bounds) == len(names)):
            raise InputError(
                f"bounds must hold one (low, high) for each of {len(names)} columns, not {bounds!r}"
            )
        bounds = dict(enumerate(bounds))
    for key, pair in bounds.items():
        if pair is not None and not _is_pair(pair):
            raise InputError(f"the bounds of column {key!r} must be (low, high), not {pair!r}")
    pairs = [(None, None) if pair is None else (pair[0], pair[1]) for pair in bounds.values()]
    return dict(zip(_axes(names, bounds, "bounds"), pairs, strict=True))


def domain_of(source: ArraySource, bounds: Any, periodic: Any) -> Domain:
    axes = [] if periodic is None else _axes(source.names, periodic, "periodic")
    return Domain.of(source, _bounds(bounds, source.names), axes)

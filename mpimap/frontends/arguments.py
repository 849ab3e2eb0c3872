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
from mpimap.io.readers.frames import FrameRows, is_frame, keys_of
from mpimap.io.readers.labels import Coder, levels_by_place
from mpimap.io.readers.table import positional_name
from mpimap.io.source import Bounds
from mpimap.queries.arguments import places
from mpimap.queries.density import Density


def as_rows(X: Any) -> Any:
    """X as an array or frame that can be cut into runs of rows. Neither is copied."""
    if is_frame(X) or (isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1):
        if 0 in X.shape:
            raise InputError(f"X is empty: its shape is {X.shape}")
        return X
    rows = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if rows.dtype.kind in "SU" and not isinstance(X, np.ndarray):
        return np.array(X, object)  # beside text, a list's numbers would become text too
    return X if np.ma.isMaskedArray(X) else rows


def head_of(rows: Any) -> Any:
    """A first row, in which scikit-learn can find the columns."""
    if is_frame(rows) or not rows.dtype.names:
        return rows[:1]
    import polars

    return polars.DataFrame({name: [0] for name in rows.dtype.names})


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


def _source(rows: FrameRows, weight_name: str | None, weights: Any) -> ArraySource:
    source = ArraySource(rows, weights, rows.names, rows.first)
    source.weight_name, source.weights_are_logs = weight_name, weight_name == "log_weight"
    source.categories = levels_by_place(rows.names, rows.coders)
    return source


def source_of(rows: Any, sample_weight: Any, log_weight: Any, density: Density) -> ArraySource:
    """Rows with a density's columns and levels."""
    weight_name, weights = _weighting(sample_weight, log_weight)
    frame = FrameRows(rows, density.columns)
    frame.coders = {name: Coder(levels) for name, levels in density.categories.items()}
    return _source(frame, weight_name, weight_name and _weights(weights, weight_name, len(rows)))


def shared_source(
    X: Any,
    sample_weight: Any,
    log_weight: Any,
    kinds: Any,
    names_of: Callable[[Any], Any],
    pool: Pool,
) -> ArraySource:
    """This rank's part of the rows of all ranks. Collective."""
    idle = pool.size > 1 and (X is None or np.shape(X)[:1] == (0,))
    rows: Any = np.empty((0, 0)) if idle else as_rows(X)
    weight_name, weights = _weighting(sample_weight, log_weight)
    layout = keys_of(rows) if is_frame(rows) or rows.dtype.names else rows.shape[1]
    shares = pool.gather((len(rows), head_of(rows), layout, weight_name))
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
    frame = FrameRows(rows, list(map(str, names)), first)
    weights = weight_name and _weights([] if idle else weights, weight_name, len(rows))
    weighty: Any = (
        None if weights is None else weights != (-np.inf if log_weight is not None else 0)
    )
    frame.find_labels(_kinds(kinds, frame.names), weighty, pool)
    return _source(frame, weight_name, weights)


def _axes(names: Sequence[str], keys: Any, parameter: str) -> list[int]:
    try:
        return places(names, keys)
    except InputError as error:
        raise InputError(f"{parameter}: {error}") from None


def _is_pair(value: Any) -> bool:
    sized = isinstance(value, Sequence | np.ndarray) and len(value) == 2
    return sized and all(side is None or isinstance(side, Real) for side in value)


def _kinds(kinds: Any, names: Sequence[str]) -> dict[int, str]:
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise InputError(f"kinds must be a dict, such as {{'a': 'category'}}, not {kinds!r}")
    return dict(zip(_axes(names, kinds, "kinds"), kinds.values(), strict=True))


def _bounds(bounds: Any, source: ArraySource) -> dict[int, Bounds]:
    names = source.names
    if bounds is None:
        return {}
    if _is_pair(bounds):
        bounds = [None if levels else bounds for levels in source.categories]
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


def domain_of(source: ArraySource, bounds: Any, periodic: Any, kinds: Any) -> Domain:
    axes = [] if periodic is None else _axes(source.names, periodic, "periodic")
    return Domain.of(source, _bounds(bounds, source), axes, _kinds(kinds, source.names))

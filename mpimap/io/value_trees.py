"""mpimap's dataclasses, with the containers and arrays in them, as trees. Nothing is pickled.

A tree has an outline in JSON and two long arrays, since HDF5 is slow with many small ones.
"""

import json
import math
import sys
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from mpimap.trees import Tree

_STORES = {"reals": np.float64, "integers": np.int64}
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "list": list, "dict": dict}


def _store_of(dtype: np.dtype[Any]) -> str:
    if dtype.kind not in "fiub":
        raise TypeError(f"an array of {dtype} cannot be saved")
    return "reals" if dtype.kind == "f" else "integers"


def as_tree(whole: Any) -> Tree:
    stores: dict[str, list[Any]] = {name: [np.empty(0, kind)] for name, kind in _STORES.items()}

    def outline(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            order: Any = "F" if np.isfortran(np.asarray(value)) else "C"
            store = _store_of(value.dtype)
            stores[store].append(np.ravel(value, order).astype(_STORES[store], copy=False))
            return ["array", value.dtype.str, value.shape, order]
        if is_dataclass(value):
            members = {field.name: outline(getattr(value, field.name)) for field in fields(value)}
            return ["class", type(value).__module__, type(value).__name__, members]
        if isinstance(value, dict):
            return ["dict", *map(outline, value.items())]
        if isinstance(value, tuple | list):
            return [type(value).__name__, *map(outline, value)]
        return value

    text = json.dumps(outline(whole))
    return {"outline": text} | {name: np.concatenate(parts) for name, parts in stores.items()}


def from_tree(tree: Tree) -> Any:
    """It builds only dataclasses of mpimap's own modules, so a file can run nothing else."""
    unread = {name: tree[name] for name in _STORES}

    def array(code: str, shape: list[int], order: Any) -> Any:
        store = _store_of(np.dtype(code))
        own, unread[store] = np.split(unread[store], [math.prod(shape)])
        return own.astype(code).reshape(shape, order=order)[()]

    def instance(module: str, name: str, members: dict[str, Any]) -> Any:
        kind = getattr(sys.modules[module], name)
        if not (isinstance(kind, type) and is_dataclass(kind) and module.startswith("mpimap.")):
            raise TypeError(f"{name} has no place in it")
        return kind(**{name: value(member) for name, member in members.items()})

    def value(outline: Any) -> Any:
        if not isinstance(outline, list):
            return outline
        kind, *parts = outline
        if kind == "array":
            return array(*parts)
        if kind == "class":
            return instance(*parts)
        return _CONTAINERS[kind](map(value, parts))

    return value(json.loads(tree["outline"]))

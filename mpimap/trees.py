"""Plain trees of named values, as files hold them, and checked access to their leaves.

A leaf is a number, a text or an array. A list is a tree whose names are 0, 1 and so on.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mpimap.arrays import Floats

Tree = dict[str, Any]
ANY = -1  # length of an axis


def numbered(items: Iterable[Any]) -> Tree:
    return {str(number): item for number, item in enumerate(items)}


def listed(tree: Tree) -> list[Any]:
    return [tree[str(number)] for number in range(len(tree))]


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def array(tree: Tree, name: str, *shape: int, dtype: type = np.float64) -> Floats:
    """Compiled kernels check no index, so every array from a file passes through here."""
    found = tree[name]
    require(isinstance(found, np.ndarray) and found.dtype == dtype, f"{name} has the wrong type")
    fits = all(wanted in (ANY, length) for wanted, length in zip(shape, found.shape, strict=False))
    require(fits and found.ndim == len(shape), f"{name} has the wrong shape, {found.shape}")
    require(np.isfinite(found).all(), f"{name} is not finite")
    return found


def number(tree: Tree, name: str, above: float = -np.inf) -> float:
    require(above < float(tree[name]) < np.inf, f"{name} is out of range")
    return float(tree[name])

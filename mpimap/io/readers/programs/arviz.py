"""ArviZ's NetCDF files, whose variables have the axes chain, draw and any others."""

import itertools
import math
from dataclasses import replace

import h5py
import numpy as np

from mpimap.errors import InputError
from mpimap.io.readers.array_table import ArrayTable, Field, Store, column_of
from mpimap.io.readers.programs.netcdf import is_bare_dimension, is_coordinate
from mpimap.io.readers.table import MOST_COLUMNS

DEFAULT_GROUP = "posterior"
_AXES = ("chain", "draw")


def recognises(group: h5py.Group) -> bool:
    if any(getattr(group.get(axis), "ndim", None) != 1 for axis in _AXES):
        return False
    return any(getattr(node, "ndim", 0) > 1 for node in group.values())


def read(path: str, label: str, store: Store, group: h5py.Group) -> list[ArrayTable]:
    """A table for each chain, so that each loses its own burn-in."""
    chains, draws = (len(group[axis]) for axis in _AXES)
    variables = {}
    for name, node in group.items():
        if isinstance(node, h5py.Dataset) and node.ndim > 1 and not is_coordinate(node):
            axes = tuple(scales[0].name.rpartition("/")[2] for scales in node.dims if scales)
            if axes[:2] == _AXES or (not axes and node.shape[:2] == (chains, draws)):
                variables[name] = node
            elif set(_AXES) <= set(axes):
                raise InputError(f"{label}: {name!r} has the axes {axes}; put chain and draw first")
    if not chains or sum(math.prod(node.shape[2:]) for node in variables.values()) > MOST_COLUMNS:
        raise InputError(f"{label}: needs at least one chain, and at most {MOST_COLUMNS} columns")

    tables: list[ArrayTable] = [_Chain(path, label, store, draws, k) for k in range(chains)]
    tables[0].notes.append(f"{chains} chain{'s' * (chains > 1)} of {draws} draws")
    for name, node in variables.items():
        whole = Field.of(node.name, node)
        keys = itertools.product(*(_keys(node, axis) for axis in range(2, node.ndim)))
        for key, part in zip(keys, np.ndindex(node.shape[2:]), strict=True):
            element, field = name + f"[{','.join(key)}]" * bool(key), replace(whole, part=part)
            for table in tables:
                table.add(column_of(element, node.dtype), field, node)
    return tables


def _keys(variable: h5py.Dataset, axis: int) -> list[str]:
    """The coordinates along an axis, by which ArviZ names a vector's elements."""
    length = variable.shape[axis]
    for scale in variable.dims[axis].values():
        if not is_bare_dimension(scale):
            is_text = h5py.check_string_dtype(scale.dtype)
            keys = list(map(str, (scale.asstr("utf-8") if is_text else scale)[()]))
            if len(set(keys)) == length:
                return keys
    return list(map(str, range(length)))


class _Chain(ArrayTable):
    kind = "ArviZ"
    burn_in_unit = "draws"

    def __init__(self, path: str, label: str, store: Store, draws: int, chain: int) -> None:
        super().__init__(path, label, store, draws, named=True)
        self.lead = (chain,)

    def locate(self, position: int) -> str:
        return f"chain {self.lead[0]}, draw {position} (counting from 0)"

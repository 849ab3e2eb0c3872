"""HDF5 files: finding the table that is meant, and emcee's chains."""

import posixpath
from functools import partial

import h5py

from mpimap.errors import InputError
from mpimap.io.readers.array_table import (
    ArrayTable,
    Store,
    choices_among,
    only_choice,
    table_of_array,
    table_of_group,
)
from mpimap.io.readers.openpmd import is_species, table_of_species
from mpimap.io.readers.table import Table, listing


def open_hdf5(path: str, inner: str) -> Table:
    # Without locks, as cluster file systems often lack them and a sampler may still be writing.
    store = partial(h5py.File, path, "r", locking=False)
    with store() as file:
        key = posixpath.normpath("/" + inner.lstrip("/"))
        if key not in file:
            tables = listing(_choices(file, "/", set()))
            raise InputError(f"{path}: nothing at {key}; its tables are {tables or 'none'}")
        if isinstance(file[key], h5py.Group):
            choices = _choices(file, key, set())
            if not (inner and key in choices):
                key = only_choice(path, choices, _members(file, key))
        label = path if key == "/" else f"{path}:{key}"
        node, parent = file[key], posixpath.dirname(key)
        if isinstance(node, h5py.Dataset):
            if _is_emcee(file[parent]) and posixpath.basename(key) == "chain":
                return _EmceeTable(path, label, store, file[parent])
            return table_of_array(path, label, store, key, _members(file, parent))
        if _is_emcee(node):
            return _EmceeTable(path, label, store, node)
        if is_species(node):
            return table_of_species(path, label, store, node)
        return table_of_group(path, label, store, _members(file, key))


def _members(file: h5py.File, key: str) -> dict[str, h5py.Dataset]:
    return {
        posixpath.join(key, name): node
        for name, node in file[key].items()
        if isinstance(node, h5py.Dataset) and node.shape is not None
    }


def _choices(file: h5py.File, key: str, visited: set[h5py.Group]) -> list[str]:
    group = file[key]
    if group in visited:  # links can form a cycle
        return []
    visited.add(group)
    if _is_emcee(group) or is_species(group):
        return [key]
    choices = choices_among(key, _members(file, key))
    for name, node in group.items():
        if isinstance(node, h5py.Group):
            choices += _choices(file, posixpath.join(key, name), visited)
    return choices


def _is_emcee(group: h5py.Group) -> bool:
    return "iteration" in group.attrs and getattr(group.get("chain"), "ndim", None) == 3


class _EmceeTable(ArrayTable):
    """All walkers of one step, then of the next. Steps past `iteration` are only reserved."""

    kind = "emcee"
    burn_in_unit = "steps"

    def __init__(self, path: str, label: str, store: Store, group: h5py.Group) -> None:
        chain = group["chain"]
        reserved, self.rows_per_step, _ = chain.shape
        steps = min(int(group.attrs["iteration"]), reserved)
        super().__init__(path, label, store, steps, named=False)
        self.rows = steps * self.rows_per_step
        self.notes.append(f"{steps} steps of {self.rows_per_step} walkers")
        self.add_positional(chain.name, chain)

    def locate(self, position: int) -> str:
        step, walker = divmod(position, self.rows_per_step)
        return f"step {step}, walker {walker} (counting from 0)"

"""HDF5 files: finding the table that is meant."""

import os
import posixpath
from contextlib import suppress
from functools import partial
from types import ModuleType

import h5py

from mpimap.errors import InputError
from mpimap.io.readers.array_table import (
    ArrayTable,
    choices_among,
    only_choice,
    table_of_array,
    table_of_group,
)
from mpimap.io.readers.programs import arviz, emcee, netcdf, openpmd
from mpimap.io.readers.table import listing


def _open(path: str) -> h5py.File:
    # Without locks, as cluster file systems often lack them and a sampler may still be writing.
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        # Within one process, HDF5 opens a file again only in the way that it is open already.
        for handle in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
            with suppress(OSError):
                if os.path.samefile(handle.name, path):
                    return h5py.File(handle.reopen())
        # A writer in SWMR mode admits only readers in that mode. They retry damage for hours.
        if "already open for write" not in str(error):
            raise
    return h5py.File(path, "r", locking=False, swmr=True)


def open_hdf5(path: str, inner: str) -> list[ArrayTable]:
    store = partial(_open, path)
    with store() as file:
        key = _key_meant(path, inner, file)
        label = path if key == "/" else f"{path}:{key}"
        node, parent = file[key], posixpath.dirname(key)
        if posixpath.basename(key) == "chain" and emcee.recognises(file[parent]):
            node = file[parent]
        if "pandas_type" in node.attrs or "pandas_type" in file[parent].attrs:
            raise InputError(
                f"{label}: is in pandas' own HDF5 layout, which mpimap does not read; "
                "save the frame with to_parquet or to_csv"
            )
        if isinstance(node, h5py.Dataset):
            tables = [table_of_array(path, label, store, key, _members(file, parent))]
        elif program := _program_of(node):
            tables = program.read(path, label, store, node)
        else:
            tables = [table_of_group(path, label, store, _members(file, key))]
        for table in tables:
            table.allow_growth(file)
        return tables


def _key_meant(path: str, inner: str, file: h5py.File) -> str:
    key = posixpath.normpath("/" + inner.lstrip("/"))
    if key not in file:
        tables = listing(_choices(file, "/", set()))
        raise InputError(f"{path}: nothing at {key}; its tables are {tables or 'none'}")
    if not isinstance(file[key], h5py.Group):
        return key
    choices = _choices(file, key, set())
    if inner and key in choices:
        return key
    posterior = posixpath.join(key, arviz.DEFAULT_GROUP)
    if posterior in choices and _program_of(file[posterior]) is arviz:
        return posterior
    return only_choice(path, choices, _members(file, key))


def _program_of(node: h5py.HLObject) -> ModuleType | None:
    programs = (emcee, openpmd, arviz) if isinstance(node, h5py.Group) else ()
    return next((program for program in programs if program.recognises(node)), None)


def _members(file: h5py.File, key: str) -> dict[str, h5py.Dataset]:
    return {
        posixpath.join(key, name): node
        for name, node in file[key].items()
        if isinstance(node, h5py.Dataset)
        and node.shape is not None
        and not netcdf.is_bare_dimension(node)
    }


def _choices(file: h5py.File, key: str, visited: set[h5py.Group]) -> list[str]:
    group = file[key]
    if group in visited:  # links can form a cycle
        return []
    visited.add(group)
    if _program_of(group) or "pandas_type" in group.attrs:
        return [key]
    choices = choices_among(key, _members(file, key))
    for name, node in group.items():
        if isinstance(node, h5py.Group):
            choices += _choices(file, posixpath.join(key, name), visited)
    return choices

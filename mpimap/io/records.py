"""Trees of dataclasses as HDF5 files. Nothing is pickled, and a digest covers every value."""

import hashlib
import io
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import h5py
import numpy as np

from mpimap.errors import InputError
from mpimap.io.atomic import PathLike, replacing

Record = TypeVar("Record")


def _store(group: Any, name: str, value: Any, digest: Any) -> None:
    """Arrays and texts become data sets, numbers attributes, and all else groups."""
    if value is None:
        return
    if isinstance(value, dict):
        value = json.dumps(value)
    if isinstance(value, str):
        value = np.frombuffer(value.encode(), np.uint8)
    if is_dataclass(value):
        child = group.create_group(name)
        for field in fields(value):
            _store(child, field.name, getattr(value, field.name), digest)
    elif isinstance(value, tuple | list):
        child = group.create_group(name)
        for number, item in enumerate(value):
            _store(child, str(number), item, digest)
    else:
        (group if isinstance(value, np.ndarray) else group.attrs)[name] = value
        _absorb(digest, name, value)


def _absorb(digest: Any, name: str, value: Any) -> None:
    digest.update(f"{name}{np.shape(value)}".encode() + np.asarray(value, "<f8").tobytes())


def _fetch(group: Any, name: str, kind: Any, digest: Any, budget: int) -> Any:
    origin = get_origin(kind) or kind
    if type(None) in get_args(kind) and origin in (Union, UnionType):
        present = name in group or name in group.attrs
        return _fetch(group, name, get_args(kind)[0], digest, budget) if present else None
    if isinstance(kind, type) and is_dataclass(kind):
        child, hints = group[name], get_type_hints(kind)
        return kind(*(_fetch(child, f.name, hints[f.name], digest, budget) for f in fields(kind)))
    if origin in (tuple, list):
        child, item = group[name], get_args(kind)[0]
        count = len(child) + len(child.attrs)
        return origin(_fetch(child, str(k), item, digest, budget) for k in range(count))
    if kind in (bool, int, float):
        value = kind(group.attrs[name])
    elif (stored := group[name]).nbytes > 1000 * budget:
        raise ValueError(f"{name} claims more data than the file can hold")
    else:
        value = stored[()]
    _absorb(digest, name, value)
    if origin in (str, dict):
        text = value.tobytes().decode()
        return json.loads(text) if origin is dict else text
    return value


def write_record(path: PathLike, kind: str, version: int, record: Any) -> None:
    """Atomically. The file is built in memory, since HDF5 does not survive a full disk."""
    image, digest = io.BytesIO(), hashlib.sha256()
    # From this version on, HDF5 checksums its own metadata.
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        _store(file, kind, record, digest)
        file.attrs["format"] = np.bytes_(f"mpimap {kind}")
        file.attrs["version"] = version
        file.attrs["sha256"] = np.bytes_(digest.hexdigest())
    with replacing(path) as draft:
        draft.write_bytes(image.getbuffer())


def read_record(path: PathLike, kind: str, version: int, shape: type[Record]) -> Record:
    digest = hashlib.sha256()
    try:
        size = Path(path).stat().st_size
        if not h5py.is_hdf5(path):
            raise InputError(f"{path} is not an mpimap {kind} file: it is not HDF5")
        with h5py.File(path, "r", locking=False) as file:
            if str(file.attrs.get("format")) != str(np.bytes_(f"mpimap {kind}")):
                raise InputError(f"{path} is not an mpimap {kind} file")
            if (found := int(file.attrs["version"])) > version:
                raise InputError(
                    f"{path} has format version {found}, and this mpimap reads up to {version}; "
                    "upgrade mpimap"
                )
            record = _fetch(file, kind, shape, digest, size)
            if file.attrs["sha256"] != digest.hexdigest().encode():
                raise ValueError("its contents do not match their digest")
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise InputError(f"{path} is a damaged or truncated {kind} file: {error}") from error
    return record

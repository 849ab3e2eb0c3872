"""Trees of dataclasses as HDF5 files. Nothing is pickled, and a digest covers every value."""

import hashlib
import io
import json
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import h5py
import numpy as np

from mpimap.errors import InputError
from mpimap.io.atomic import PathLike, replacing

Record = TypeVar("Record")

_DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError, OverflowError)
_LEAST_MEMBER_BYTES = 16
_hints = cache(get_type_hints)


def _store(group: Any, name: str, value: Any, digest: Any) -> None:
    """Arrays and texts become data sets, numbers attributes, and all else groups."""
    if value is None:
        return
    if isinstance(value, dict):
        value = json.dumps(value, default=lambda number: number.tolist())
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


class _Reader:
    """Takes only what lies in the file itself, and no more bytes in all than it has."""

    def __init__(self, size: int) -> None:
        self.digest, self._bytes_left = hashlib.sha256(), size

    def _open(self, group: Any, name: str) -> Any:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"{group.name}/{name} is missing")
        member = group[name]
        if isinstance(member, h5py.Dataset):
            if (
                member.dtype.kind not in "fiub"
                or member.is_virtual
                or member.external
                or member.chunks
            ):
                raise ValueError(f"{member.name} is not a plain array of numbers")
            self._bytes_left -= member.nbytes
        self._bytes_left -= _LEAST_MEMBER_BYTES
        if self._bytes_left < 0:
            raise ValueError(f"{member.name} claims more data than the file can hold")
        return member

    def fetch(self, group: Any, name: str, kind: Any) -> Any:
        origin = get_origin(kind) or kind
        if type(None) in get_args(kind) and origin in (Union, UnionType):
            present = name in group or name in group.attrs
            return self.fetch(group, name, get_args(kind)[0]) if present else None
        if isinstance(kind, type) and is_dataclass(kind):
            child, hints = self._open(group, name), _hints(kind)
            return kind(*(self.fetch(child, f.name, hints[f.name]) for f in fields(kind)))
        if origin in (tuple, list):
            child, item = self._open(group, name), get_args(kind)[0]
            count = len(child) + len(child.attrs)
            return origin(self.fetch(child, str(k), item) for k in range(count))
        number = kind in (bool, int, float)
        value = kind(group.attrs[name]) if number else self._open(group, name)[()]
        _absorb(self.digest, name, value)
        if origin in (str, dict):
            text = value.tobytes().decode()
            return json.loads(text) if origin is dict else text
        return value


def _tag(kind: str) -> np.bytes_:
    return np.bytes_(f"mpimap {kind}")


def _is_tagged(file: Any, kind: str) -> bool:
    return str(file.attrs.get("format")) == str(_tag(kind))


def is_record(path: PathLike, kind: str) -> bool:
    """By its tag alone, so a damaged or a newer record is one too."""
    with suppress(OSError), h5py.File(path, "r", locking=False) as file:
        return _is_tagged(file, kind)
    return False


def write_record(path: PathLike, kind: str, version: int, record: Any) -> None:
    """Atomically. The file is built in memory, since HDF5 does not survive a full disk."""
    image, digest = io.BytesIO(), hashlib.sha256()
    # From this version on, HDF5 checksums its own metadata.
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        _store(file, kind, record, digest)
        file.attrs["format"] = _tag(kind)
        file.attrs["version"] = version
        file.attrs["sha256"] = np.bytes_(digest.hexdigest())
    with replacing(path) as draft:
        draft.write_bytes(image.getbuffer())


def read_record(path: PathLike, kind: str, version: int, shape: type[Record]) -> Record:
    try:
        reader = _Reader(Path(path).stat().st_size)
        if not h5py.is_hdf5(path):
            raise InputError(f"{path} is not an mpimap {kind} file: it is not HDF5")
        with h5py.File(path, "r", locking=False) as file:
            if not _is_tagged(file, kind):
                raise InputError(f"{path} is not an mpimap {kind} file")
            if (found := int(file.attrs["version"])) > version:
                raise InputError(
                    f"{path} has format version {found}, and this mpimap reads up to {version}; "
                    "upgrade mpimap"
                )
            record = reader.fetch(file, kind, shape)
            if file.attrs["sha256"] != reader.digest.hexdigest().encode():
                raise ValueError("its contents do not match their digest")
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is a damaged or truncated {kind} file: {error}") from error
    return record

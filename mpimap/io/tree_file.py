"""Trees as HDF5 files. Nothing is pickled, and a digest covers every leaf."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpimap.errors import InputError
from mpimap.io.atomic import PathLike, replacing
from mpimap.trees import Tree

_DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError, OverflowError)
_LEAST_MEMBER_BYTES = 16

Order = Callable[[str], Any]  # sorts a tree's names for the digest


def _as_stored(leaf: Any) -> Any:
    return np.frombuffer(leaf.encode(), np.uint8) if isinstance(leaf, str) else leaf


def _leaves(tree: Tree, order: Order) -> Iterator[tuple[str, Any]]:
    for name in sorted(tree, key=order):
        if isinstance(tree[name], dict):
            yield from _leaves(tree[name], order)
        elif tree[name] is not None:
            yield name, _as_stored(tree[name])


def _digest(tree: Tree, order: Order) -> bytes:
    digest = hashlib.sha256()
    for name, leaf in _leaves(tree, order):
        digest.update(f"{name}{np.shape(leaf)}".encode() + np.asarray(leaf, "<f8").tobytes())
    return digest.hexdigest().encode()


def _store(group: Any, tree: Tree) -> None:
    """Arrays and texts become data sets, numbers attributes, and trees groups."""
    for name, value in tree.items():
        if isinstance(value, dict):
            _store(group.create_group(name), value)
        elif value is not None:
            leaf = _as_stored(value)
            (group if isinstance(leaf, np.ndarray) else group.attrs)[name] = leaf


@contextmanager
def _open(path: PathLike) -> Iterator[Any]:
    """Through a stream, so that it does not matter who else has the file open, or how."""
    with open(path, "rb") as stream, h5py.File(stream, "r") as file:
        yield file


class _Reader:
    """Takes only what lies in the file itself, and no more bytes in all than it has."""

    def __init__(self, size: int) -> None:
        self._bytes_left = size

    def member(self, group: Any, name: str) -> Any:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"{group.name}/{name} is missing")
        member = group[name]
        is_array = isinstance(member, h5py.Dataset)
        if is_array and (
            member.dtype.kind not in "fiub" or member.is_virtual or member.external or member.chunks
        ):
            raise ValueError(f"{member.name} is not a plain array of numbers")
        self._bytes_left -= _LEAST_MEMBER_BYTES + (member.nbytes if is_array else 0)
        if self._bytes_left < 0:
            raise ValueError(f"{member.name} claims more data than the file can hold")
        if is_array:
            return member[()].tobytes().decode() if member.dtype == np.uint8 else member[()]
        numbers = {key: value.item() for key, value in member.attrs.items()}
        return numbers | {key: self.member(member, key) for key in member}


@dataclass(frozen=True)
class Format:
    kind: str  # names the file's one group, and the file in messages
    version: int
    order: Callable[[int], Order] = lambda version: str

    @property
    def _tag(self) -> np.bytes_:
        return np.bytes_(f"mpimap {self.kind}")

    def _is_tagged(self, file: Any) -> bool:
        return str(file.attrs.get("format")) == str(self._tag)

    def recognises(self, path: PathLike) -> bool:
        """By the tag alone, so a damaged or a newer file is recognised too."""
        with suppress(*_DAMAGE), _open(path) as file:
            return self._is_tagged(file)
        return False

    def write(self, path: PathLike, tree: Tree) -> None:
        """Atomically. The file is built in memory, since HDF5 does not survive a full disk."""
        image = io.BytesIO()
        # From this version on, HDF5 checksums its own metadata.
        with h5py.File(image, "w", libver=("v110", "v110")) as file:
            _store(file, {self.kind: tree})
            file.attrs["format"], file.attrs["version"] = self._tag, self.version
            file.attrs["sha256"] = np.bytes_(_digest(tree, self.order(self.version)))
        with replacing(path) as draft:
            draft.write_bytes(image.getbuffer())

    @contextmanager
    def _opened(self, path: PathLike) -> Iterator[Any]:
        try:
            Path(path).stat()
            if not h5py.is_hdf5(path):
                raise InputError(f"{path} is not an mpimap {self.kind} file: it is not HDF5")
            with _open(path) as file:
                yield file
        except InputError:
            raise
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except _DAMAGE as error:
            raise InputError(
                f"{path} is a damaged or truncated {self.kind} file: {error}"
            ) from error

    def read(self, path: PathLike) -> tuple[int, Tree]:
        """The file's own version, which is no newer than this one, and its tree."""
        with self._opened(path) as file:
            if not self._is_tagged(file):
                raise InputError(f"{path} is not an mpimap {self.kind} file")
            if (version := int(file.attrs["version"])) > self.version:
                raise InputError(
                    f"{path} has format version {version}, and this mpimap reads up to "
                    f"{self.version}; upgrade mpimap"
                )
            tree = _Reader(Path(path).stat().st_size).member(file, self.kind)
            if file.attrs["sha256"] != _digest(tree, self.order(version)):
                raise ValueError("its contents do not match their digest")
        return version, tree

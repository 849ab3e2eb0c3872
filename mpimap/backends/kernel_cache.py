"""Compiled kernels on disk, in a folder that may be full, or shared by many ranks at once.

numba's own cache looks only at a kernel's own file, so it runs old code after a change to a kernel
that is called from it. It also numbers its files through one index, which ranks can race for.
"""

import hashlib
import inspect
import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_DATA = (bool, int, float, str, tuple, np.generic, np.ndarray)  # which numba compiles in
_sources: dict[Callable[..., Any], bytes] = {}


def note_source(function: Callable[..., Any]) -> None:
    """Call it on import: the file may be another by the time that the function is compiled."""
    _sources[function] = function.__code__.co_code
    with suppress(OSError):
        _sources[function] = hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).digest()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _ingredients(function: Any, seen: set[Any]) -> Iterator[bytes]:
    """The source of a kernel and of all that it calls, and the constants that they read."""
    seen.add(function)
    yield _sources[function]
    names = sorted(set(_names(function.__code__)))
    used = [function.__globals__.get(name) for name in names]
    used += [vars(item).get(name) for item in used if _is_ours(item, function) for name in names]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    for item in [*used, *(function.__defaults__ or ())]:
        called = getattr(item, "py_func", item)
        if inspect.isfunction(called) and called in _sources and called not in seen:
            yield from _ingredients(called, seen)
        elif isinstance(item, _DATA):
            yield item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode()


def _is_ours(item: Any, function: Any) -> bool:
    package = function.__module__.partition(".")[0]
    return inspect.ismodule(item) and item.__name__.partition(".")[0] == package


class _Files:
    """One file for each signature and processor, which is whole and current or else ignored."""

    def __init__(self, function: Any, stem: Path, common: bytes) -> None:
        self._function, self._stem, self._common = function, stem, common

    @cached_property
    def _stamp(self) -> bytes:
        parts = numba.__version__.encode(), self._common, *_ingredients(self._function, set())
        return hashlib.sha256(b"\0".join(parts)).digest()

    def _path(self, key: Any) -> Path:
        signature, processor, (_, closure) = key
        name = hashlib.sha256(repr((signature, processor, closure)).encode()).hexdigest()
        return Path(f"{self._stem}.{name[:16]}.nbc")

    def _seal(self, body: bytes) -> bytes:
        return hashlib.sha256(self._stamp + body).digest()

    def load(self, key: Any) -> Any:
        try:
            contents = self._path(key).read_bytes()
        except OSError:
            return None
        seal, body = contents[: len(self._stamp)], contents[len(self._stamp) :]
        return pickle.loads(body) if seal == self._seal(body) else None

    def save(self, key: Any, compiled: Any) -> None:
        body, draft = dumps(compiled), Path(f"{self._stem}.{uuid.uuid4().hex}.part")
        try:
            draft.write_bytes(self._seal(body) + body)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)


class KernelCache(FunctionCache):
    """All kernels depend on `common`. It raises RuntimeError if no folder is writable."""

    def __init__(self, function: Any, common: bytes) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file: Any = _Files(function, stem, common)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk or quota costs the next run its time, and no more
            super().save_overload(sig, data)

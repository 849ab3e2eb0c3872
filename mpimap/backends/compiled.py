"""How kernels are compiled, and an exp and a log that the compiler can vectorise."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic, overload

from mpimap.backends.kernel_cache import KernelCache, note_source

# Sums may be reordered and fused, but NaN and inf keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "nogil": True,
}
_THIS_FILE = Path(__file__).read_bytes()  # its options, exp and log are a part of every kernel


def kernel(function: Callable[..., Any]) -> Any:
    note_source(function)
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, as on many compute nodes
        compiled._cache = KernelCache(function, _THIS_FILE)
    return compiled


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A part of other kernels that allocates nothing, so its views need no reference counts."""
    note_source(function)
    options: dict[str, Any] = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True}
    # Under older numbas, a call rounds differently in the run that compiles it than from the cache.
    options["forceinline"] = numba.version_info.short < (0, 68)
    return numba.njit(**options)(function)


@kernel
def scratch(rows: int, length: int, like: Any) -> Any:
    """An array of `like`'s type that starts on a cache line, as wide vector loads want."""
    raw = np.empty(rows * length + 16, like.dtype)
    skip = (-np.int64(raw.ctypes.data) % 64) // raw.itemsize
    return raw[skip : skip + rows * length].reshape(rows, length)


class _FirstCompilation(event.Listener):
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell, self._told = tell, False

    def on_start(self, _: Any) -> None:
        if self._told:
            return
        self._told = True
        self._tell(
            "compiling kernels, which takes a while; later runs reuse them"
            if scratch.stats.cache_path
            else "compiling kernels, as each run must until NUMBA_CACHE_DIR is a writable folder"
        )

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announcing_compilation(tell: Callable[[str], None]) -> Iterator[None]:
    """Say once, within the block, that a kernel was not in the cache."""
    with event.install_listener("numba:compile", _FirstCompilation(tell)):
        yield


def _type_reinterpret(typing_context: Any, value: Any, kind: Any) -> Any:
    target = kind.instance_type

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(value, kind), generate


_reinterpret: Any = intrinsic(_type_reinterpret)


def _layout(number_type: Any) -> tuple[Any, Any, int, int]:
    """The float and integer types of one width, its mantissa's bits and its exponent's bias."""
    if number_type.bitwidth == 32:
        return np.float32, np.int32, 23, 127
    return np.float64, np.int64, 52, 1023


def exp_below_zero(x: Any) -> Any:
    """e^x for x <= 0, and never less than the square root of the smallest normal number."""
    return math.exp(x)


def log_above_zero(x: Any) -> Any:
    """log x for a finite, normal x > 0."""
    return math.log(x)


# The library's exp and log are calls, which keep a loop scalar and cost five times as much.
_INLINED: Any = {**_OPTIONS, "forceinline": True}


@overload(exp_below_zero, jit_options=_INLINED)
def _compile_exp(x: Any) -> Any:
    real, integer, bits, bias = _layout(x)
    series = tuple(real(1 / math.factorial(k)) for k in range(5 if bits == 23 else 11, -1, -1))
    floor, log_two = real(-bias * math.log(2) / 2), real(math.log(2))
    to_base_two = real(1 / math.log(2))

    def implementation(x: Any) -> Any:
        x = x if x > floor else floor
        whole = np.rint(x * to_base_two)
        rest = x - whole * log_two
        total = series[0]
        for coefficient in series[1:]:
            total = total * rest + coefficient
        return total * _reinterpret(integer((np.int32(whole) + bias) << bits), real)

    implementation.__annotations__ = _compile_exp.__annotations__  # numba compares the two
    return implementation


@overload(log_above_zero, jit_options=_INLINED)
def _compile_log(x: Any) -> Any:
    real, integer, bits, _ = _layout(x)
    series = tuple(real(2 / k) for k in range(7 if bits == 23 else 17, 0, -2))
    root_half = real(math.sqrt(0.5)).view(integer)
    one, log_two = real(1), real(math.log(2))

    def implementation(x: Any) -> Any:
        pattern = _reinterpret(x, integer)
        exponent = integer(pattern - root_half) >> bits
        mantissa = _reinterpret(integer(pattern - (exponent << bits)), real)
        ratio = (mantissa - one) / (mantissa + one)
        square = ratio * ratio
        total = series[0]
        for coefficient in series[1:]:
            total = total * square + coefficient
        return total * ratio + real(np.int32(exponent)) * log_two

    implementation.__annotations__ = _compile_log.__annotations__
    return implementation

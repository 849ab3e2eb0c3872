"""The normal quantile function from a table. SciPy's would be a third of the cost of a draw."""

import numpy as np
from scipy.special import ndtri

from mpimap.arrays import Floats
from mpimap.backends.compiled import inner_kernel, kernel, log_above_zero

# Against s = √(−log 4p(1 − p)) the quantile is nearly straight, so the table errs by under 1e-7.
_REACH, _CELLS = 6.0, 4096
_TAILS = np.exp(-(np.linspace(0, _REACH, _CELLS + 1) ** 2))
QUANTILES = -ndtri(_TAILS / 2 / (1 + np.sqrt(1 - _TAILS)))


@inner_kernel
def _place(share: float) -> float:
    return np.sqrt(abs(log_above_zero(max(4 * share * (1 - share), 3e-16)))) * (_CELLS / _REACH)


@inner_kernel
def _entry(place: float, share: float, table: Floats) -> float:
    cell = np.uint32(place)
    low = table[cell]
    return np.copysign(low + (place - cell) * (table[cell + np.uint32(1)] - low), share - 0.5)


@inner_kernel
def normal_quantile(share: float, table: Floats) -> float:
    return _entry(_place(share), share, table)


@kernel
def _look_up(shares: Floats, table: Floats) -> Floats:
    out = np.empty(len(shares))
    for i in range(len(out)):  # a loop of its own, so that it is vectorised
        out[i] = _place(shares[i])
    for i in range(len(out)):
        out[i] = _entry(out[i], shares[i], table)
    return out


def normal_quantiles(shares: Floats) -> Floats:
    return _look_up(np.ravel(shares), QUANTILES).reshape(shares.shape)

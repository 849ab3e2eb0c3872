"""The normal quantile function from a table. SciPy's would be a third of the cost of a draw."""

import numpy as np
from scipy.special import ndtri

from mpimap.arrays import Floats
from mpimap.backends.compiled import kernel, log_above_zero

# Against s = √(−log 4p(1 − p)) the quantile is nearly straight, so the table errs by under 1e-7.
_REACH, _CELLS = 6.0, 4096
_TAILS = np.exp(-(np.linspace(0, _REACH, _CELLS + 1) ** 2))
_TABLE = -ndtri(_TAILS / 2 / (1 + np.sqrt(1 - _TAILS)))


@kernel
def _look_up(shares: Floats, table: Floats) -> Floats:
    out = np.empty(len(shares))
    for i in range(len(out)):
        p = shares[i]
        out[i] = np.sqrt(abs(log_above_zero(max(4 * p * (1 - p), 3e-16)))) * (_CELLS / _REACH)
    for i in range(len(out)):
        cell, p = np.uint32(out[i]), shares[i]
        low = table[cell]
        out[i] = np.copysign(low + (out[i] - cell) * (table[cell + np.uint32(1)] - low), p - 0.5)
    return out


def normal_quantiles(shares: Floats) -> Floats:
    return _look_up(np.ravel(shares), _TABLE).reshape(shares.shape)

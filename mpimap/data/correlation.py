"""How long a series remembers, and how many independent rows its mean is worth."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from mpimap.arrays import Floats

_HIGHEST_ORDER = 32


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # relative

    def unless(self, safer: "Estimate") -> "Estimate":
        """This one, which assumes more, where it is more precise and the other allows it."""
        apart = abs(np.log(self.value / safer.value)) > 3.5 * np.hypot(self.error, safer.error)
        return safer if apart or self.error > safer.error else self


def autocorrelations(series: Floats, lags: int) -> Floats:
    """Of each row of `series`, whose mean is 0, at the lags below `lags`."""
    size = fft.next_fast_len(series.shape[-1] + lags, real=True)
    spectrum = fft.rfft(series, size)
    products = fft.irfft(spectrum.real**2 + spectrum.imag**2, size)[..., :lags]
    return products / np.maximum(products[..., :1], np.finfo(series.dtype).tiny)


def _by_autoregression(rho: Floats, count: int) -> Estimate:
    """From the autoregression of best AIC, by Levinson's recursion."""
    terms, residual = np.empty(0), 1.0
    best, least = Estimate(1.0, np.sqrt(2 / count)), 0.0
    for order in range(1, min(_HIGHEST_ORDER, count // 10) + 1):
        last = (rho[order] - terms @ rho[order - 1 : 0 : -1]) / residual
        if abs(last) > 1 - 1e-9:
            break
        terms, residual = np.r_[terms - last * terms[::-1], last], residual * (1 - last**2)
        if (score := count * np.log(residual) + 2 * order) < least:
            time = residual / (1 - terms.sum()) ** 2
            best, least = Estimate(time, np.sqrt((time + 4 * order) / count)), score
    return best


def _by_summing(rho: Floats, count: int) -> Estimate:
    """Geyer's initial monotone sequence, which assumes no form and so sees a faint slow part."""
    pairs = rho[: len(rho) // 2 * 2].reshape(-1, 2).sum(1)
    window = max(int(np.argmax(np.r_[pairs, 0] <= 0)), 1)
    time = 2 * np.minimum.accumulate(pairs[:window]).sum() - 1
    return Estimate(max(time, 1 / count), np.sqrt(4 * window / count))


def correlation_time(series: Floats) -> Estimate:
    """The variance of the sum of a centred series, over what independent terms would give."""
    count, largest = len(series), np.abs(series).max()
    if count < 4 or not largest > 0:
        return Estimate(1.0, np.inf)
    rho = autocorrelations(series / largest, count // 2)
    return _by_autoregression(rho, count).unless(_by_summing(rho, count))


@np.errstate(all="ignore")
def worth_of_mean(
    means: Floats, weights: Floats, squares: Floats | float = 0.0, together: int = 1
) -> Estimate:
    """The variance of a column over that of its mean, from its rows or blocks in order.

    `squares` are the blocks' weighted sums of squares about their own `means`. So many blocks
    are taken `together`, that each sum holds all the walkers.
    """
    shares = weights / weights.sum()
    centred = means - shares @ means
    scale = np.abs(centred).max()
    terms = shares * (centred / scale)
    variance = terms @ (centred / scale) + np.sum(squares) / weights.sum() / scale**2
    terms = np.add.reduceat(terms, np.arange(0, len(terms), together))
    time = correlation_time(terms)
    worth = variance / (terms @ terms * time.value)
    return Estimate(worth if 0 < worth < np.inf else 1e200, time.error)

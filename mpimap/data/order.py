"""Whether rows are a chain, in which a row's neighbours are near copies of it."""

import numpy as np

from mpimap.arrays import Floats

_FEWEST_BLOCKS = 40
_MOST_ROWS = 2**16
_FAR = 8  # a chain's rows differ more at this multiple of a lag; sorted or grouped rows do not


def _autocorrelations(points: Floats) -> Floats:
    """By column and lag, from the variogram of values squashed so that outliers do not count."""
    centred = points - np.median(points[:, ::8], axis=1, keepdims=True)
    typical = np.quantile(np.abs(centred[:, ::8]), 0.8, axis=1, keepdims=True)
    z = centred / np.maximum(np.abs(centred) + typical, 1e-300)
    z -= z.mean(1, keepdims=True)
    count = z.shape[1]
    size = 1 << (count + count // 4).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(z, size)) ** 2)[:, : count // 4]
    squares = np.cumsum(z**2, 1)
    total, lags = squares[:, -1:], np.arange(1, count // 4)
    both = squares[:, count - 1 - lags] + total - squares[:, lags - 1]
    variogram = (both - 2 * products[:, 1:]) / (count - lags) / (2 * total / count + 1e-300)
    return np.hstack([np.ones_like(total), 1 - variogram])


def correlation_length(points: Floats) -> tuple[int, float]:
    """How many consecutive rows to keep in one fold, and how many are worth one independent row.

    Chains may be interleaved, as an ensemble sampler's walkers are.
    """
    count = points.shape[1]
    if count < 2 * _FEWEST_BLOCKS:
        return 1, 1.0
    head = points[:, :_MOST_ROWS]
    rises = np.diff(head[:, :4096])
    unsorted = np.maximum((rises >= 0).mean(1), (rises <= 0).mean(1)) < 0.9
    if not unsorted.any():
        return 1, 1.0
    rho = _autocorrelations(head[unsorted])
    longest = min(max(rho.shape[1] // (3 * _FAR), 1), 2048)
    highest = rho.max(0)[1 : longest + 1]
    stride = 1 + int(np.argmax(highest >= highest.max() - 0.1 * (1 - highest.max())))
    near, far = 1 - rho[:, stride], 1 - rho[:, _FAR * stride]
    wandering = (near < 0.75 * far) & (rho[:, stride] > 4 / np.sqrt(head.shape[1]))
    if not wandering.any():
        return 1, 1.0
    along = rho[wandering][:, ::stride].max(0)
    reach = int(np.argmax(np.r_[along, 0] < 0.1))
    length = min(10 * reach * stride, count // _FEWEST_BLOCKS)
    # Fine detail decorrelates sooner than the mean does, so the usual time would overstate it.
    return length, float(np.sqrt(2 * along[:reach].sum() - 1))

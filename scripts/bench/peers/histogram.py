"""A fine histogram under a Gaussian blur, in up to 3 columns."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import fft, optimize, stats

from bench.peers.fitted import Fitted
from mpimap.arrays import Floats

MOST_COLUMNS = 3
BLOCK_ROWS = 1_000_000
MOST_VALIDATION_ROWS = 300_000
# The share of each tail that the box may leave out, to have finer cells for the rest.
TAILS = (0, 1e-4, 3e-3)
# Rows that fall beyond the box or the blur are met by a wide law, with one of these shares.
WIDE_SHARES = np.geomspace(1e-7, 0.1, 13)


class _Box:
    """Equal cells over all but the tails of some rows, or over a column's period of ±π."""

    def __init__(self, rows: Floats, tail: float, periodic: Sequence[int], cells: int) -> None:
        low, high = np.quantile(rows, [tail, 1 - tail], axis=0)
        margin = 0.1 * (high - low)  # the blur wraps round, so it needs room
        low, high = low - margin, high + margin
        low[list(periodic)], high[list(periodic)] = -np.pi, np.pi
        self.low, self.step, self.shape = low, (high - low) / cells, (cells,) * len(low)
        self.size = cells ** len(low)

    def cell(self, x: Floats) -> np.ndarray:
        """The flat index of each row's cell; one past the last for a row outside."""
        index = np.floor((x - self.low) / self.step).clip(-1, self.shape[0]).astype(int)
        inside = ((index >= 0) & (index < self.shape)).all(1)
        return np.where(inside, np.ravel_multi_index(index.T, self.shape, mode="clip"), self.size)

    def spectrum(self, rows: Floats) -> np.ndarray:
        blocks = np.split(rows, range(BLOCK_ROWS, len(rows), BLOCK_ROWS))
        counts = sum(np.bincount(self.cell(block), minlength=self.size + 1) for block in blocks)
        return fft.rfftn(counts[:-1].reshape(self.shape).astype(float))

    def masses(self, spectrum: np.ndarray, widths: Floats) -> Floats:
        """Each cell's mass after the blur, and then a zero for the outside."""
        offsets = fft.fftfreq(self.shape[0], 1 / self.shape[0])
        gains = [
            fft.fft(np.exp(-0.5 * (offsets / width) ** 2)).real for width in widths / self.step
        ]
        gains[-1] = gains[-1][: spectrum.shape[-1]]
        blurred = fft.irfftn(spectrum * reduce(np.multiply.outer, gains), self.shape).clip(min=0)
        return np.append(blurred / blurred.sum(), 0)


def smoothed_histogram(train: Floats, periodic: Sequence[int] = ()) -> Fitted:
    """The blur's width, the box and the wide law's share are validated on a fifth of the rows."""
    dimension = train.shape[1]
    cells = ((4096, 1024, 128) if len(train) < 5e6 else (8192, 2048, 192))[dimension - 1]
    validation, fitting = np.split(train, [min(len(train) // 5, MOST_VALIDATION_ROWS)])
    head = fitting[:BLOCK_ROWS]
    spread = head.std(0)
    wide = stats.t(3, head.mean(0), spread)
    wide_heights = wide.pdf(validation).prod(1)

    def tune(tail: float) -> tuple[float, float, Floats, _Box]:
        box = _Box(head, tail, periodic, cells)
        spectrum, held = box.spectrum(fitting), box.cell(validation)

        def loss_and_share(log_width: float) -> tuple[float, float]:
            heights = box.masses(spectrum, spread * np.exp(log_width))[held] / box.step.prod()
            return min(
                (-np.log((1 - share) * heights + share * wide_heights).mean(), share)
                for share in WIDE_SHARES
            )

        best = optimize.minimize_scalar(
            lambda log_width: loss_and_share(log_width)[0], bounds=(-6, 0), options={"xatol": 0.05}
        ).x
        return *loss_and_share(best), spread * np.exp(best), box

    _, share, widths, box = min(map(tune, TAILS), key=lambda tuned: tuned[0])
    masses = box.masses(box.spectrum(train), widths)

    def logpdf(x: Floats) -> Floats:
        heights = masses[box.cell(x)] / box.step.prod()
        return np.log((1 - share) * heights + share * wide.pdf(x).prod(1))

    def sample(n: int) -> Floats:
        rng = np.random.default_rng(0)
        index = np.column_stack(np.unravel_index(rng.choice(len(masses), n, p=masses), box.shape))
        binned = box.low + box.step * (index + rng.random(index.shape))
        return np.where(rng.random((n, 1)) < share, wide.rvs(index.shape, random_state=rng), binned)

    return Fitted(logpdf, sample)

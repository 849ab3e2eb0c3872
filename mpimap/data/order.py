"""What the order of the rows means: whether they are a chain, and what that is worth."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.data.correlation import Estimate, worth_of_mean
from mpimap.data.series import Series
from mpimap.data.survey import Survey
from mpimap.io.source import PLACE_BITS

_FEWEST_ROWS = 40  # in which a chain is looked for
_STRETCHES = 40, 1000  # the fewest and the most that a chain is cut into


@dataclass(frozen=True)
class Order:
    chain: bool = False
    grouped: bool = False  # neighbours are alike, but as in a sorted or grouped table
    worth: float = 1e300  # the independent rows that a chain's slowest column is worth
    step_time: float = 1.0  # for how many rows its fastest column stays in one place
    stretches: int = 0  # into how many a chain is cut for its folds
    burn_in: float = 0.0  # the share of a chain that passes before it has settled

    @property
    def warnings(self) -> list[str]:
        advice = (
            "the chain starts far from where it settles, and those rows are part of this fit; "
            f"drop about the first {self.burn_in:.0%} as burn-in (--burn-in {self.burn_in:g})"
        )
        return [advice] if self.burn_in else []


def _is_chain(head: Series, whole: Series) -> bool:
    """Given that neighbouring rows are alike."""
    if head.directed() or (whole is not head and whole.directed()):
        return False
    gradual, coarse = head.gradual(), head.coarse()
    if gradual and not coarse:
        return True
    faint = all(series.likeness.max() < 0.4 for series in (head, whole))
    # How much longer the likeness lasts than the steps explain. It lasts as long as a group does.
    lasting = max(series.time / series.step_times.max() for series in (head, whole))
    if (coarse and (faint or lasting > 3)) or (faint and lasting > 2):
        return False
    return gradual or whole.returns()


def _worth(found: Survey, head: Series) -> float:
    """From the blocks of all rows, or from the head where that is more precise and agrees.

    Blocks add the walkers up, whereas in the head each walker gives evidence of its own.
    """
    blocks, rows = found.blocks, found.tally.rows
    together = -(-2 * head.walkers * len(blocks.totals) // rows)
    worths = []
    for values, means, squares in zip(head.points, blocks.means.T, blocks.squares.T, strict=True):
        own = worth_of_mean(values, head.weights)
        if not found.complete:
            # Each walker's fresh start is worth half a row, and does not recur after the head.
            steady = max(own.value - head.walkers / 2, 1e-9)
            scale = rows / len(found.head_weights)
            own = Estimate(steady * scale + head.walkers / 2, own.error * (own.value / steady))
        if head.walkers > 1 or not found.complete:
            own = own.unless(worth_of_mean(means, blocks.totals, squares, together))
        worths.append(own.value)
    return float(max(min(worths), 1))


def _unsettled_share(points: Floats, weights: Floats) -> float:
    """The share of one chain that passes before it reaches the range of its second half."""
    count = len(weights)
    low, middle, high = np.quantile(points[:, count // 2 :], [0.005, 0.5, 0.995], axis=1)
    start, end = np.median(points[:, :5], axis=1), 0
    for axis in np.flatnonzero((np.abs(start - middle) > high - low) & (high > low)):
        # By then it has been on the far side a tenth of the time, however many walkers it has.
        beyond = np.cumsum((points[axis] - middle[axis]) * (start[axis] - middle[axis]) <= 0)
        end = max(end, int(np.argmax(beyond >= 0.1 * np.arange(1, count + 1))) or count // 2)
    return end / count if end and weights[:end].mean() > 0.1 * weights.mean() else 0.0


def _burn_in(found: Survey) -> float:
    """The share to drop, if in any file the start lies far outside all that comes later."""
    cuts = np.flatnonzero(np.diff(found.positions >> PLACE_BITS)) + 1
    files = zip(np.split(found.points, cuts, 1), np.split(found.weights, cuts), strict=True)
    share = max((_unsettled_share(*own) for own in files if len(own[1]) >= _FEWEST_ROWS), default=0)
    return min(float(np.ceil(150 * share)) / 100, 0.5)


def judge(found: Survey, asked: str) -> Order:
    """`asked` is the user's word: auto, independent or chain."""
    if asked == "independent" or (asked == "auto" and len(found.weights) < _FEWEST_ROWS):
        return Order()
    head = Series.of(found.head, found.head_weights)
    if asked == "auto":
        whole = head if found.complete else Series.of(found.points, found.weights)
        if not (head.alike() or (whole is not head and whole.alike())):
            return Order()
        if not _is_chain(head, whole):
            return Order(grouped=True)
    worth = _worth(found, head)
    # Folds and detail follow the steps, so that a slow change of state does not flatten the fit.
    times = head.step_times.clip(1, max(head.time, 1))
    moves = found.tally.rows * len(head) / len(found.head_weights)
    stretches = int(np.clip(moves / head.walkers / (10 * times.max()), *_STRETCHES))
    return Order(True, False, worth, float(times.min()), stretches, _burn_in(found))

"""Smooth increasing functions of one column, with exact inverses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpimap.arrays import Flags, Floats
from mpimap.backends.compiled import kernel
from mpimap.trees import ANY, Tree, array, require

TAIL_POWER = 4.0  # a saturating tail holds mass ~ distance^-4: heavy, but with a variance
_FARTHEST = 1e50  # keeps every later square and power finite
_BLOCK = 512


@kernel
def _spline(
    knots: Floats,
    values: Floats,
    slopes: Floats,
    inverse: bool,
    saturates: bool,
    given: Floats,
    out: Floats,
    slope_out: Floats,
) -> None:
    """Gregory and Delbourgo's monotone rational quadratic, or its inverse (without the slope)."""
    table = values if inverse else knots
    last = len(knots) - 1
    per_width = 1 / (knots[1:] - knots[:-1])
    secants = (values[1:] - values[:-1]) * per_width
    pieces = np.empty(_BLOCK, np.uint64)
    one = np.uint64(1)
    for start in range(0, len(given), _BLOCK):
        block = given[start : start + _BLOCK]
        result, slope = out[start : start + _BLOCK], slope_out[start : start + _BLOCK]
        # Bisecting a whole block in step leaves no branch to mispredict.
        pieces[:] = 0
        span = last
        while span > 1:
            half = np.uint64(span >> 1)
            for i in range(len(block)):
                pieces[i] += half * np.uint64(table[pieces[i] + half] <= block[i])
            span -= span >> 1
        for i in range(len(block)):
            k = pieces[i]
            if block[i] < table[0] or block[i] > table[last]:
                end, sign = (0, -1.0) if block[i] < table[0] else (last, 1.0)
                beyond, slope[i] = abs(block[i] - table[end]), slopes[end]
                room = (1 - values[last] if end else values[0]) if saturates else 0.0
                if room > 0 and inverse:
                    stretch = max(1 - beyond / room, 1e-30) ** (-1 / TAIL_POWER)
                    result[i] = knots[end] + sign * (stretch - 1) * TAIL_POWER * room / slope[i]
                elif room > 0:
                    shrink = 1 / (1 + min(beyond * slope[i] / (TAIL_POWER * room), _FARTHEST))
                    result[i] = values[end] + sign * room * (1 - shrink**TAIL_POWER)
                    slope[i] *= shrink ** (TAIL_POWER + 1)
                elif inverse:
                    result[i] = knots[end] + sign * beyond / slope[i]
                else:
                    result[i] = values[end] + sign * min(beyond * slope[i], _FARTHEST)
                continue
            rise = values[k + one] - values[k]
            left, right = slopes[k] / secants[k], slopes[k + one] / secants[k]
            bend = left + right - 2
            if inverse:
                share = (block[i] - values[k]) / rise
                b = left - share * bend
                t = 2 * share / (b + np.sqrt(abs(b * b + 4 * (1 - b) * share)))
                result[i] = knots[k] + t * (knots[k + one] - knots[k])
            else:
                t = (block[i] - knots[k]) * per_width[k]
                both = t * (1 - t)
                scale = 1 / (1 + bend * both)
                result[i] = values[k] + rise * (t * t + left * both) * scale
                shape = right * t * t + 2 * both + left * (1 - t) ** 2
                slope[i] = secants[k] * shape * scale * scale


def rising(knots: Floats, values: Floats) -> Flags:
    """Which knots to keep, where some coincide since values differ only in their last bits."""
    kept = (knots < knots[-1]) & (values < values[-1])
    kept[1:] &= (np.diff(knots) > 0) & (np.diff(values) > 0)
    kept[[0, -1]] = True
    return kept


@dataclass(frozen=True, eq=False)
class Warp:
    """A spline through (knots, values) with the given slopes.

    Past the end knots it goes on straight or, if it `saturates`, tends to 0 and 1 by a power law.
    """

    knots: Floats
    values: Floats
    slopes: Floats
    saturates: bool = False

    @classmethod
    def line(cls, start: float, stop: float, low: float = 0, high: float = 1) -> "Warp":
        slope = (high - low) / (stop - start)
        return cls(np.array([start, stop], float), np.array([low, high], float), np.full(2, slope))

    def tree(self) -> Tree:
        arrays = {"knots": self.knots, "values": self.values, "slopes": self.slopes}
        return arrays | {"saturates": self.saturates}

    @classmethod
    def of_tree(cls, tree: Tree) -> "Warp":
        knots = array(tree, "knots", ANY)
        values, slopes = (array(tree, name, len(knots)) for name in ("values", "slopes"))
        rises = np.r_[np.diff(knots), np.diff(values), slopes]
        require(len(knots) > 1 and (rises > 0).all(), "a warp does not increase")
        return cls(knots, values, slopes, bool(tree["saturates"]))

    def mirrored(self, sign: int) -> "Warp":
        """x ↦ sign · warp(sign · x), for a warp that does not saturate."""
        knots, values = sign * self.knots[::sign], sign * self.values[::sign]
        return Warp(knots, values, self.slopes[::sign].copy())

    @cached_property
    def _straight(self) -> bool:
        return len(self.knots) == 2 and self.slopes[0] == self.slopes[1] and not self.saturates

    def __call__(self, x: Floats, out: Floats | None = None) -> tuple[Floats, Floats]:
        """The values at x, and the logs of the slopes (a single one if they are all equal)."""
        if self._straight:
            reach = _FARTHEST / self.slopes[0]
            line = np.subtract(x, self.knots[0], out=out)
            line.clip(-reach, reach, out=line)
            line *= self.slopes[0]
            line += self.values[0]
            return line, np.log(self.slopes[:1])
        values, slopes = self._apply(x, False, out)
        return values, np.log(slopes, out=slopes)

    def bending(self, x: Floats) -> Floats:
        """The derivative of the log of the slope."""
        if self._straight:
            return np.zeros(len(x))
        within = x.clip(self.knots[0], self.knots[-1])
        k = np.searchsorted(self.knots[1:-1], within, "right")
        width = self.knots[k + 1] - self.knots[k]
        t, secant = (within - self.knots[k]) / width, (self.values[k + 1] - self.values[k]) / width
        left, right = self.slopes[k] / secant, self.slopes[k + 1] / secant
        shape, bend = right * t * t + 2 * t * (1 - t) + left * (1 - t) ** 2, left + right - 2
        rise = right * t + 1 - 2 * t - left * (1 - t)
        result = 2 * (rise / shape - bend * (1 - 2 * t) / (1 + bend * t * (1 - t))) / width
        for end, sign, room in ((0, -1, self.values[0]), (-1, 1, 1 - self.values[-1])):
            past = sign * (x - within) > 0
            result[past] = 0
            if self.saturates and room > 0:
                reach = sign * TAIL_POWER * room / self.slopes[end]
                result[past] = -(TAIL_POWER + 1) / (reach + (x - within)[past])
        return result

    def inverse(self, values: Floats) -> Floats:
        if self._straight:
            return self.knots[0] + (values - self.values[0]) / self.slopes[0]
        return self._apply(values, True, None)[0]

    def _apply(self, given: Floats, inverse: bool, out: Floats | None) -> tuple[Floats, Floats]:
        given = np.require(given, float, ["C", "W"])
        out, slopes = np.empty(len(given)) if out is None else out, np.empty(len(given))
        _spline(self.knots, self.values, self.slopes, inverse, self.saturates, given, out, slopes)
        return out, slopes

"""Maps that draw in or let out one tail of a column, and leave its other values alone."""

from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Floats
from mpimap.measures.warp import Warp


def bent(t: Floats, power: Floats) -> tuple[Floats, Floats]:
    """Images and slopes. Far out, a power below 1 is one of t, and a larger one multiplies t."""
    raised, fade = np.exp(np.minimum(power, 1) * np.log1p(t)), np.expm1(-t) * (power - 1)
    images = np.where(power < 1, (raised - 1) / power, power * t + fade)
    return images, np.where(power < 1, raised / (1 + t), 1 - fade)


@dataclass(frozen=True)
class Bend:
    sign: int
    joint: float  # sign · value, up to which nothing moves
    length: float  # the unit of distances past the joint
    power: float

    def _outwards(self, values: Floats) -> tuple[Floats, Floats]:
        """The images of sign · value, and the slopes."""
        excess = (values - self.joint).clip(0)
        images, slopes = bent(excess / self.length, np.array(self.power))
        return np.where(excess > 0, self.joint + self.length * images, values), slopes

    def __call__(self, values: Floats) -> Floats:
        return self.sign * self._outwards(self.sign * values)[0]

    def applied(self, warp: Warp) -> Warp:
        """The warp that takes a value's image where `warp` takes the value."""
        warp = warp.mirrored(self.sign)
        # Knots just inside the joint keep the shape of the piece that it cuts.
        last = warp.knots[warp.knots < self.joint].max(initial=self.joint - self.length)
        outer = self.joint + self.length * np.geomspace(0.1, 1e6, 32)
        knots = np.unique(np.r_[warp.knots, np.linspace(last, self.joint, 4), outer])
        values, log_slopes = warp(knots)
        knots, slopes = self._outwards(knots)
        kept = np.r_[True, (np.diff(knots) > 0) & (np.diff(values) > 0)]
        slopes = np.exp(log_slopes) / slopes
        return Warp(knots[kept], values[kept], slopes[kept]).mirrored(self.sign)

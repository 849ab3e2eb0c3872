"""What the rows say of the model's ratio of two masses, and the limits that follow."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, logit, ndtr, ndtri, stdtrit

from mpimap.arrays import Floats

_SLIVER = 1e-3  # of a limit's reach, by which it stays clear of the model's own value


@dataclass(frozen=True)
class Ratio:
    """The last axis of each array runs over several ratios."""

    shift: Floats  # the log of the ratio by the rows, less that by the model
    variance: Floats  # of that
    freedom: float  # the variance's degrees of freedom
    plain: Floats  # the part of it that a chain's slow changes do not raise
    numerical: Floats  # a further variance of the shift, from the draws that stand for the model
    counted: Floats  # (2, ratios): each mass by the rows, times their trust
    trust: Floats  # the rows' part in the estimate of a mass, beside the model's
    rows: Floats  # (2, ratios): the effective rows in each mass, and half a row
    heaviness: Floats  # (2, ratios): the variance of a unit of mass there, given all rows

    def limits(self, confidence: float, unseen: Floats | float = 0.0) -> Floats:
        """(2, ratios), less the model's log ratio, which they always take in.

        They are Jeffreys's, for as many rows as would give the variance. `unseen` is a further
        variance, of the error that the rows' counts do not show, below and above.
        """
        tail = (1 - confidence) / 2
        shapes = self.rows * (1 / self.rows).sum(0) / np.maximum(self.variance, 1e-14)
        quantiles = betaincinv(shapes, shapes[::-1], max(ndtr(stdtrit(self.freedom, tail)), 1e-300))
        reach = np.log(shapes / shapes[::-1]) - logit(quantiles.clip(1e-300, 1 - 1e-16))
        down, up = np.hypot(reach, ndtri(tail) * np.sqrt(unseen + self.numerical))
        low, high = self.shift - down, self.shift + up
        return np.array([np.minimum(low, -_SLIVER * down), np.maximum(high, _SLIVER * up)])

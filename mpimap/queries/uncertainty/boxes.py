"""Limits on the ratio of two regions' masses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from mpimap.arrays import Flags, Floats
from mpimap.backends.sobol import even_points
from mpimap.grids.tensor import outer
from mpimap.model.evidence import bins_of
from mpimap.queries import summaries
from mpimap.queries.uncertainty.counts import Counts
from mpimap.queries.uncertainty.points import PointLimits, scarce, unseen_variance
from mpimap.queries.uncertainty.ratio import Ratio
from mpimap.queries.uncertainty.witnesses import Witnesses
from mpimap.queries.view import Box

_DRAWS = 2**10
_TRACE = 1e-45  # of a mass, which stands for a cell that no draw has reached


@dataclass(frozen=True)
class Regions:
    first: Sequence[Box]  # disjoint
    second: Sequence[Box] | None  # None for all that the first leaves
    masses: Floats  # by the model: of the first, of the second and of their overlap


def _holds(boxes: Sequence[Box], points: Mapping[int, Floats]) -> Flags:
    result = np.zeros(len(next(iter(points.values()))), bool)
    for box in boxes:
        sides = [
            (low <= points[axis]) & (points[axis] <= high) for axis, (low, high) in box.items()
        ]
        result |= np.all(sides, 0)
    return result


class BoxLimits:
    """For regions that limit no other axes than the witnesses' kept ones."""

    def __init__(self, witnesses: Witnesses) -> None:
        self._witnesses, self._view = witnesses, witnesses.view

    @cached_property
    def at_points(self) -> PointLimits:
        return PointLimits(self._witnesses)

    def _shares(self, counts: Counts, boxes: Sequence[Box]) -> Floats:
        """Of each cell's mass, that lie in the boxes."""
        draws, columns = self._witnesses.draws, self._view.model.base.columns
        touched = np.zeros(len(counts.sums))
        for box in boxes:
            along = np.ones((len(counts.axes), counts.bins))
            for axis, edges, own in zip(counts.axes, counts.edges, along, strict=True):
                if axis in box:
                    low, high = bins_of(edges, columns[axis].to_unit(np.array(box[axis]))[0])
                    own[:low] = own[high + 1 :] = 0
            touched = np.maximum(touched, outer(list(along)))
        inside = counts.masses(draws.unit, draws.weights * _holds(boxes, draws.points))
        return np.minimum((inside + _TRACE * touched) / (counts.expected + _TRACE), 1)

    def _compare(self, counts: Counts, regions: Regions) -> Ratio:
        window, first = self._witnesses.slice_in(counts), self._shares(counts, regions.first)
        second = 1 - first if regions.second is None else self._shares(counts, regions.second)
        first, second = first * window + _TRACE, second * window + _TRACE
        return counts.compare(sparse.csr_array([first]), second)

    def _points_in(self, boxes: Sequence[Box]) -> tuple[Floats, Floats]:
        """On the kept axes, with weights that sum to 1."""
        view, integrals = self._view, self._witnesses.integrals
        uniforms = even_points(len(view.free) + 1, _DRAWS, 0)
        drawn = [integrals.proposal_in(box).draw(uniforms) for box in boxes]
        points, logs = map(np.hstack, zip(*drawn, strict=True))
        order = view.keeping(list(boxes[0])).free
        return summaries.normalised(points[[order.index(axis) for axis in view.kept]], logs)

    def _modelled(self, ratio: Ratio, regions: Regions) -> tuple[Floats, Floats]:
        """The variance that the windows do not show, and the rows as low as each region."""
        at_points, directions = self.at_points, self._witnesses.directions
        first = self._points_in(regions.first)
        if regions.second in (None, [{}]):
            points, weights = at_points.draws
            inside = _holds(regions.first, dict(zip(self._view.kept, points, strict=True)))
            weights = weights * (~inside | inside.all() | (regions.second is not None))
            second = points, weights / weights.sum()
        else:
            second = self._points_in(regions.second)
        change = directions.mean(*first) - directions.mean(*second)
        (lightness, under), (_, other) = (at_points.surroundings(*own) for own in (first, second))
        fit = directions.squared(change[:, None], lightness)
        return unseen_variance(fit, ratio), np.c_[[under, other]] / ratio.heaviness

    def __call__(self, regions: Regions, confidence: float, error: float) -> Floats:
        """The limits of the log of the ratio, whose numerical `error` is given."""
        witnesses = self._witnesses
        ratio = witnesses.account(lambda counts: self._compare(counts, regions))
        positive = regions.masses[:2].min() > 0
        counted, rows = _counted(ratio, regions.masses)
        # Counting says little of a slice, or of a box that is small beside the cells.
        small = witnesses.whole and counted.variance > 2 * ratio.variance
        if positive and (self._view.given or small):
            unseen, near = self._modelled(ratio, regions)
            if self._view.given or near.min() >= 1:
                unseen = unseen + error**2 + scarce(near[0]) + scarce(near[1])[::-1]
                return ratio.limits(confidence, unseen)[:, 0]
        # Without a row, a mass may be as small as you like.
        unseen = (np.sqrt(scarce(rows)[0]) - 1).clip(0) ** 2
        return counted.limits(confidence, error**2 + unseen)[:, 0]


def _counted(ratio: Ratio, model: Floats) -> tuple[Ratio, Floats]:
    """As if the rows had been counted up to the regions' faces, and not only in whole cells."""
    masses = ratio.counted.clip(0) + (1 - ratio.trust) * model[:2, None]
    rows = masses / ratio.heaviness + 0.5
    logs = np.log(rows * ratio.heaviness / model[:2, None].clip(1e-300))[:, 0]
    shared = model[2] * ratio.heaviness.min() / (rows * ratio.heaviness).prod()
    cut = np.maximum((1 / rows).sum(0) - 2 * shared - ratio.plain, 0)
    whole = replace(
        ratio, shift=logs[:1] - logs[1], variance=ratio.variance + cut, numerical=0 * cut, rows=rows
    )
    return whole, rows - 0.5

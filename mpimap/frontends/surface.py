"""A density tabulated on a grid, as it is written and drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.frontends.axis import Axis
from mpimap.frontends.labelling import labelled
from mpimap.queries.density import Density
from mpimap.queries.integration.sketch import LogDensity

MOST_NODES = 10**7


def check_size(count: int, axes: int) -> None:
    if count**axes > MOST_NODES:
        raise InputError(
            f"{count} points along each of {axes} columns make {count}^{axes} nodes, "
            f"and the limit is {MOST_NODES:,}; choose fewer --columns or --points"
        )


@dataclass(frozen=True)
class Surface:
    axes: Sequence[Axis]
    nodes: Sequence[Floats]  # along each axis
    values: Floats  # with one dimension for each axis
    band: tuple[Floats, Floats] | None = None  # lower and upper

    @classmethod
    def of_logs(
        cls, logpdf: LogDensity, axes: Sequence[Axis], nodes: Sequence[Floats]
    ) -> "Surface":
        return cls(axes, nodes, _tabulated(logpdf(_rows(axes, nodes)), axes, nodes))

    @property
    def places(self) -> list[Floats]:
        return list(map(Axis.places, self.axes, self.nodes))

    @property
    def points(self) -> Floats:
        """One row for each value; the last column varies fastest."""
        return _points(self.nodes)

    def banded(self, density: Density, confidence: float) -> "Surface":
        limits = density.band(_rows(self.axes, self.nodes), confidence)
        lower, upper = (_tabulated(logs, self.axes, self.nodes) for logs in limits)
        return replace(self, band=(lower, upper))

    def converted(self, kt: float | None) -> "Surface":
        """From logs to the density, or with a kT to the free energy above its minimum."""
        if kt is None:
            band = self.band and (np.exp(self.band[0]), np.exp(self.band[1]))
            return replace(self, values=np.exp(self.values), band=band)
        peak = self.values.max()
        band = self.band and (kt * (peak - self.band[1]), kt * (peak - self.band[0]))
        return replace(self, values=kt * (peak - self.values), band=band)


def _points(nodes: Sequence[Floats]) -> Floats:
    mesh = np.meshgrid(*nodes, indexing="ij", copy=False)
    return np.stack(mesh, axis=-1).reshape(-1, len(nodes))


def _rows(axes: Sequence[Axis], nodes: Sequence[Floats]) -> Floats:
    return labelled(_points(nodes), [axis.levels for axis in axes])


def _tabulated(logs: Floats, axes: Sequence[Axis], nodes: Sequence[Floats]) -> Floats:
    """Log densities of values, as a table of the log density of places."""
    stretches = np.ix_(*map(Axis.log_stretch, axes, nodes))
    return logs.reshape([len(along) for along in nodes]) + sum(stretches)

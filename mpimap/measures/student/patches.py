"""Rows sorted into small patches of space, each of which few components reach.

An EM step then costs the same for each row, however large the mixture. The patches are shared
among the ranks whole, so that single precision rounds alike on any number of them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mpimap.arrays import Flags, Floats, Ints
from mpimap.backends.compiled import kernel, scratch
from mpimap.backends.pool import Pool
from mpimap.measures.folds import Piece
from mpimap.measures.student.em import Rows, add_moments
from mpimap.measures.student.kernels import BLOCK
from mpimap.measures.student.mixture import Mixture

TRAINING, HELD_OUT = range(16), range(16, 17)  # the lots of a patch's rows; fold 0 is held out
_LOTS = HELD_OUT.stop
_PATCHES_PER_PULSE = 256
_NEGLIGIBLE = 3e-5  # of a patch's rows, as a component's share; ten times that does harm
_FEWEST_COMPONENTS, _SAMPLE_PATCH_ROWS = 24, 200  # for which a sample's patches pay


@kernel
def _descend(places: Floats, normals: Floats, offsets: Floats) -> Ints:
    count = len(offsets)
    nodes = np.ones(places.shape[1], np.int32)
    for start in range(0, len(nodes), BLOCK):
        while nodes[start] < count:
            for i in range(start, min(start + BLOCK, len(nodes))):
                node, height = nodes[i], 0.0
                for axis in range(len(places)):
                    height += normals[node, axis] * places[axis, i]
                nodes[i] = 2 * node + (height > offsets[node])
    return nodes - np.int32(count)


def _places(points: Floats, circular: Flags) -> Floats:
    return np.where(circular[:, None], np.arctan(points), points) if circular.any() else points


@dataclass(frozen=True)
class Partition:
    """A tree that halves the rows again and again across their longest direction."""

    circular: Flags
    normals: Floats  # of node k, whose children are 2k and 2k + 1
    offsets: Floats
    centres: Floats  # of each patch; 0 on a circular axis

    @classmethod
    def of(cls, points: Floats, circular: Flags, depth: int) -> "Partition":
        d, count = len(points), points.shape[1] >> depth << depth
        groups = _places(points[:, :count], circular).T[None]
        normals, offsets = [np.zeros((1, d))], [np.zeros(1)]
        for _ in range(depth):
            centred = groups - groups.mean(1, keepdims=True)
            normals.append(np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)[1][:, :, -1])
            heights = (groups @ normals[-1][:, :, None])[:, :, 0]
            order, half = heights.argsort(1), groups.shape[1] // 2
            offsets.append(np.take_along_axis(heights, order[:, half - 1 : half + 1], 1).mean(1))
            groups = np.take_along_axis(groups, order[:, :, None], 1).reshape(-1, half, d)
        centres = np.median(groups, axis=1) * ~circular
        return cls(circular, np.vstack(normals), np.concatenate(offsets), centres)

    def patches(self, points: Floats) -> Ints:
        return _descend(_places(points, self.circular), self.normals, self.offsets)


@kernel
def _expect(
    rows: Floats,
    runs: Ints,
    centres: Floats,
    reaching: Flags,
    circular: Flags,
    packed: tuple[Floats, ...],
    sums: Floats,
    masses: Floats,
) -> None:
    """Add each run's moments to `sums`.

    A row is its offset from its patch's centre, then its weight. A run is a patch, a start and a
    stop. `masses`, (patches, components), gains what each component owns of each patch.
    """
    d = len(circular)
    points, weights = np.empty((d, BLOCK)), np.empty(BLOCK, np.float32)
    most = max([reaching[patch].sum() for patch in runs[:, 0]])
    work = scratch(2 * d + 3, BLOCK, weights)
    buffers = work, scratch(most, BLOCK, weights), scratch(most, BLOCK, weights)
    poles, means, whiteners, heights, powers = packed
    for patch, first, last in runs:
        own = np.flatnonzero(reaching[patch])
        near = poles[own], means[own], whiteners[own], heights[own], powers[own]
        part = np.zeros((len(own), d + 1, d + 1))
        for start in range(first, last, BLOCK):
            count = min(BLOCK, last - start)
            for i in range(count):
                weights[i] = rows[start + i, d]
                for axis in range(d):
                    points[axis, i] = centres[patch, axis] + rows[start + i, axis]
            add_moments(points, weights, 0, count, circular, near, buffers, part)
        for place, k in enumerate(own):
            masses[patch, k] += part[place, 0, d]
            for a in range(d + 1):
                for b in range(d + 1):
                    sums[k, a, b] += part[place, a, b]


class Patches:
    """Collective, as are its methods. `reaching` is (this rank's patches, components)."""

    def __init__(
        self, partition: Partition, pieces: Iterable[Piece], pool: Pool, dtype: type = np.float32
    ) -> None:
        self._pool, self._circular = pool, partition.circular
        self._centres = partition.centres[pool.rank :: pool.size].copy()
        none = np.empty(0, np.int64)
        parts: list[tuple[Ints, Floats, Ints]] = [
            (none, np.empty((0, len(self._circular) + 1), dtype), none.astype(np.int32))
        ]
        for piece in pieces:
            patches = partition.patches(piece.points)
            rows = np.c_[piece.points.T - partition.centres[patches], piece.weights]
            lots = np.where(piece.folds == 0, HELD_OUT.start, piece.uniforms * len(TRAINING))
            keys = patches * _LOTS + lots.astype(np.int32)
            parts.append((piece.positions, rows.astype(dtype), keys))
        positions, rows, keys = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        del parts
        if pool.size > 1:
            positions, rows, keys = self._exchanged(positions, rows, keys)
        self._rows = rows.take(np.lexsort((positions, keys)), 0)
        self._edges = np.r_[0, np.bincount(keys, minlength=len(self._centres) * _LOTS).cumsum()]
        # The training rows' weight, rounded so that the order of its sum does not show.
        weights = rows[keys % _LOTS < HELD_OUT.start, -1]
        self.size = float(np.float32(pool.sum(np.array([weights.sum(dtype=float)]))[0]))

    def _exchanged(self, positions: Ints, rows: Floats, keys: Ints) -> list[Floats]:
        """All rows of this rank's patches, with keys that number the patches within the rank."""
        pool, (patches, lots) = self._pool, np.divmod(keys, _LOTS)
        keys, owners = patches // pool.size * _LOTS + lots, patches % pool.size
        for owner in range(pool.size):
            sent = owners == owner
            shares = pool.gather((positions[sent], rows[sent], keys[sent]))
            if owner == pool.rank:
                own = [np.concatenate(arrays) for arrays in zip(*shares, strict=True)]
        return own

    def everywhere(self, mixture: Mixture) -> Flags:
        return np.ones((len(self._centres), len(mixture.weights)), bool)

    def expect(
        self, mixture: Mixture, reaching: Flags, lots: Sequence[int], masses: Floats
    ) -> Floats:
        """The sums that `em.stepped` takes, over the rows of some neighbouring lots."""
        count, d = mixture.means.shape
        sums, packed = np.zeros((count, d + 1, d + 1)), mixture.packed(np.float32)
        for start in range(0, len(self._centres), _PATCHES_PER_PULSE):
            self._pool.pulse()
            patches = np.arange(start, min(start + _PATCHES_PER_PULSE, len(self._centres)))
            places = patches * _LOTS
            runs = np.c_[patches, self._edges[places + lots[0]], self._edges[places + lots[-1] + 1]]
            shapes = self._centres, reaching, self._circular, packed
            _expect(self._rows, runs, *shapes, sums, masses)
        return self._pool.sum(sums)


def still_reaching(reaching: Flags, masses: Floats) -> Flags:
    return reaching & (masses >= _NEGLIGIBLE * masses.sum(1, keepdims=True))


class Reach:
    """EM's shortcut through the patches of rows that every rank holds. Collective."""

    def __init__(self, rows: Rows, mixture: Mixture, team: Pool) -> None:
        count, own = len(rows), team.share(len(rows))
        depth = min(int(np.log2(count / _SAMPLE_PATCH_ROWS)), 8)
        partition = Partition.of(rows.points[:, : 64 << depth], mixture.circular, depth)
        places = np.arange(count)[own]
        piece = Piece(
            places,
            rows.points[:, own].copy(),
            rows.weights[own],
            np.ones(len(places)),
            places / count,
        )
        self._patches = Patches(partition, [piece], team, np.float64)
        self._reaching = self._patches.everywhere(mixture)
        self.keep(np.arange(len(mixture.weights)))

    @classmethod
    def if_it_pays(cls, rows: Rows, mixture: Mixture, team: Pool) -> "Reach | None":
        pays = len(mixture.weights) >= _FEWEST_COMPONENTS and len(rows) >= 8 * _SAMPLE_PATCH_ROWS
        return cls(rows, mixture, team) if pays else None

    def keep(self, components: Ints) -> None:
        """A component that is named twice has been split, and both halves reach as far."""
        self._reaching = self._reaching.take(components, 1)
        self._masses, self._seen = np.zeros(self._reaching.shape, np.float32), 0

    def sums(self, mixture: Mixture, turn: int, batches: int) -> Floats:
        count = len(TRAINING)
        lots = TRAINING[count * turn // batches : count * (turn + 1) // batches]
        sums = self._patches.expect(mixture, self._reaching, lots, self._masses)
        self._seen += len(lots)
        if 2 * self._seen >= count:
            self._reaching = still_reaching(self._reaching, self._masses)
        return sums

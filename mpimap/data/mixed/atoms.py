"""Point masses in a continuous column, and the room that each gets in the latent column."""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from mpimap.arrays import Floats
from mpimap.data.heaps import towering
from mpimap.measures.codings import Atoms
from mpimap.measures.kinds import Interval

_LEAST_SHARE, _FEWEST_ROWS = 0.005, 8
_EVERY_SHARE = 0.05  # a rounded measurement has some rarer values, in its tails
_FEWEST_OTHERS = 5  # distinct values, which the continuous part needs
_MOST = 10
_DEPTHS = np.linspace(-4, 4, 161)  # of a normal law's centre within its cell, in its widths


def find_atoms(values: Floats) -> tuple[Floats, bool]:
    """Among a column's separate draws: the point masses, and whether they are all that it has."""
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() < _FEWEST_ROWS:
        return distinct[:0], False
    atoms = towering(counts, _MOST) & (counts >= max(_FEWEST_ROWS, _LEAST_SHARE * len(values)))
    common = counts.min() >= max(_FEWEST_ROWS, _EVERY_SHARE * len(values))
    if common or (atoms.any() and np.count_nonzero(~atoms) < _FEWEST_OTHERS):
        return distinct, True
    return distinct[atoms], False


def _height_beside(atom: float, others: Floats, weights: Floats) -> float:
    """The density of the other rows at the atom, from the nearest of them."""
    order = np.argsort(distances := np.abs(others - atom))[: int(len(others) ** 0.5) + 1]
    sides = 1 + (others.min() < atom < others.max())
    return float(weights[order].sum() / distances[order[-1]] / sides)


def atom_coding(
    atoms: Floats, values: Floats, weights: Floats, bounds: Interval, uniforms: Floats
) -> tuple[Atoms, Floats]:
    """The coding, and a first guess at the latent values, whose density has no jump at a cell.

    An end's cell holds part of a normal law: its tail, where a detector clipped the column, or all
    of it, where the other rows keep their distance.
    """
    rest = ~np.isin(values, atoms)
    others, masses = values[rest], np.array([weights[values == atom].sum() for atom in atoms])
    spread = np.ptp(np.quantile(others, [0.16, 0.84])) / 2 or np.ptp(others) / 2
    heights = np.array([_height_beside(atom, others, weights[rest]) for atom in atoms])
    widths = np.minimum(masses / heights, 8 * spread)
    least, most = values.min(), values.max()
    low, high = least if atoms[0] == least else bounds[0], most if atoms[-1] == most else bounds[1]
    anchors = [low if low > -np.inf else least, high if high < np.inf else most]
    knots = np.sort(np.r_[atoms, np.union1d(atoms, anchors)])
    rises = np.zeros(len(knots))
    rises[1:][np.diff(knots) == 0] = widths
    coding = Atoms(knots, knots + np.cumsum(rises), (float(low), float(high)))
    start, stop, _ = coding.cells(values)
    latent = start.copy()
    hazards = np.exp(-(_DEPTHS**2) / 2 - log_ndtr(_DEPTHS)) / np.sqrt(2 * np.pi)
    for atom, mass, height, width in zip(atoms, masses, heights, widths, strict=True):
        own = values == atom
        if least < atom < most:
            latent[own] += width * uniforms[own]
            continue
        scale = min(spread, hazards[0] * mass / height)
        depth = np.interp(scale * height / mass, hazards[::-1], _DEPTHS[::-1])
        inward = scale * (depth - ndtri(uniforms[own] * ndtr(depth)))
        latent[own] = stop[own] - inward if atom == least else start[own] + inward
    return coding, latent

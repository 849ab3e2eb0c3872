"""A particle species in the openPMD standard or its BeamPhysics extension, in SI units."""

from collections.abc import Iterator
from dataclasses import dataclass

import h5py
import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.array_table import ArrayTable, Fetch, Field, Store, column_of, unit_of
from mpimap.io.readers.table import Column
from mpimap.io.readers.weighting import Weighting

_WEIGHTS = ("weighting", "weight")
_STATUS = "particleStatus"
_BOOKKEEPING = {
    "id": "identifier",
    _STATUS: "status",
    **dict.fromkeys(_WEIGHTS, "weights"),
    **dict.fromkeys(("branchIndex", "elementIndex", "locationInElement"), "place in the lattice"),
}


def recognises(group: h5py.Group) -> bool:
    position = group.get("position")
    return isinstance(position, h5py.Group) and any(
        node is not None and "unitSI" in node.attrs for node in position.values()
    )


@dataclass(frozen=True)
class _Component:
    """The value for one real particle: the stored one over weight^power, plus an offset."""

    stored: Field | float
    offset: Field | float
    weight: Field | float
    power: float
    ruler: str  # a data set, which tells a constant how many rows a piece has

    def __call__(self, fetch: Fetch) -> Floats:
        values = _evaluate(self.stored, fetch)
        if self.power:
            with np.errstate(all="ignore"):  # a row of weight zero is never looked at
                values = values / _evaluate(self.weight, fetch) ** self.power
        values = values + _evaluate(self.offset, fetch)
        return values if values.ndim else np.full(len(fetch(self.ruler)), values)


def _evaluate(term: Field | float, fetch: Fetch) -> Floats:
    return np.asarray(term(fetch) if isinstance(term, Field) else term, float)


def _term(node: h5py.HLObject | None, default: float) -> Field | float:
    if isinstance(node, h5py.Dataset):
        return Field(node.name, scale=unit_of(node))
    return default if node is None else np.asarray(node.attrs["value"]).item() * unit_of(node)


def _components(species: h5py.Group) -> Iterator[tuple[str, h5py.HLObject, h5py.HLObject]]:
    """Names, records and components. A constant component is a group with a `value`."""
    for name, record in species.items():
        if name == "particlePatches" or name.endswith("Offset"):
            continue
        if isinstance(record, h5py.Dataset) or "value" in record.attrs:
            yield name, record, record
        else:
            yield from ((f"{name}/{axis}", record, node) for axis, node in record.items())


def _offset_of(species: h5py.Group, name: str) -> h5py.HLObject | None:
    record, slash, axis = name.partition("/")
    return species.get(f"{record}Offset{slash}{axis}")


def read(path: str, label: str, store: Store, species: h5py.Group) -> list[ArrayTable]:
    components = list(_components(species))
    nodes = [n for name, _, node in components for n in (node, _offset_of(species, name))]
    stored = [node for node in nodes if isinstance(node, h5py.Dataset)]
    shapes = {node.shape for node in stored}
    if len(shapes) != 1 or stored[0].ndim != 1:
        raise InputError(f"{label}: the records must share one length, but have shapes {shapes}")
    table = ArrayTable(path, label, store, stored[0].shape[0], named=True)
    table.kind = "openPMD"
    weights = tuple(name for name in _WEIGHTS if name in species)[:1]
    weight = _term(species[weights[0]], 1.0) if weights else 1.0
    # A bunch that is tracked without a charge has the constant weight zero.
    table.weighting = Weighting(
        weights if weight else (), status=_STATUS if _STATUS in species else None
    )

    for name, record, node in components:
        offset = _offset_of(species, name)
        arrays = [part for part in (node, offset) if isinstance(part, h5py.Dataset)]
        column = column_of(name, arrays[0].dtype) if arrays else Column(name, "constant")
        column.left_out = _BOOKKEEPING.get(name, column.left_out)
        summed = name not in _WEIGHTS and record.attrs.get("macroWeighted", 0)
        power = float(record.attrs.get("weightingPower", 0)) if summed else 0.0
        field = _Component(_term(node, 0.0), _term(offset, 0.0), weight, power, stored[0].name)
        table.add(column, field, (arrays or stored)[0])
    return [table]

"""A particle species in the openPMD standard, as a table in SI units."""

from collections.abc import Iterator
from dataclasses import dataclass

import h5py

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.readers.array_table import ArrayTable, Fetch, Field, Store, column_of, unit_of
from mpimap.io.readers.table import Column

_BOOKKEEPING = {"id": "identifier", "particleStatus": "status", "weighting": "weights"}


def is_species(group: h5py.Group) -> bool:
    position = group.get("position")
    return isinstance(position, h5py.Group) and any(
        node is not None and "unitSI" in node.attrs for node in position.values()
    )


@dataclass(frozen=True)
class _Component:
    """The value for one real particle: the stored one over weight^power, plus an offset."""

    stored: Field
    offset: Field | float
    weight: Field | float
    power: float

    def __call__(self, fetch: Fetch) -> Floats:
        values = self.stored(fetch).astype(float)
        if self.power:
            values /= _evaluate(self.weight, fetch) ** self.power
        return values + _evaluate(self.offset, fetch)


def _evaluate(term: Field | float, fetch: Fetch) -> Floats | float:
    return term(fetch) if isinstance(term, Field) else term


def _term(node: h5py.HLObject | None, default: float) -> Field | float:
    if isinstance(node, h5py.Dataset):
        return Field(node.name, scale=unit_of(node))
    return default if node is None else float(node.attrs["value"]) * unit_of(node)


def _components(species: h5py.Group) -> Iterator[tuple[str, h5py.HLObject, h5py.HLObject]]:
    """Names, records and components. A constant component is a group with a `value`."""
    for name, record in species.items():
        if name in ("particlePatches", "positionOffset"):
            continue
        if isinstance(record, h5py.Dataset) or "value" in record.attrs:
            yield name, record, record
        else:
            yield from ((f"{name}/{axis}", record, node) for axis, node in record.items())


def table_of_species(path: str, label: str, store: Store, species: h5py.Group) -> ArrayTable:
    components = list(_components(species))
    stored = [node for _, _, node in components if isinstance(node, h5py.Dataset)]
    shapes = {node.shape for node in stored}
    if len(shapes) != 1 or stored[0].ndim != 1:
        raise InputError(f"{label}: the records must share one length, but have shapes {shapes}")
    table = ArrayTable(path, label, store, stored[0].shape[0], named=True)
    table.kind = "openPMD"
    weight = _term(species.get("weighting"), 1.0)
    if isinstance(weight, Field):
        table.weight = "weighting"

    for name, record, node in components:
        if not isinstance(node, h5py.Dataset):
            table.add(Column(name, "one constant", readable=False), Field(name), stored[0])
            continue
        column = column_of(name, node.dtype)
        column.left_out = _BOOKKEEPING.get(name, column.left_out)
        is_position = name.startswith("position/")
        offset = species.get(name.replace("position", "positionOffset")) if is_position else None
        summed = name != "weighting" and record.attrs.get("macroWeighted", 0)
        power = float(record.attrs.get("weightingPower", 0)) if summed else 0.0
        field = Field(node.name, scale=unit_of(node))
        table.add(column, _Component(field, _term(offset, 0.0), weight, power), node)
    return table

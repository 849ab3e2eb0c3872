"""NetCDF 4's conventions for HDF5 data sets: packed values, missing ones and coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mpimap.arrays import Floats


@dataclass(frozen=True)
class Packing:
    scale: float
    offset: float
    missing: Floats  # as stored
    unsigned: bool  # whether signed integers stand for unsigned ones

    def unpacked(self, stored: Floats) -> Floats:
        values = stored.astype(stored.dtype.str.replace("i", "u")) if self.unsigned else stored
        values = values.astype(float) * self.scale + self.offset
        values[np.isin(stored, self.missing)] = np.nan
        return values


def packing_of(array: Any) -> Packing | None:
    if not hasattr(array, "attrs") or array.dtype.kind not in "fiu":
        return None
    attrs = array.attrs
    marks = [np.ravel(attrs[name]) for name in ("_FillValue", "missing_value") if name in attrs]
    # What was never written holds a default, which for a single byte is a valid value too.
    if array.fillvalue and "DIMENSION_LIST" in attrs and array.dtype.itemsize > 1:
        marks.append(np.ravel(array.fillvalue))
    missing = np.concatenate([[], *marks]).astype(float)
    if array.dtype.kind == "f":  # a mark may have more digits than the values
        missing = missing.astype(array.dtype)
    scale = np.asarray(attrs.get("scale_factor", 1), float).item()
    offset = np.asarray(attrs.get("add_offset", 0), float).item()
    unsigned = _text(attrs.get("_Unsigned", "")).lower() == "true"
    plain = (scale, offset, unsigned) == (1, 0, False) and np.isnan(missing).all()
    return None if plain else Packing(scale, offset, missing, unsigned)


def is_coordinate(array: Any) -> bool:
    return bool(getattr(array, "is_scale", False))


def is_bare_dimension(array: Any) -> bool:
    """A data set that only gives a dimension its length."""
    return "not a netCDF variable" in _text(array.attrs.get("NAME", ""))


def _text(attribute: Any) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)

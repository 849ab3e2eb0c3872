"""HDF5 reads what was never written as a fill value, which would pass for samples."""

import math
from pathlib import Path
from typing import Any


def missing_part(array: Any, length: int) -> str | None:
    """What the first `length` rows of a data set lack. None for other kinds of array."""
    if not hasattr(array, "is_virtual"):
        return None
    if array.is_virtual:
        folder = Path(array.file.filename).parent
        for source in array.virtual_sources():
            name = source.file_name
            is_pattern = "%" in name
            places = (Path(name), folder / name, folder / Path(name).name)
            if not is_pattern and not any(place.exists() for place in places):
                return f"is kept in {name}, which is missing"
        return None
    if array.chunks:
        sides = zip((length, *array.shape[1:]), array.chunks, strict=True)
        whole = array.id.get_num_chunks() >= math.prod(-(-side // chunk) for side, chunk in sides)
    else:
        whole = array.id.get_storage_size() > 0
    return None if whole else f"has the shape {array.shape}, but not all of it was written"

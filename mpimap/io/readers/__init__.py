"""Data files as a `Source`: text, NumPy, HDF5 and Parquet, streamed in shares."""

from mpimap.io.readers.files import FileSource, open_files
from mpimap.io.readers.selection import find_column

__all__ = ["FileSource", "find_column", "open_files"]

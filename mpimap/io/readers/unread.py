"""Known formats that are not read. Several of them would pass for a table of numbers."""

import re

from mpimap.errors import InputError

_EXPORT = "save its columns as CSV, .npy or Parquet"
_VARIABLES = "compute the variables of interest, as with PLUMED's driver, and give those"
_NUMBER = rb"[ \t]+[-+]?\d*\.\d+(?:[eE][-+]?\d+)?"

# What the start of the file matches, the name of the format, and what to do.
_FORMATS = [
    (rb"SIMPLE  = ", "a FITS file", f"{_EXPORT}, as astropy.table can"),
    (rb"CDF[\x01\x02\x05]", "a classic NetCDF file", "convert it with nccopy -k nc4"),
    (rb"root\0", "a ROOT file", f"{_EXPORT}, as uproot can"),
    (rb"MATLAB 5\.0 MAT", "an old MATLAB file", "save it with -v7.3, which is HDF5"),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file", "save it as CSV"),
    (rb"(ARROW1|FEA1)\0", "an Arrow or Feather file", "save it as Parquet"),
    (rb"SQLite format 3", "an SQLite database", _EXPORT),
    (rb"\x80[\x02-\x05]", "a Python pickle", _EXPORT),
    (rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]", "an R data file", "save it with write.csv"),
    (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "packed by bzip2, xz or zstd", "unpack it"),
    (rb"(?s).{257}ustar *\0", "a tar archive", "unpack it"),
    (rb"SDDS\d\r?\n", "an SDDS file", f"{_EXPORT}, as sdds2stream can"),
    (rb"# vtk DataFile", "a VTK file", _EXPORT),
    (rb"%%MatrixMarket", "a Matrix Market file", _EXPORT),
    (rb'\s*(\{\s*"|\[\s*\{|\[\s*\[)', "JSON", _EXPORT),
    (rb"\s*<(\?xml|(?i:!doctype|html))", "XML or HTML", _EXPORT),
    (rb"ITEM: (TIME|UNITS)", "a LAMMPS dump", f"{_EXPORT}, without the ITEM blocks"),
    (rb"LAMMPS (\(|data file)", "a LAMMPS log or data file", _EXPORT),
    (rb"(T\0\0\0|\0\0\0T)CORD", "a DCD trajectory", _VARIABLES),
    (rb"\0\0\x07[\xc9\xcb\xe7]", "a GROMACS trajectory", _VARIABLES),
    (rb"(?:.*\n)*?(ATOM  |HETATM)[ \d]{5} .{18}([ \d-]{4}\.\d{3}){3}", "a PDB file", _VARIABLES),
    (rb".*\n *\d+\s*\n[ \d]{5}[ \w+'-]{10}[ \d]{5}%s" % _NUMBER, "a .gro structure", _VARIABLES),
    (rb" *\d+\s*?\n.*\n *[A-Z]\w{0,2}(%s){3}" % _NUMBER, "an XYZ trajectory", _VARIABLES),
]


def refuse_known_format(label: str, start: bytes) -> None:
    for pattern, name, advice in _FORMATS:
        if re.match(pattern, start):
            raise InputError(f"{label}: is {name}, which mpimap does not read; {advice}")

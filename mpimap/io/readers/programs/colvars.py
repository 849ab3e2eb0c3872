"""The trajectories of the Colvars module, in NAMD, LAMMPS and GROMACS."""

import re

from mpimap.errors import InputError
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable, refuse_other_names

_LABELS = re.compile(rb"# +(step .*)")
_FIRST_ROW = re.compile(r" *\d+ +(\( +)?-?\d\.\d{14}e[-+]\d+")
_BLANKED = bytes.maketrans(b"(,)", b"   ")
_LABEL_WIDTH = 18  # longer names are cut to make room for a prefix
_ABOUT_A_VARIABLE = {
    "r": "extended coordinate",
    "x0": "bias",
    **dict.fromkeys(("v", "vr"), "velocity"),
    **dict.fromkeys(("fa", "ft", "fs", "fr"), "force"),
    **dict.fromkeys(("Ep", "Ek"), "energy"),
}


class _Trajectory(TextTable):
    kind = "Colvars"
    header: list[str]

    def check(self, piece: bytes) -> None:
        refuse_other_names(piece, _LABELS, self.header, "labels")


def read(file: TextFile) -> list[TextTable]:
    if file.path.endswith(".hills.traj"):
        raise InputError(
            f"{file.path}: lists the hills of a Colvars bias, and no samples; "
            "give the run's .colvars.traj file"
        )
    header = file.comments[-1].split()[1:] if file.comments else []
    first_row = file.first_line
    if header[:1] != ["step"] or not (".traj" in file.path or _FIRST_ROW.match(first_row)):
        return []
    table = _Trajectory(file, bare=True, respell=_without_brackets)
    table.header = header
    # A vector, such as ( 1 , 2 , 3 ), has one label.
    values = re.findall(r"\([^)]*\)|\S+", first_row)
    if len(values) != len(header):
        raise InputError(f"{file.path}: has {len(header)} labels over {len(values)} values")
    elements = [
        [f"{label}[{k}]" for k in range(value.count(",") + 1)] if value[0] == "(" else [label]
        for label, value in zip(header, values, strict=True)
    ]
    table.rename([name for names in elements for name in names], "its line of labels")
    table.drop_unfinished_line()
    for label, names in zip(header, elements, strict=True):
        if role := _role_of(label, header):
            table.leave_out(role, names)
    return [table]


def _without_brackets(text: bytes) -> bytes:
    return text.translate(_BLANKED)


def _role_of(label: str, header: list[str]) -> str | None:
    prefix, _, subject = label.partition("_")
    if prefix in ("E", "W") and subject:  # a bias's energy and work
        return "bias"
    if subject[:_LABEL_WIDTH] in {other[:_LABEL_WIDTH] for other in header}:
        return _ABOUT_A_VARIABLE.get(prefix)
    return "step" if label == "step" else None

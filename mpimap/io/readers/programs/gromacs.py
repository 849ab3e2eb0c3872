"""The .xvg files of GROMACS: a table under the settings of a Grace plot."""

import re

import numpy as np

from mpimap.io.readers.table import Share
from mpimap.io.readers.text.dialect import to_text
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable

_SETTING = re.compile(r"@ *(TYPE|type|title|subtitle|[xy]axis|view|legend|with|target|s\d+) ")
_AXIS = re.compile(r'(?m)^@ *([xy])axis +label +"(.*)"')
_LEGEND = re.compile(r'(?m)^@ *(?:s(\d+) +legend|legend +string +(\d+)) +"(.*)"')
_TIME = re.compile(r"(time|t|frame|step)\b", re.IGNORECASE)


def read(file: TextFile) -> list[TextTable]:
    if not (_SETTING.match(file.first_line) or file.path.endswith((".xvg", ".xvg.gz"))):
        return []
    table = TextTable(file, bare=True, respell=_with_comments_for_settings)
    table.kind = "GROMACS"
    table.drop_unfinished_line()
    settings = to_text(b"\n".join(line for line in file.lines if line.startswith(b"@")))
    axes = dict(_AXIS.findall(settings))
    legends = {int(new or old): text for new, old, text in _LEGEND.findall(settings)}
    across, *sets = table.columns
    numeric = [column for column in sets if not column.left_out]
    if len(numeric) == 1 and not legends:
        legends = {0: axes.get("y", "")}
    names = [axes.get("x", ""), *(legends.get(k, "") for k in range(len(numeric)))]
    # Columns keep their numbers where the legends do not tell them apart.
    for column, name in zip([across, *numeric], names, strict=True):
        if name and len(legends) in (0, len(numeric)) and names.count(name) == 1:
            column.name, table.named = name, True
    if _TIME.match(axes.get("x", "")) or ("x" not in axes and _rises(table)):
        across.left_out = "time"
    elif _rises(table):
        table.doubt = (
            f"holds a curve over {across.name!r} rather than samples in time; "
            "name the samples in --columns if it has any"
        )
    return [table]


def _with_comments_for_settings(text: bytes) -> bytes:
    """An & ends a set. Before another set it stays, and is refused as a bad row."""
    if b"@" in text or b"&" in text:
        return re.sub(rb"(?m)^(@|&(?=\s*\Z))", b"# ", text)
    return text


def _rises(table: TextTable) -> bool:
    _, (values,) = next(table.blocks([0], 0, Share()))
    return len(values) > 1 and bool(np.all(np.diff(values) > 0))

"""Where results may go, and tables as CSV."""

import csv
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, TextIO

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.atomic import check_writable, replacing
from mpimap.io.readers.labels import Levels
from mpimap.io.readers.programs.runs import files_of_run
from mpimap.io.readers.text.dialect import to_number

_BINARY = (".h5", ".hdf5", ".npy", ".npz", ".parquet", ".gz", ".xlsx")


def _is_model(path: str) -> bool:
    from mpimap.io.model_file import MODEL  # h5py is slow to import

    return MODEL.recognises(path)


def _is_taken(path: str, inputs: Sequence[str]) -> bool:
    """Whether a file with contents is there. Refuses an input, under whatever name."""
    check_writable(path)
    if not os.path.exists(path):
        return False
    for argument in inputs:
        # A path inside the file may follow any colon.
        for name in [*accumulate(argument.split(":"), "{}:{}".format), *files_of_run(argument)]:
            if os.path.exists(name) and os.path.samefile(name, path):
                raise InputError(f"cannot write {path}: it is one of the inputs")
    return os.path.getsize(path) > 0


def check_model_output(path: str, inputs: Sequence[str]) -> None:
    if _is_taken(path, inputs) and not _is_model(path):
        raise InputError(
            f"cannot write {path}: it exists and is not an mpimap model; "
            "remove it or choose another name"
        )


def check_output(path: str, inputs: Sequence[str]) -> None:
    """For a table or a picture."""
    if _is_taken(path, inputs) and _is_model(path):
        raise InputError(f"cannot write {path}: it is an mpimap model")


@contextmanager
def text_output(path: str | None, inputs: Sequence[str]) -> Iterator[TextIO]:
    """Standard output, or a file that appears only if the block succeeds."""
    if path is None or path == "-":
        yield sys.stdout
        return
    check_output(path, inputs)
    if (suffix := Path(path).suffix.lower()) in _BINARY:
        raise InputError(f"cannot write {path}: the table is plain text, not {suffix}")
    with replacing(path) as draft, open(draft, "w", encoding="utf-8", newline="") as stream:
        yield stream


def inert(name: str) -> str:
    """A name that no spreadsheet takes for a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with underscores after any that came before."""
    result: list[str] = []
    for name in names:
        while name in result:
            name += "_"
        result.append(name)
    return result


def label_cells(levels: Levels) -> list[Any]:
    """Labels as a CSV file holds them. A lone sign or a signed number is no formula."""
    if not any(isinstance(level, str | bool) for level in levels):
        whole = all(float(level).is_integer() and abs(float(level)) < 2**53 for level in levels)
        return list(map(int if whole else float, levels))
    texts = list(map(str, levels))
    return [text if len(text) < 2 or to_number(text) is not None else inert(text) for text in texts]


def write_csv(
    stream: TextIO,
    names: Sequence[str],
    blocks: Iterable[Floats],
    levels: Mapping[int, Levels] | None = None,
    whole: Collection[int] = (),
) -> None:
    """Blocks of (rows, columns), each number with the digits that give it back exactly.

    A column with `levels` holds places among them.
    """
    import polars

    cells = {k: polars.Series(label_cells(own)) for k, own in (levels or {}).items()}

    def text_of(block: Floats) -> str:
        frame = polars.from_numpy(block, orient="row")
        for k in (*whole, *cells):
            column = frame.to_series(k).cast(polars.Int128 if k in whole else polars.UInt32)
            frame = frame.with_columns(
                (cells[k][column] if k in cells else column).alias(column.name)
            )
        return frame.write_csv(include_header=False, quote_style="non_numeric")

    texts = map(text_of, blocks)
    first = next(texts, "")  # bad input is most often found here, before anything is written
    # Quotes keep a name in one cell where semicolons, tabs or blanks would split it.
    quoting: Any = csv.QUOTE_MINIMAL if all(map(str.isidentifier, names)) else csv.QUOTE_ALL
    csv.writer(stream, quoting=quoting, lineterminator="\n").writerow(distinct(map(inert, names)))
    stream.write(first)
    stream.writelines(texts)

"""`mpimap summary`."""

import csv
from argparse import Namespace
from collections.abc import Sequence
from typing import TextIO

from mpimap.errors import InputError
from mpimap.frontends.cli.parts import part_of
from mpimap.frontends.outputs import inert, text_output
from mpimap.queries.density import load
from mpimap.queries.summary import Facts, Summary


def _summary(path: str, options: Namespace) -> Summary:
    model = load(path)
    try:
        return part_of(model, options).summary()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _write_csv(stream: TextIO, summaries: Sequence[tuple[str, Summary]]) -> None:
    print("model", "column", *Facts.__annotations__, sep=",", file=stream)
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for path, summary in summaries:
        writer.writerows([inert(path), inert(name), *own.values()] for name, own in summary.items())


def run(options: Namespace) -> None:
    ending = (options.output or "").lower().rpartition(".")[2]
    form = options.format or {"csv": "csv", "tex": "latex"}.get(ending, "table")
    with text_output(options.output, options.models) as stream:
        summaries = [(path, _summary(path, options)) for path in options.models]
        if form == "csv":
            _write_csv(stream, summaries)
            return
        tables = []
        for path, summary in summaries:
            title = "% " * (form == "latex") + " ".join(path.splitlines()) + "\n"
            table = summary.latex() if form == "latex" else str(summary)
            tables.append(title * (len(summaries) > 1) + table)
        print(*tables, sep="\n\n", file=stream)

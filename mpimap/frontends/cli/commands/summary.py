"""`mpimap summary`."""

import csv
from argparse import Namespace
from collections.abc import Sequence
from typing import Any, TextIO

from mpimap.errors import InputError
from mpimap.frontends.cli.parts import part_of
from mpimap.frontends.outputs import inert, label_cells, text_output
from mpimap.queries.density import load
from mpimap.queries.summary import Facts, Summary


def _summary(path: str, options: Namespace) -> Summary:
    model = load(path)
    try:
        return part_of(model, options).summary()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _write_csv(stream: TextIO, summaries: Sequence[tuple[str, Summary]]) -> None:
    """A category has a row for each label, with its share in place of the other facts."""
    keys = [key for key in Facts.__annotations__ if key != "shares"]
    labelled = any("shares" in facts for _, summary in summaries for facts in summary.values())
    print("model", "column", *keys, *["label", "share"] * labelled, sep=",", file=stream)
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for path, summary in summaries:
        for name, facts in summary.items():
            own: Any = facts
            rows = [[*(own[key] for key in keys), *[None, None] * labelled]]
            if shares := own.get("shares"):
                pairs = zip(label_cells(tuple(shares)), shares.values(), strict=True)
                rows = [[*[None] * len(keys), *pair] for pair in pairs]
            writer.writerows([inert(path), inert(name), *row] for row in rows)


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

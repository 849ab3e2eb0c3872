"""Which columns of a file stand for a model's."""

from argparse import Namespace
from collections.abc import Sequence

from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.frontends.cli.inputs import open_data
from mpimap.frontends.outputs import inert
from mpimap.io.readers import find_column
from mpimap.io.readers.formats import open_tables
from mpimap.io.readers.table import listing, positional_name


def _by_name(names: Sequence[str], available: Sequence[str]) -> list[str | None]:
    """Each name as the file spells it: in another case, or as our own CSV files guard it."""
    folded = {name.casefold() for name in available}
    spellings = ([s for s in (name, inert(name)) if s.casefold() in folded] for name in names)
    return [available[find_column(available, found[0])] if found else None for found in spellings]


def matched_columns(
    options: Namespace,
    model: Sequence[str],
    wanted: Sequence[str],
    chosen: Sequence[str] | None = None,
    labelled: bool = False,
) -> list[str]:
    """The data's names for the `wanted` columns of a model, from among those `chosen`.

    They are matched by position where the user chose columns of other names, or where the file
    or the model has none. Columns of text count only if the model is `labelled`.
    """
    table = open_tables(options.data[0])[0]
    available = table.names if chosen is None else open_data(options, chosen, categories={}).names
    found = _by_name(wanted, available)
    if None not in (found if table.named else _by_name(model, available)):
        return [name for name in found if name is not None]
    nameless = list(model) == [positional_name(axis) for axis in range(len(model))]
    if table.named and not nameless and chosen is None:
        missing = [name for name, match in zip(wanted, found, strict=True) if match is None]
        raise InputError(
            f"{table.label}: no column {listing([repr(name) for name in missing])}, which the "
            f"model has; the columns are {listing(available)}"
        )
    usable = available if labelled else ()
    for pool in (None, Pool()):  # then without constants and counters, as a fit reads the file
        if len(usable) != len(model):
            usable = open_data(options, chosen, pool, categories={}).names
    if len(usable) != len(model):
        raise InputError(
            f"{table.label}: cannot match {len(usable)} columns ({listing(usable)}) to the "
            f"model's {len(model)} ({listing(model)}) by position"
        )
    return [usable[model.index(name)] for name in wanted]

"""Which columns of which files a fit uses, and one line that says so."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from mpimap.errors import InputError
from mpimap.io.readers.table import Column, Table, listing
from mpimap.io.readers.weighting import Weighting, signed_terms, unknown_term

# An unnamed array with more columns than this, and fewer rows than columns, looks transposed.
_WIDEST_SHORT_ARRAY = 20


def find_column(names: Sequence[str], key: str | int) -> int:
    """The index of `key`: an exact name, else a name in another case, else a number from 0."""
    key = str(key)
    matches = _matches(names, key)
    if len(matches) > 1:
        found = listing([f"{names[index]!r} (number {index})" for index in matches])
        raise InputError(f"column {key!r} could be any of {found}")
    if matches:
        return matches[0]
    if not key.strip().isdecimal():
        raise InputError(f"no column {key!r}; the columns are {listing(names)}")
    if int(key) >= len(names):
        raise InputError(f"no column {key}; the columns are numbered 0 to {len(names) - 1}")
    return int(key)


def _matches(names: Sequence[str], key: str) -> list[int]:
    folded = key.strip().casefold()
    exact = [index for index, name in enumerate(names) if name == key]
    return exact or [index for index, name in enumerate(names) if name.casefold() == folded]


@dataclass(frozen=True)
class Selection:
    """Columns, by their names in the first file."""

    names: tuple[str, ...]
    weighting: Weighting
    kinds: dict[str, str] = field(default_factory=dict)  # those that the user declares
    by_default: bool = False


def select(
    tables: Sequence[Table],
    columns: Sequence[str] | None,
    weights: str | None,
    log_weights: str | None,
    kt: float,
    kinds: Sequence[tuple[str, str]],
) -> Selection:
    first = tables[0]
    declared: dict[str, str] = {}
    for key, kind in kinds:
        if declared.setdefault(name := _name(first, key, "--kind"), kind) != kind:
            raise InputError(f"--kind gives column {name!r} two kinds")
    unweighted = weights is not None and weights.lower() == "none"
    if not (weights is None or unweighted or log_weights is None):
        raise InputError("give --weights or --log-weights, not both")
    factors = () if weights is None or unweighted else (_name(first, weights, "--weights"),)

    def weighting_of(table: Table) -> Weighting:
        own = table.weighting
        # Naming a tempered chain's own weights must not leave it hot.
        is_own = weights is None or (factors and factors == own.factors)
        return own if is_own else Weighting(factors, status=own.status)

    weighting = weighting_of(first)
    for table in tables[1:]:
        _check_alike(first, table)
        if weighting_of(table) != weighting:
            raise InputError(
                f"{first.label} and {table.label} differ in their weights; "
                "fit them apart, or give --weights COLUMN or --weights none"
            )
    if log_weights is not None:
        for name, sign in _summed(first, log_weights):
            weighting = weighting.with_exponent(name, sign * kt)
    if columns is None:
        for table in tables if weights is None else ():
            if table.doubt:
                raise InputError(f"{table.label}: {table.doubt}")
        names = _default_names(first, weighting.columns, declared)
    else:
        names = tuple(_name(first, key, "--columns") for key in columns)
    if not names:
        raise InputError("--columns names no column")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"--columns names {name!r} twice")
    for name in declared:
        if name not in names:
            raise InputError(f"--kind names {name!r}, which --columns leaves out or is a weight")
    return Selection(names, weighting, declared, by_default=columns is None)


def _name(table: Table, key: str, option: str) -> str:
    try:
        return table.names[find_column(table.names, key)]
    except InputError as error:
        raise InputError(f"{table.label}: {option}: {error}") from None


def _summed(table: Table, text: str) -> list[tuple[str, int]]:
    """The columns of `--log-weights`, with their signs."""

    def is_name(key: str) -> bool:
        return key.strip().isdecimal() or bool(key and _matches(table.names, key))

    terms, *others = signed_terms(text, is_name) or [[(unknown_term(text, is_name), 1)]]
    named = [(_name(table, key, "--log-weights"), sign) for key, sign in terms]
    if others or len(dict(named)) < len(named):
        fault = (
            "can be read in two ways; use columns' numbers" if others else "names a column twice"
        )
        raise InputError(f"{table.label}: --log-weights {text} {fault}")
    return named


def _how_to_include(table: Table, used: Collection[str]) -> list[str]:
    labelled = (c.name for c in table.columns if c.left_out in ("text", "true or false"))
    names = [shlex.quote(f"{listing([name])}=category") for name in labelled if name not in used]
    return [f"to use labels, add an option such as --kind {name}" for name in names[:1]]


def _default_names(table: Table, weights: Sequence[str], asked: Collection[str]) -> tuple[str, ...]:
    usable = (c.name for c in table.columns if c.left_out is None or c.name in asked)
    if not (names := tuple(name for name in usable if name not in weights)):
        fault = f"{table.label}: no column of numbers to use among {listing(table.names)}"
        raise InputError("; ".join([fault, *_how_to_include(table, weights)]))
    if not table.named and table.rows and len(names) > max(table.rows, _WIDEST_SHORT_ARRAY):
        raise InputError(
            f"{table.label}: the shape is ({table.rows}, {len(names)}), which looks transposed; "
            "each sample must be a row"
        )
    return names


def _check_alike(first: Table, other: Table) -> None:
    both = f"{first.label} and {other.label}"
    if first.named != other.named:
        raise InputError(f"{both} cannot be matched: only one of them names its columns")
    if not first.named and len(first.columns) != len(other.columns):
        raise InputError(
            f"{both} cannot be matched: they have {len(first.columns)} and "
            f"{len(other.columns)} unnamed columns"
        )


def indices_in(table: Table, names: Sequence[str]) -> list[int]:
    """Where this file keeps the named columns."""
    indices = []
    exact: dict[str, list[int]] = {}
    for index, name in enumerate(table.names):
        exact.setdefault(name, []).append(index)
    for name in names:
        matches = exact.get(name) or _matches(table.names, name)
        if len(matches) != 1:
            raise InputError(
                f"{table.label}: no column {name!r}, which the first file has; "
                f"the columns are {listing(table.names)}"
            )
        column = table.columns[matches[0]]
        if not column.readable:
            raise InputError(f"{table.label}: column {name!r} holds {column.left_out}")
        if column.damage:
            raise InputError(f"{table.label}: column {name!r} {column.damage}")
        indices.append(matches[0])
    return indices


def agreed_column(tables: Sequence[Table], columns: Sequence[Column]) -> Column:
    """One column's bounds, period and label, from the files that declare them."""
    declared = [(t, c) for t, c in zip(tables, columns, strict=True) if c.bounds != (None, None)]
    if not declared:
        return columns[0]
    table, column = declared[0]
    for other_table, other in declared[1:]:
        if (other.bounds, other.periodic) != (column.bounds, column.periodic):
            raise InputError(
                f"{table.label} and {other_table.label} declare different bounds or periods "
                f"for column {column.name!r}: {column.bounds} and {other.bounds}"
            )
    return column


def describe(tables: Sequence[Table], selection: Selection, burn_in: float) -> str:
    """What is used, what is left out, and why."""
    first = tables[0]
    parts = [f"using {listing(selection.names)}", *selection.weighting.in_words()]
    if burn_in:
        amount = f"{100 * burn_in:g}% of the" if burn_in < 1 else f"{burn_in:.0f}"
        parts.append(f"dropped the first {amount} {first.burn_in_unit} of each file")

    seen = {*selection.names, *selection.weighting.columns}
    by_reason: dict[str, list[str]] = {}
    for table in tables:
        otherwise = "not chosen" if table is first else "not in the first file"
        for column in table.columns:
            known = column.name in seen or (
                table is not first and _matches(first.names, column.name)
            )
            if not known:
                seen.add(column.name)
                by_reason.setdefault(column.left_out or otherwise, []).append(column.name)
    if by_reason:
        groups = [f"{listing(names, 8)} ({reason})" for reason, names in by_reason.items()]
        parts.append("left out " + ", ".join(groups))
    if selection.by_default:
        parts += _how_to_include(first, [*selection.names, *selection.weighting.columns])
    parts += dict.fromkeys(note for table in tables for note in table.notes)
    return " ".join("; ".join(parts).splitlines())

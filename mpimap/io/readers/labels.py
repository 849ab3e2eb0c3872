"""Cells that may be labels: whether they are, their levels, and each cell's place among those."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.io.readers.table import listing
from mpimap.io.readers.text.dialect import is_amount, is_empty_cell, to_number, to_value
from mpimap.io.source import Category
from mpimap.settings import MAX_CATEGORIES

Levels = tuple[Category, ...]

_TRUTHS = {"true": True, "false": False}
_CODE = re.compile(r"0\d+|\d{16,}")  # digits that a number would not give back


def label_of(cell: Any) -> Category | None:
    """A cell as one of Python's own types, or None if it is empty."""
    if cell is None or cell is np.ma.masked or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, int):
        return cell if isinstance(cell, bool) else int(cell)
    if isinstance(cell, Real | Decimal):
        return None if math.isnan(cell) else float(cell)
    text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
    return text if text.strip() else None


def order_of(dtype: Any) -> Levels | None:
    """The levels that a pandas or Polars categorical lists, if any. None for other types."""
    if not str(dtype).startswith(("category", "Categorical", "Enum", "dictionary")):
        return None
    listed = dtype.categories if str(dtype).startswith(("category", "Enum")) else ()
    return tuple(label for label in map(label_of, listed) if label is not None)


def _meaning(label: Category) -> Category:
    """What two spellings of one label share. Our own CSV files put ' before a formula."""
    if not isinstance(label, str):
        return label
    text = unicodedata.normalize("NFC", label.strip().removeprefix("'"))
    return _TRUTHS.get(text.lower(), text) if (number := to_number(text)) is None else number


class Coder:
    """From cells to their places among some levels. Any other label gets the place after them."""

    def __init__(self, levels: Sequence[Category]) -> None:
        self.levels = tuple(levels)
        self._places = {_meaning(level): place for place, level in enumerate(levels)}
        self._places |= {level: place for place, level in enumerate(levels)}

    def place(self, cell: Any, empty_labels: Collection[str] = ()) -> float:
        if (label := label_of(cell)) is None:
            return math.nan
        otherwise = math.nan if label in empty_labels else len(self.levels)
        return self._places.get(label, self._places.get(_meaning(label), otherwise))

    def __call__(self, column: Floats, empty_labels: Collection[str] = ()) -> Floats:
        cells = column.tolist()
        places = {cell: self.place(cell, empty_labels) for cell in set(cells)}
        return np.fromiter(map(places.__getitem__, cells), float, len(cells))


def levels_by_place(names: Sequence[str], coders: Mapping[str, Coder]) -> tuple[Levels | None, ...]:
    return tuple(coders[name].levels if name in coders else None for name in names)


def numbers_in(column: Floats, name: str, locate: Callable[[int], str]) -> Floats:
    """A column of any type as numbers. `locate` tells where one of its rows is."""
    if column.dtype.kind in "fiub":
        return column
    try:
        return column.astype(float)
    except (TypeError, ValueError):
        values = np.empty(len(column))
    for row, label in enumerate(map(label_of, column.tolist())):
        value = to_value(label.strip()) if isinstance(label, str) else label
        if value is None and label is not None:
            raise InputError(f"{locate(row)}, column {name!r}: {not_a_number(str(label))}")
        values[row] = value
    return values


def not_a_number(cell: str) -> str:
    return f"{cell[:40]!r} is not a number; if the column holds labels, give it the kind category"


@dataclass
class Census:
    """The labels of a column, counted until there are too many."""

    declared: bool = False  # as a category, by the user or by its type
    untyped: bool = False  # its cells come from text files
    orders: set[Levels] = field(default_factory=set)  # those that its categoricals list
    counts: Counter[Category] = field(default_factory=Counter)
    taken_for_empty: set[str] = field(default_factory=set)

    @property
    def full(self) -> bool:
        return len(self.counts) > MAX_CATEGORIES

    def add(self, column: Floats, empty_labels: Collection[str] = ()) -> None:
        for cell, count in Counter(column.tolist()).items():
            if self.full:
                return
            if (label := label_of(cell)) in empty_labels:
                self.taken_for_empty.add(str(label))
            elif label is not None:
                # In a text file, an accent may be a character of its own or not.
                spelled = self.untyped and isinstance(label, str)
                self.counts[unicodedata.normalize("NFC", str(label)) if spelled else label] += count

    def join(self, other: "Census") -> None:
        self.declared |= other.declared
        self.orders |= other.orders
        self.counts += other.counts
        self.taken_for_empty |= other.taken_for_empty

    @property
    def holds_labels(self) -> bool:
        """Unless declared, a column that is mostly numbers is one of numbers with bad cells."""
        if not self.counts or (self.declared and not self.untyped):
            return bool(self.counts)
        filled = {key: n for key, n in self.counts.items() if not is_empty_cell(str(key))}
        if self.declared:
            texts = list(map(str, filled))
            return not texts or any(to_number(t) is None or _CODE.fullmatch(t) for t in texts)
        numeric = [count for label, count in filled.items() if _looks_numeric(label)]
        return 2 * len(numeric) <= len(filled) and 2 * sum(numeric) <= sum(filled.values())

    @property
    def levels(self) -> Levels:
        labels = set(self.counts)
        if self.untyped and all(str(label).lower() in _TRUTHS for label in labels):
            labels = set(map(_meaning, labels))
        order, *others = self.orders - {()} or [()]
        if not others and labels <= set(order):
            return tuple(level for level in order if level in labels)
        ordered = sorted(labels, key=lambda label: (isinstance(label, str), label))
        return tuple({str(label): label for label in ordered}.values())  # 1 and "1" are one

    def notes(self, name: str) -> Iterator[str]:
        """What the reading may have got wrong."""
        if self.taken_for_empty:
            yield f"took {listing(sorted(self.taken_for_empty))} in {name} for empty cells"
        spellings: dict[str, list[str]] = {}
        for text in map(str, self.levels):
            plain = unicodedata.normalize("NFKC", text).casefold().rstrip(". ")
            spellings.setdefault(plain, []).append(text)
        if alike := [text for texts in spellings.values() if texts[1:] for text in texts]:
            yield f"kept apart the similar labels {listing(alike, 6)} of {name}"


def _looks_numeric(label: Category) -> bool:
    if isinstance(label, str):
        return to_number(label.strip()) is not None or is_amount(label.strip())
    return not isinstance(label, bool)


def coders_of(
    censuses: Mapping[str, Census],
    blocks: Iterable[tuple[Sequence[Floats], Collection[str]]],
    source: str,
    pool: Pool,
) -> dict[str, Coder]:
    """For those of some named columns that prove to hold labels. Collective.

    A block has this rank's cells of each column, and the labels that stand for none there.
    """
    own = list(censuses.values())
    for columns, empty_labels in blocks:
        pool.pulse()
        for census, column in zip(own, columns, strict=True):
            if not census.full:
                census.add(column, empty_labels)
        if all(c.full for c in own) or any(c.full and c.holds_labels for c in own):
            break
    for rank, theirs in enumerate(pool.gather(own)):
        for census, other in zip(own, theirs, strict=True) if rank != pool.rank else ():
            census.join(other)
    labelled = {name: census for name, census in censuses.items() if census.holds_labels}
    for name, census in labelled.items():
        if census.full:
            raise InputError(
                f"{source}: column {name!r} has more labels than the limit of "
                f"{MAX_CATEGORIES:,}; leave it out, or join its rare labels"
            )
    return {name: Coder(census.levels) for name, census in labelled.items()}

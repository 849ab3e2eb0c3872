"""One opened file, whatever its format: its columns, and its rows in fixed pieces."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mpimap.arrays import Floats
from mpimap.errors import InputError, Stopped
from mpimap.io.readers.version import Version
from mpimap.io.readers.weighting import Weighting
from mpimap.io.source import Bounds, Category

PIECE_BYTES = 1 << 22
MOST_COLUMNS = 100_000

# The position of the first row within its file, and one array for each column asked for.
# A column that may hold labels comes as it is stored.
Block = tuple[int, list[Floats]]


@dataclass
class Column:
    name: str
    left_out: str | None = None  # why it is not used unless asked for
    readable: bool = True
    bounds: Bounds = (None, None)
    periodic: bool = False
    damage: str | None = None  # an error, if the column is used
    label: str | None = None  # in LaTeX
    varies: bool = False  # whether it is already known not to be constant
    may_count: bool = False  # it is left out if its values prove to number the rows
    may_label: bool = False  # it is not known to hold numbers
    order: tuple[Category, ...] | None = None  # of a stored categorical; empty if it has none
    verbatim: bool = False  # whether a text file is to give its cells, and not their numbers


@dataclass(frozen=True)
class Share:
    """Every `step`-th piece of a file, from the piece numbered `start`."""

    start: int = 0
    step: int = 1

    def holds(self, piece: int) -> bool:
        return piece % self.step == self.start


class Table(ABC):
    version: Version
    kind: str | None = None  # the program whose conventions apply
    weighting = Weighting()  # what those conventions imply
    doubt: str | None = None  # an error, unless the user chooses columns or weights
    rows: int | None = None  # where the head of the file tells
    sequential = False  # reaching a piece costs as much as reading all before it
    burn_in_unit = "rows"
    is_text = False  # so its cells have no types
    empty_labels: frozenset[str] = frozenset()

    def __init__(self, path: str, label: str, columns: list[Column], named: bool) -> None:
        self.path = path
        self.label = label
        self.columns = columns
        self.named = named
        self.notes: list[str] = []

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @abstractmethod
    def blocks(self, indices: Sequence[int], burn_in: float, share: Share) -> Iterator[Block]:
        """The given columns of the pieces in `share`, in file order."""

    @abstractmethod
    def locate(self, position: int) -> str:
        """Where the row at this position is, such as "line 12"."""

    def has_only_grown(self) -> bool:
        """Whether a file that has changed still starts with the rows that it had."""
        return False

    def leave_out(self, reason: str, names: Iterable[str]) -> None:
        chosen = set(names)
        for column in self.columns:
            if column.name in chosen:
                column.left_out = reason

    def burnt(self, burn_in: float, total: int) -> int:
        """How many of `total` rows or steps the burn-in drops."""
        # The rounding keeps 0.29 * 100 from falling to 28.
        count = int(round(burn_in * total, 6) if burn_in < 1 else burn_in)
        if count >= total:
            raise InputError(
                f"{self.label}: --burn-in {burn_in:g} drops all {total} {self.burn_in_unit}"
            )
        return count


def positional_name(index: int) -> str:
    return f"x{index}"


def listing(items: Sequence[str], limit: int = 24) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    # Control characters from a file must not reach a terminal.
    return (
        ", ".join(item if item.isprintable() else repr(item[:40]) for item in items[:limit]) + more
    )


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Report a library's failure on a file as bad input.

    Damaged files make h5py, zipfile and Polars raise nearly every type of exception.
    """
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # A panic in Polars derives from BaseException, as an interrupt does.
        panic = type(error).__name__ == "PanicException"
        if isinstance(error, Stopped) or not (panic or isinstance(error, Exception)):
            raise
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{label}: cannot be read: {cause.splitlines()[0]}") from error

"""The checkpoint file: which fit it belongs to, and how far that fit has come."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mpimap.errors import InputError
from mpimap.io.atomic import PathLike, check_writable
from mpimap.io.tree_file import Format
from mpimap.io.value_trees import as_tree, from_tree
from mpimap.trees import Tree

# Only the version of mpimap that wrote a checkpoint resumes it, so it follows the dataclasses.
CHECKPOINT = Format("checkpoint", 2)
_ADVICE = "remove it to start afresh, or name another checkpoint"


@dataclass
class Identified:
    """The head of a checkpoint. The fit adds its own fields."""

    data: str  # the rows' fingerprint
    settings: dict[str, Any]  # in JSON's types


Saved = TypeVar("Saved", bound=Identified)


def _contents(path: PathLike, version: int, tree: Tree) -> Any:
    try:
        if version == CHECKPOINT.version:
            return from_tree(tree)
    except (KeyError, ValueError, TypeError, AttributeError):
        pass
    raise InputError(f"{path} is a checkpoint of another version of mpimap; {_ADVICE}")


def read_checkpoint(path: PathLike, fresh: Saved) -> Saved:
    """What `path` holds of the fit that `fresh` would begin, or `fresh` if there is no file."""
    check_writable(path)
    if not Path(path).exists():
        return fresh
    try:
        version, tree = CHECKPOINT.read(path)
    except InputError as error:
        damaged = "damaged or truncated" in str(error)
        raise InputError(f"{error}; {_ADVICE if damaged else 'name another checkpoint'}") from error
    saved = _contents(path, version, tree)
    if saved.data != fresh.data:
        raise InputError(
            f"{path} is a checkpoint of other data: the files, their rows, or the choice of "
            f"columns, weights or burn-in have changed; {_ADVICE}"
        )
    changes = [
        f"{name} was {_shown(saved.settings.get(name))} and is now {_shown(value)}"
        for name, value in fresh.settings.items()
        if saved.settings.get(name) != value
    ]
    if changes:
        raise InputError(
            f"{path} is a checkpoint of other settings: {', '.join(changes)}; {_ADVICE}"
        )
    return saved


def _shown(value: Any) -> Any:
    return "left out" if value is None else value


def write_checkpoint(path: PathLike, saved: Identified) -> None:
    CHECKPOINT.write(path, as_tree(saved))


def remove_drafts(path: PathLike) -> None:
    """Clear away what a run that was killed while it wrote `path` has left beside it."""
    target = Path(path).resolve()
    for other in target.parent.iterdir():
        if re.fullmatch(rf"\.{re.escape(target.name)}\.\d+\.part", other.name):
            other.unlink(missing_ok=True)

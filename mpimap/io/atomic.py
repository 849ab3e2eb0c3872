"""Files that appear whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mpimap.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuse now what would fail after a long computation."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise InputError(f"cannot write {path}: permission denied")


def _take_permissions(draft: Path, target: Path) -> None:
    """As far as this user may, and the file system has them."""
    status = target.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, owner, group)
    mode = stat.S_IMODE(status.st_mode)
    if draft.stat().st_gid != status.st_gid:  # another group gets no more than everybody has
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):
        draft.chmod(mode)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A name beside `path` to write to. It takes the place of `path` if the block succeeds."""
    check_writable(path)
    target = Path(path).resolve()
    # Process numbers repeat from node to node.
    draft = target.with_name(f".{target.name}.{secrets.randbelow(10**9)}.part")
    try:
        if target.exists():
            draft.touch(0o600)
        yield draft
        with open(draft, "rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            _take_permissions(draft, target)
        os.replace(draft, target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)

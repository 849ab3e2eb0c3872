"""The files of a sampler's run, which share a root name."""

import os
import re
from pathlib import Path

from mpimap.io.readers.table import reading
from mpimap.io.readers.text.file import encoding_of

_CHAIN = r"(?:(?:[_.]|(?<![^/]))(\d+))?\.txt(?:\.gz)?"
_DEAD = ("_dead-birth.txt", "dead-birth.txt", "ev.dat")
# One of these files shows that a name is a root.
_KNOWN = (".updated.yaml", ".paramnames", "_dead-birth.txt", "dead-birth.txt", "phys_live.points")


def roots_of(path: str) -> list[str]:
    """The roots that ROOT.txt, ROOT_1.txt or ROOT.1.txt may have. A root may be a folder."""
    match = re.fullmatch(f"(.*?){_CHAIN}", path)
    return [path.removesuffix(".gz").removesuffix(".txt"), match[1]] if match else []


def beside(roots: list[str], *suffixes: str) -> Path | None:
    """The first file that there is with one of these roots and suffixes."""
    names = [root + suffix for root in roots for suffix in suffixes]
    # Within a folder that is the root, Cobaya writes updated.yaml without the first dot.
    names += [root + suffix[1:] for root in roots for suffix in suffixes if _is_bare(root, suffix)]
    return next((Path(name) for name in names if os.path.isfile(name)), None)


def _is_bare(root: str, suffix: str) -> bool:
    return not os.path.basename(root) and suffix.startswith(".")


def text_of(path: Path) -> str:
    with reading(str(path)):
        data = path.read_bytes()
        return data.decode(encoding_of(data), "replace").removeprefix("\N{BYTE ORDER MARK}")


def files_of_run(argument: str) -> list[str]:
    """The samples for which a root name stands. Empty for any other argument."""
    is_folder = os.path.isdir(argument) and not beside([argument], *_KNOWN)
    root = os.path.join(argument, "") if is_folder else argument
    if os.path.isfile(root) or not beside([root], *_KNOWN):
        return []
    folder, name = os.path.split(root)
    with reading(argument):
        files = set(os.listdir(folder or "."))
    # A packed copy beside a chain would count its rows twice.
    files -= {file + ".gz" for file in files}
    found = [match for file in files if (match := re.fullmatch(re.escape(name) + _CHAIN, file))]
    # So would GetDist's copy of Cobaya's chains.
    found = [match for match in found if match[1] and match[0][len(name)] == "."] or found
    chains = sorted((int(match[1] or 0), os.path.join(folder, match[0])) for match in found)
    dead = beside([root], *_DEAD)
    return [path for _, path in chains] or ([str(dead)] if dead else [])

"""Stan's CSV files, whose comments hold the settings of the run."""

import re

from mpimap.errors import InputError
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable

_HEADER = re.compile(r"\b(lp|log_p|lp_approx)__\b")
_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(\S+)")
_COUNTERS = (".chain", ".iteration", ".draw")  # added by R's package posterior


def read(file: TextFile) -> list[TextTable]:
    if not _HEADER.search(file.first_line):
        return []
    settings = {match[1]: match[2] for match in map(_SETTING.match, file.comments) if match}
    method = settings.get("method", "sample")
    if method == "optimize":
        raise InputError(f"{file.path}: holds the steps of Stan's optimiser, and no draws")
    table = TextTable(file)
    table.kind = "Stan"
    if settings:  # otherwise another program may have saved it
        table.drop_unfinished_line()
    for column in table.columns:
        if column.name.endswith("__") or column.name in _COUNTERS:
            column.left_out = "the sampler's"
    if method == "variational":
        table.skipped = 1
        table.notes.append("dropped the first row, which is the mean")
    elif warm_up := _saved_warm_up(file.path, settings):
        table.skipped = warm_up
        table.notes.append(f"dropped {warm_up} rows of warm-up")
    elif not settings and any(c.name == "stepsize__" and c.varies for c in table.columns):
        table.doubt = (
            "its step size varies, as in warm-up, and Stan's comments are gone; give Stan's own "
            "file, or name the parameters in --columns and drop any warm-up with --burn-in"
        )
    return [table]


def _saved_warm_up(path: str, settings: dict[str, str]) -> int:
    """CmdStan and RStan name the settings differently."""
    algorithm = settings.get("algorithm", settings.get("sampler_t", "")).lower()
    if settings.get("save_warmup", "").lower() not in ("1", "true") or algorithm == "fixed_param":
        return 0
    iterations = settings.get("num_warmup", settings.get("warmup", ""))
    thin = settings.get("thin", "1")
    if not (iterations.isdecimal() and thin.isdecimal() and int(thin)):
        raise InputError(f"{path}: holds Stan's warm-up, but no comment tells its length")
    return -(-int(iterations) // int(thin))

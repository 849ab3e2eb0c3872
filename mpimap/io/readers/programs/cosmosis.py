"""The text output of CosmoSIS: names in the first line, then settings, then rows."""

import configparser
import re

from mpimap.errors import InputError
from mpimap.io.readers.programs.getdist import set_range
from mpimap.io.readers.table import Column, Share
from mpimap.io.readers.text.dialect import to_number
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable
from mpimap.io.readers.weighting import Weighting

_NAMES = re.compile(r"#\w+--\S+\s(.*\s)?(post|like|weight|log_weight)\b")
_SETTING = re.compile(r"#(\w+)=(\S+)")
_NO_SAMPLERS = ("grid", "snake", "star", "gridmax", "maxlike", "pmaxlike", "minuit", "fisher")


def read(file: TextFile) -> list[TextTable]:
    comments = file.comments
    if not (comments and _NAMES.match(comments[0])):
        return []
    settings = {match[1]: match[2] for match in map(_SETTING.match, comments) if match}
    if (sampler := settings.get("sampler")) in _NO_SAMPLERS:
        raise InputError(
            f"{file.path}: comes from CosmoSIS's {sampler} sampler, whose rows are no sample of "
            "the posterior; run a Markov chain or nested sampling"
        )
    table = TextTable(file, bare=True)
    table.kind = "CosmoSIS"
    given = comments[0][1:].split()
    # Importance sampling writes the prior twice: first that of the chain that it starts from.
    names = ["old_" * given[k + 1 :].count(name) + name for k, name in enumerate(given)]
    table.rename(names, "its first line")
    table.drop_unfinished_line()

    values, priors = _ini(comments, "VALUES"), _ini(comments, "PRIORS")
    for index, column in enumerate(table.columns):
        if "--" not in column.name:
            column.left_out = "not parameters"
        elif index >= int(settings.get("n_varied", len(names))):
            column.left_out = "derived"
        else:
            _bound(column, values, priors, file.path)
    table.weighting = Weighting(
        tuple(name for name in ("weight", "old_weight") if name in names),
        tuple((name, 1) for name in ("log_weight", "old_log_weight") if name in names),
    )
    table.leave_out("weights", table.weighting.columns)
    if table.weighting.columns:
        _keep_last_sample(table)
    return [table]


def _ini(comments: list[str], title: str) -> dict[str, list[str]]:
    """From section--name to the words of its value, in one of the files that the comments copy."""
    text = "\n".join(line[2:].strip() for line in comments if line.startswith("##"))
    parser = configparser.RawConfigParser(
        strict=False, allow_no_value=True, inline_comment_prefixes=(";", "#")
    )
    parser.read_string(text.partition(f"START_OF_{title}_INI")[2].partition("END_OF_")[0])
    return {
        f"{section}--{name}".lower(): (value or "").split()
        for section in parser.sections()
        for name, value in parser.items(section)
    }


def _bound(
    column: Column, values: dict[str, list[str]], priors: dict[str, list[str]], origin: str
) -> None:
    """A value is its lower limit, any starting point, and its upper limit."""
    value, prior = values.get(column.name.lower(), []), priors.get(column.name.lower(), [""])
    ranges = [value, prior[1:]] if "".join(prior[:1]).lower().startswith("uni") else [value]
    ends = [(to_number(words[0]), to_number(words[-1])) for words in ranges if len(words) > 1]
    known = [(low, high) for low, high in ends if low is not None and high is not None]
    if known:
        lows, highs = zip(*known, strict=True)
        set_range(column, max(lows), min(highs), False, origin)


def _keep_last_sample(table: TextTable) -> None:
    """Samplers with weights may write their whole sample again and again, and then its size."""
    rows, sizes = 0, []
    for _, piece, _ in table.pieces(Share()):
        rows += table.count_rows(piece)
        sizes += re.findall(rb"#nsample=(\d+)", piece)
    if sizes and rows > int(sizes[-1]):
        table.skipped = rows - int(sizes[-1])
        table.notes.append(f"dropped {table.skipped} rows of earlier samples")

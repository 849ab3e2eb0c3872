"""Cobaya's chains, which ROOT.updated.yaml describes."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from mpimap.io.readers.programs.getdist import LEADING, apply_ranges, set_range, weigh_chain
from mpimap.io.readers.programs.runs import beside, roots_of, text_of
from mpimap.io.readers.table import Column, Share, reading
from mpimap.io.readers.text.file import TextFile
from mpimap.io.readers.text.table import TextTable

_STATISTIC = re.compile(r"minuslogpost|(minuslogprior|chi2)(__.*)?", re.IGNORECASE)
_PARTS_OF_POSTERIOR = ("minuslogpost", "minuslogprior", "chi2")


def read(file: TextFile) -> list[TextTable]:
    if not any(b"minuslogpost" in line.lower() for line in file.lines):
        return []
    table = TextTable(file)
    if [name.lower() for name in table.names[:2]] != LEADING:
        return []
    roots = roots_of(file.path)
    if path := beside(roots, ".updated.yaml"):
        with reading(str(path)):
            info = _parsed(text_of(path))
            parameters = _parameters(info)
            for column in table.columns:
                if column.name in parameters:
                    _describe(column, parameters[column.name], str(path))
            # Post-processing cools a chain, though it keeps the sampler's settings.
            settings = {} if "post" in info else _section(info, "sampler", "mcmc")
            temperature = str(settings.get("temperature", "1")).replace("null", "1")
        weigh_chain(table, "Cobaya", temperature)
    else:
        table.notes.append("found no .updated.yaml, which tells of bounds and derived parameters")
        table.drop_unfinished_line()
        weigh_chain(table, "Cobaya", _temperature_in_rows(table))
    table.leave_out("not parameters", filter(_STATISTIC.fullmatch, table.names))
    apply_ranges(table, roots)
    return [table]


@lru_cache(maxsize=1)  # a run's chains share the file
def _parsed(text: str) -> Mapping[str, Any]:
    import yaml

    # This loader makes only strings, lists and dictionaries, whatever the tags ask for.
    return _section(yaml.load(text, yaml.BaseLoader))


def _section(node: Any, *keys: str) -> Mapping[str, Any]:
    if not isinstance(node, dict):
        return {}
    return _section(node.get(keys[0]), *keys[1:]) if keys else node


def _parameters(info: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    first, added = _section(info, "params"), _section(info, "post", "add", "params")
    return {name: {**_section(first, name), **_section(added, name)} for name in {**first, **added}}


def _describe(column: Column, info: Mapping[str, Any], origin: str) -> None:
    column.label = info.get("latex") if isinstance(info.get("latex"), str) else None
    prior = info.get("prior")
    if prior is None:
        column.left_out = "derived"
        low, high = _number(info.get("min"), -math.inf), _number(info.get("max"), math.inf)
    else:
        column.left_out = None
        low, high = _support(prior)
    flags = (str(part.get("periodic")).lower() for part in (info, _section(prior)))
    set_range(column, low, high, "true" in flags, origin)


def _support(prior: Any) -> tuple[float, float]:
    """A prior is a pair of ends, or names a distribution of SciPy's and gives its arguments."""
    if isinstance(prior, list):
        return float(prior[0]), float(prior[1])
    name = prior.get("dist", "uniform")
    if name == "norm":  # the commonest needs no slow import
        return -math.inf, math.inf
    arguments = {k: _number(v, 0) for k, v in prior.items() if k not in ("dist", "periodic")}
    if "min" in arguments or "max" in arguments:
        low, high = arguments.pop("min", 0.0), arguments.pop("max", 1.0)
        if name in ("uniform", "truncnorm"):
            return low, high
        arguments |= {"loc": low, "scale": high - low}
    from scipy import stats

    distribution = vars(stats).get(name)
    if not isinstance(distribution, stats.rv_continuous):
        raise ValueError(f"SciPy has no continuous distribution {name!r}")
    low, high = distribution.support(**arguments)
    return float(low), float(high)


def _number(text: str | None, default: float) -> float:
    return default if text in (None, "null") else float(str(text).lower().replace(".inf", "inf"))


def _temperature_in_rows(table: TextTable) -> str:
    """The posterior is stored tempered, and the prior and the likelihood are not."""
    if not set(_PARTS_OF_POSTERIOR) <= set(table.names):
        return "1"
    indices = [table.names.index(name) for name in _PARTS_OF_POSTERIOR]
    _, (tempered, prior, chi2) = next(table.blocks(indices, 0, Share()))
    untempered = prior + chi2 / 2
    with np.errstate(all="ignore"):
        heat = (untempered @ tempered) / (tempered @ tempered)
        holds = np.allclose(heat * tempered, untempered, 0, 1e-5 * np.abs(chi2).max(initial=1))
    return f"{heat:.5g}" if holds and 0 < heat < math.inf else "1"

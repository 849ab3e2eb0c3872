"""Grids on a box under the uniform measure, and a known density's integrals against them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from mpimap.arrays import Floats
from mpimap.data.domain import Domain
from mpimap.errors import InputError
from mpimap.fit.budget import scheme
from mpimap.fit.plan import Plan
from mpimap.grids.levels import bounding
from mpimap.io.memory import ArraySource
from mpimap.quadrature.cell_rule import cell_rule_fits
from mpimap.queries.density import Density
from mpimap.selection.bases import uniform_on
from mpimap.settings import Settings
from mpimap.studies import cubature
from mpimap.studies.cubature import GaussRule, Pdf, SobolRule

_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Moments:
    """Of a density that is scaled to have mass 1 in the box."""

    loads: Floats
    divergence: float  # ∫ p log p dμ, with p taken against the uniform measure μ
    mass: float  # before the scaling
    rule: GaussRule | SobolRule


def plan_on_box(pdf: Pdf, bounds: Any, periodic: Collection[int], settings: Settings) -> Plan:
    box = cubature.checked_box(bounds)
    axes = range(len(box))
    names = pdf.columns if isinstance(pdf, Density) else [f"x{axis}" for axis in axes]
    if len(names) != len(box):
        raise InputError(f"the density has {len(names)} columns, and the bounds {len(box)}")
    if any(axis not in axes for axis in periodic):
        raise InputError(f"periodic must list columns from 0 to {axes[-1]}, not {periodic!r}")
    if settings.level is None:
        raise InputError("level must be a whole number of at least 1, not None")
    no_rows = ArraySource(np.empty((0, len(box))), None, names)
    domain = Domain.of(no_rows, dict(enumerate(box.tolist())), periodic)
    return Plan(domain, uniform_on(domain), scheme(len(box), settings.level, settings, "uniform"))


def moments(pdf: Pdf, plan: Plan, memory: float) -> tuple[Moments, float]:
    """On the plan's grids; and the mass that moved within a grid between the last two rules."""
    whole = bounding(plan.levels)
    d = len(whole)
    rules: Sequence[GaussRule | SobolRule] = cubature.sobol_rules(d, 4)
    if d <= cubature.MOST_GAUSS_AXES and cell_rule_fits(whole, memory):
        rules = [GaussRule(d, max(whole), order=2), *cubature.gauss_rules(d, max(whole))]
    found, change = None, np.inf
    for rule in rules:
        previous, found = found, _integrated(pdf, plan, rule)
        if previous and found:
            change = np.abs(found.loads - previous.loads).sum() / len(plan.grids.levels)
            change += abs(previous.mass / found.mass - 1)
            if change < _TOLERANCE:
                break
    if found is None:
        raise InputError("the density is zero wherever it was evaluated within the bounds")
    return found, float(change)


def _integrated(pdf: Pdf, plan: Plan, rule: GaussRule | SobolRule) -> Moments | None:
    grids = plan.grids
    loads, mass, p_log_p = np.zeros(grids.size), 0.0, 0.0
    for unit, weights in rule.blocks():
        rows, volumes = cubature.from_unit(plan.bases.final.columns, unit)
        p = cubature.heights(pdf, rows) * volumes
        grids.bin(unit, p * weights, loads)
        mass, p_log_p = mass + float(weights @ p), p_log_p + float(weights @ xlogy(p, p))
    return Moments(loads / mass, p_log_p / mass - math.log(mass), mass, rule) if mass else None

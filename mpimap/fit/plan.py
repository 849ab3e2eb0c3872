"""Everything that a fit decides before it bins the rows: the base, the grids and the prior."""

from dataclasses import dataclass

import numpy as np

from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.data.sample import Sample, prepare
from mpimap.data.survey import Survey, survey
from mpimap.errors import InputError
from mpimap.fit.budget import scheme
from mpimap.grids.levels import Level, bounding, node_count
from mpimap.grids.prior import Ends, Prior
from mpimap.grids.scattered import Grids
from mpimap.io.source import Source
from mpimap.model.report import HeldOut
from mpimap.quadrature.cell_rule import cell_rule_fits
from mpimap.selection.bases import Bases, fit_bases, uniform_on
from mpimap.selection.search import climb_levels, grow
from mpimap.selection.smoothing import Attempt, Tuner
from mpimap.selection.tilt import tilted
from mpimap.selection.trial import base_alone, make_trials
from mpimap.settings import Settings

SAMPLE_ROWS = 2**18
_ROUNDS = {"mixture": 3, "marginals": 5, "uniform": 5}


@dataclass(frozen=True)
class Plan:
    domain: Domain
    bases: Bases
    levels: list[Level]
    found: Survey | None = None  # None if the settings left nothing to choose
    sample: Sample | None = None
    tuned: Prior | None = None  # for a trial's training rows
    held_out: HeldOut | None = None

    @property
    def grids(self) -> Grids:
        """Those onto which the rows are binned."""
        return Grids(self.levels).merged()


def ends_of(domain: Domain, settings: Settings) -> Ends:
    return tuple("periodic" if periodic else settings.boundary for periodic in domain.periodic)


def make_plan(
    source: Source, domain: Domain, settings: Settings, solver: str, journal: Journal, pool: Pool
) -> Plan:
    """Collective."""
    d = len(domain.names)
    given = None not in (settings.level, settings.alpha, settings.beta)
    if settings.level or _on_every_axis(settings):
        levels = scheme(d, settings.level or 1, settings, settings.base)
        published = given and settings.base == "uniform" and domain.closed
        published &= settings.order != "chain"  # whose worth must be measured
        if published and cell_rule_fits(bounding(levels), settings.memory):
            return Plan(domain, uniform_on(domain), levels)

    with journal.phase("read", "reading the rows"):
        size = int(SAMPLE_ROWS * max(settings.effort, 0.1))
        found = survey(source, domain, size, settings.seed, pool)
    with journal.phase("sample", f"preparing {len(found.weights):,} of {found.tally.rows:,} rows"):
        domain = domain.with_periods(found.points)
        sample = prepare(found, domain, source.label, settings.seed, settings.order)
    with journal.phase("base", "fitting the base"):
        bases = fit_bases(sample, domain, settings, pool)
        fixed = settings.level or settings.alpha or settings.beta or _on_every_axis(settings)
        if settings.base in ("auto", "mixture") and not fixed:
            bases = tilted(bases, sample, domain, ends_of(domain, settings), settings, solver, pool)
    if given:
        return Plan(
            domain, bases, scheme(d, settings.level or 1, settings, bases.kind), found, sample
        )

    with journal.phase("search", "choosing the grids and the smoothing"):
        trials = make_trials(sample, bases, settings, pool)
        tuner = Tuner(trials, settings, found.tally.prior_rows(source), solver, pool)
        best = _search(tuner, ends_of(domain, settings), bases.kind, sample, journal)
    alone = base_alone(trials)
    held_out = HeldOut(base=alone, final=alone + best.gain)
    return Plan(domain, bases, best.grids.levels, found, sample, best.prior, held_out)


def _on_every_axis(settings: Settings) -> bool:
    """A grid that is constant along an axis is neither full nor zero on the boundary."""
    return settings.method == "full" or settings.boundary == "zero"


def _search(tuner: Tuner, ends: Ends, kind: str, sample: Sample, journal: Journal) -> Attempt:
    settings, d = tuner.settings, len(ends)
    if settings.level:
        return climb_levels(tuner, ends, [scheme(d, settings.level, settings, kind)])
    if not _on_every_axis(settings):
        return grow(
            tuner,
            ends,
            sample,
            round(_ROUNDS[kind] + np.log2(max(settings.effort, 1))),
            journal.say,
        )
    schemes = [scheme(d, 1, settings, kind)]
    for level in range(2, 11):
        try:
            levels = scheme(d, level, settings, kind)
        except InputError:  # too large for memory
            break
        if sum(map(node_count, levels)) > 20_000 * settings.effort:
            break
        schemes.append(levels)
    return climb_levels(tuner, ends, schemes[min(1, len(schemes) - 1) :])

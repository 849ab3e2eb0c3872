"""Everything that a fit decides before it bins the rows: the base, the grids and the prior."""

from dataclasses import dataclass, replace
from functools import partial

from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.data.domain import Domain
from mpimap.data.loads import AllRows, FoldLoads
from mpimap.data.mixed.census import census
from mpimap.data.sample import Sample, prepare
from mpimap.data.survey import Survey, survey
from mpimap.errors import InputError
from mpimap.fit.budget import scheme
from mpimap.grids.basis import BASES, HATS, Basis
from mpimap.grids.levels import Level
from mpimap.grids.prior import Ends, Prior
from mpimap.grids.scattered import Grids
from mpimap.io.source import Source
from mpimap.model.report import HeldOut
from mpimap.quadrature.choice import exactly_integrable
from mpimap.selection.bases import Bases, fit_bases, uniform_on
from mpimap.selection.budget import Budget
from mpimap.selection.choice import choose
from mpimap.selection.search import Search
from mpimap.selection.smoothing import Tuner, climb_levels
from mpimap.selection.tilt import tilted
from mpimap.selection.trial import base_alone, make_trials
from mpimap.settings import Settings
from mpimap.solve.schemes import Additive

SAMPLE_ROWS = 2**18


@dataclass(frozen=True)
class Plan:
    domain: Domain
    bases: Bases
    levels: list[Level]
    basis: Basis = HATS
    found: Survey | None = None  # None if the settings left nothing to choose
    sample: Sample | None = None
    tuned: Prior | Additive | None = None  # for a trial's training rows
    held_out: HeldOut | None = None
    loads: FoldLoads | None = None  # if the choice has binned all rows already

    @property
    def grids(self) -> Grids:
        """Those onto which the rows are binned."""
        return self.loads.grids if self.loads else Grids(self.levels, self.basis).merged()


def ends_of(domain: Domain, settings: Settings) -> Ends:
    return tuple("periodic" if periodic else settings.boundary for periodic in domain.periodic)


def make_plan(
    source: Source, domain: Domain, settings: Settings, solver: str, journal: Journal, pool: Pool
) -> Plan:
    """Collective."""
    d, basis = len(domain.names), BASES[settings.basis_degree]
    given = None not in (settings.level, settings.alpha, settings.beta)
    if settings.level or settings.on_every_axis:
        levels = scheme(d, settings.level or 1, settings, settings.base)
        published = given and settings.base == "uniform" and domain.closed
        published &= settings.order != "chain"  # whose worth must be measured
        published &= set(domain.declared.values()) <= {"continuous"}
        if published and exactly_integrable(Grids(levels, basis), settings.memory):
            # It makes no sample, from which empty cells could be filled.
            domain = replace(domain, missing="drop" if domain.missing == "drop" else "error")
            return Plan(domain, uniform_on(domain), levels, basis)

    with journal.phase("read", "reading the rows"):
        size = int(SAMPLE_ROWS * max(settings.effort, 0.1))
        found = survey(source, domain, size, settings.seed, pool)
    with journal.phase("sample", f"preparing {len(found.weights):,} of {found.tally.rows:,} rows"):
        domain = domain.with_periods(found.points)
        # The papers' prior keeps its meaning, which is that of a continuous density.
        kinds = not settings.one_prior, partial(census, source, domain, pool)
        sample = prepare(found, domain, source.label, settings.seed, settings.order, *kinds)
        domain = sample.domain
    ends, rows = ends_of(domain, settings), AllRows(source, found, sample, settings.seed)

    def best_base() -> Bases:
        with journal.phase("base", "fitting the base"):
            bases = fit_bases(sample, domain, settings, pool, rows)
            if settings.base in ("auto", "mixture") and not settings.one_prior:
                bases = tilted(bases, sample, ends, settings, pool)
            return bases

    if given:
        bases = best_base()
        levels = scheme(d, settings.level or 1, settings, bases.kind)
        return Plan(domain, bases, levels, basis, found, sample)

    with journal.phase("search", "choosing the grids and the smoothing"):
        if settings.level or settings.on_every_axis:
            bases = best_base()
            schemes = _regular_schemes(d, bases.kind, settings)
        else:
            search = Search(ends, Budget.of(sample, settings), settings, solver, pool)
            choice = choose(best_base, rows, search)
            bases, terms = choice.bases, choice.found.scheme
            if not settings.one_prior:
                chosen = terms, choice.held_out, choice.found.loads
                return Plan(domain, bases, terms.levels, basis, found, sample, *chosen)
            schemes = [terms.levels]
        trials = make_trials(sample, bases, settings, pool)
        tuner = Tuner(trials, settings, found.tally.prior_rows(source), solver, pool)
        first = replace(Prior.of(1, 1, 1, ends, basis), strength=0.1, beta=10.0)
        best, alone = climb_levels(tuner, first, schemes), base_alone(trials)
    held_out = HeldOut(base=alone, final=alone + best.gain)
    return Plan(domain, bases, best.grids.levels, basis, found, sample, best.prior, held_out)


def _regular_schemes(d: int, kind: str, settings: Settings) -> list[list[Level]]:
    """That of the given level, or else those of each level within the budget."""
    if settings.level:
        return [scheme(d, settings.level, settings, kind)]
    schemes = [scheme(d, 1, settings, kind)]
    for level in range(2, 11):
        try:
            levels = scheme(d, level, settings, kind)
        except InputError:  # too large for memory
            break
        if Grids(levels, BASES[settings.basis_degree]).size > 20_000 * settings.effort:
            break
        schemes.append(levels)
    return schemes[min(1, len(schemes) - 1) :]

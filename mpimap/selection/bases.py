"""The base measure that a fit starts from, named or chosen by validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool, by_columns
from mpimap.data.domain import Domain
from mpimap.data.loads import AllRows
from mpimap.data.sample import Sample
from mpimap.grids.prior import Prior
from mpimap.grids.scattered import Grids
from mpimap.measures.box import box_map
from mpimap.measures.columns import Column
from mpimap.measures.folds import floored
from mpimap.measures.margins import Margin
from mpimap.measures.measure import Measure
from mpimap.measures.product import Product
from mpimap.measures.sampling import sampled_rule
from mpimap.measures.student.blend import Blend
from mpimap.measures.student.ensemble import Ensemble, optimism
from mpimap.measures.student.growth import grown
from mpimap.measures.warp import Warp
from mpimap.quadrature.rule import SampledRule
from mpimap.selection.more_rows import outskirts, pieces
from mpimap.settings import Settings

MOST_TRIALS = 3
_EVENNESS = 0.2  # keeps some cells for tails and gaps, where a mixture is least sure
_MOST_ROWS = 12_000_000  # from which a mixture learns, at an effort of 1
_GUIDE_EFFORT = 0.1
_GUIDE_PRODUCT_WEIGHT = 0.25  # bounds the importance weights


@dataclass(frozen=True)
class Tilt:
    """A known part u₀ of the exponent. Fitting counts e^u₀ as part of the base measure."""

    grids: Grids
    values: Floats
    prior: Prior  # one under which its coefficients would be typical

    def __call__(self, unit: Floats) -> Floats:
        return self.grids.evaluate(self.values, unit)


@dataclass(frozen=True)
class Bases:
    kind: str
    final: Measure
    guide: Measure | None
    trials: tuple[Measure, ...]  # each has not seen the fold of its number
    tilt: Tilt | None = None
    thinning: float = 1.0  # draws from the base that are worth one, once tilted
    island_rows: tuple[Floats, ...] = ()  # of each small, separate cluster

    def rule(self, trial: int | None, count: int, seed: Sequence[int], pool: Pool) -> SampledRule:
        """For a trial's base measure, or for the final one. Collective."""
        base = self.final if trial is None else self.trials[trial]
        rule = sampled_rule(base, self.guide, count, seed, pool)
        if self.tilt:
            rule.log_weights[:] += self.tilt(rule.points)
        return rule


def _columns(domain: Domain, maps: list[Warp]) -> tuple[Column, ...]:
    return tuple(map(Column, domain.names, domain.kinds, maps, domain.labels))


def uniform_on(domain: Domain) -> Bases:
    """For a closed domain; it needs no rows."""
    maps = [Warp.line(low, high) for low, high in zip(domain.low, domain.high, strict=True)]
    return Bases("uniform", Product(_columns(domain, maps)), None, ())


def boxed(sample: Sample, domain: Domain, trials: int) -> Bases:
    """The product base that is even over the rows' range, and leaves their shape to the grids."""
    maps = [
        box_map(row, sample.weights, kind)
        for row, kind in zip(sample.points, domain.kinds, strict=True)
    ]
    base = Product(_columns(domain, maps))
    return Bases("box", base, None, (base,) * trials)


def margins_of(sample: Sample, domain: Domain) -> list[Margin]:
    supports = zip(sample.points, domain.low, domain.high, domain.periodic, strict=True)
    return [Margin(values, sample.weights, sample.size, *support) for values, *support in supports]


def _grid_columns(margins: list[Margin], domain: Domain) -> tuple[Column, ...]:
    return _columns(domain, [margin.distribution(_EVENNESS) for margin in margins])


def mixture_on(
    columns: tuple[Column, ...], sample: Sample, domain: Domain, settings: Settings, pool: Pool
) -> Bases:
    """A mixture base with these maps onto the cube. Collective."""
    margins = margins_of(sample, domain)
    ensemble = Ensemble(sample, margins, columns, settings.effort, settings.seed, pool)
    trials = tuple(ensemble.trial(fold) for fold in range(ensemble.trials))
    return Bases("mixture", ensemble.final(), None, trials)


def _held_out_score(bases: Sequence[Measure], sample: Sample, pool: Pool) -> float:
    score = 0.0
    for fold, base in enumerate(bases):
        held = sample.folds == fold
        logs = by_columns(base.logpdf, sample.points.compress(held, 1), pool)
        score += floored(logs) @ sample.weights[held]
    return float(score / sample.weights[sample.folds < len(bases)].sum())


def fit_bases(
    sample: Sample, domain: Domain, settings: Settings, pool: Pool, rows: AllRows | None = None
) -> Bases:
    """Collective. With `rows`, rare clusters are looked for beyond the sample too."""
    margins = margins_of(sample, domain)
    products = {
        "uniform": Product(_columns(domain, [margin.box() for margin in margins])),
        "marginals": Product(_columns(domain, [margin.distribution() for margin in margins])),
    }
    kind = settings.base
    if kind in products:
        effort = _GUIDE_EFFORT * settings.effort
        ensemble = Ensemble(sample, margins, products[kind].columns, effort, settings.seed, pool)
    else:
        columns = _grid_columns(margins, domain)
        rarest = (
            partial(outskirts, rows, len(sample.weights), pool)
            if rows and not (rows.found.complete and sample is rows.sample)
            else None
        )
        ensemble = Ensemble(sample, margins, columns, settings.effort, settings.seed, pool, rarest)
    trials = [ensemble.trial(fold) for fold in range(ensemble.trials)]
    if kind == "auto":
        scores = {"mixture": _held_out_score(trials, sample, pool)}
        # On an open side the uniform base's box is drawn around the held-out rows too.
        for name in ("marginals", "uniform") if domain.closed else ("marginals",):
            maps = [column.to_unit for column in products[name].columns]
            scores[name] = _held_out_score([products[name]] * len(trials), sample, pool)
            if name == "marginals":  # its knots are rougher than a mixture, so it must be ahead
                scores[name] -= 2 * (optimism(maps, sample.size) + ensemble.tolerance)
            else:
                scores[name] += ensemble.tolerance
        kind = max(scores, key=lambda name: scores[name])
    if kind == "mixture":
        return Bases(kind, ensemble.final(), None, tuple(trials), island_rows=ensemble.island_rows)
    base = products[kind]
    guide = replace(ensemble.guide(_GUIDE_PRODUCT_WEIGHT), columns=base.columns)
    return Bases(kind, base, guide, (base,) * (MOST_TRIALS if sample.size < 3000 else 1))


def learn_from_all_rows(bases: Bases, rows: AllRows, settings: Settings, pool: Pool) -> Bases:
    """A larger mixture, if the sample holds only a small part of the rows. Collective."""
    sample, trial, final = rows.sample, bases.trials[0], bases.final
    # Sorting holds three copies of each row, in single precision.
    fitting = settings.memory * 1e9 / (12 * len(sample.points) + 60)
    most = int(min(_MOST_ROWS * settings.effort, fitting))
    count = min(most, sample.fitting_rows)
    if bases.tilt or count < 2 * sample.size or rows.found.complete:
        return bases
    if not (isinstance(trial, Blend) and isinstance(final, Blend)):
        return bases
    more = pieces(rows, most, count, pool)
    trial, final = grown(trial, final, sample, more, count, settings.effort, settings.seed, pool)
    return replace(bases, final=final, trials=(trial,))

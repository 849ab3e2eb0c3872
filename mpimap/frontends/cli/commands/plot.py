"""`mpimap plot`."""

from argparse import Namespace

from mpimap.backends.pool import Pool
from mpimap.data.survey import survey
from mpimap.errors import InputError
from mpimap.frontends.cli.inputs import kt_of, open_data
from mpimap.frontends.cli.matching import matched_columns
from mpimap.frontends.cli.parts import named_intervals, part_of
from mpimap.frontends.cli.progress import tell
from mpimap.frontends.plots.corner import Rows, corner
from mpimap.frontends.plots.figures import check_picture, save
from mpimap.frontends.scoring import unbounded
from mpimap.queries.density import Density, load

_MOST_ROWS = 200_000


def _rows(options: Namespace, model: Density, part: Density) -> Rows | None:
    if not options.data:
        if options.weights or options.log_weights or options.burn_in:
            raise InputError("--weights, --log-weights and --burn-in have no effect without --data")
        return None
    if part.given:
        raise InputError("--data cannot lie beneath a conditional, which they do not follow")
    source = open_data(options, matched_columns(options, model.columns, part.columns))
    found = survey(source, unbounded(source), _MOST_ROWS, 0, Pool())
    tell(source.summary)
    return Rows(found.points, found.weights)


def run(options: Namespace) -> None:
    check_picture(options.output, [options.model, *options.data])
    if options.ceiling and not options.free_energy:
        raise InputError("--ceiling has no effect without --free-energy")
    kt, model = kt_of(options), load(options.model)
    part = part_of(model, options)
    figure = corner(
        part,
        ranges=named_intervals(options.range, model, part, "--range"),
        rows=_rows(options, model, part),
        confidence=options.bands,
        kt=kt if options.free_energy else None,
        ceiling=options.ceiling,
        points=options.points,
    )
    save(figure, options.output)

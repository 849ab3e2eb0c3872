"""`mpimap plot`."""

from argparse import Namespace
from pathlib import Path

from mpimap.backends.pool import Pool
from mpimap.data.survey import survey
from mpimap.errors import InputError
from mpimap.frontends.cli.inputs import axis_of, kt_of, names_in, open_data
from mpimap.frontends.cli.matching import matched_columns
from mpimap.frontends.cli.parts import named_intervals, part_of
from mpimap.frontends.cli.progress import tell
from mpimap.frontends.labelling import levels_of
from mpimap.frontends.plots.corner import LEVELS, Rows, corner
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
    names = matched_columns(options, model.columns, part.columns, None, bool(model.categories))
    source = open_data(options, names, categories=levels_of(part))
    found = survey(source, unbounded(source), _MOST_ROWS, 0, Pool())
    tell(source.summary)
    return Rows(found.points, found.weights)


def _overlaid(path: str, model: Density, part: Density) -> Density:
    """A further model, under the condition that the options put on the first."""
    other, given = load(path), {k: v for k, v in part.given.items() if k not in model.given}
    try:
        return other.conditional(given) if given else other
    except InputError as error:
        raise InputError(f"--given: {path}: {error}") from None


def _file_labels(paths: list[str]) -> list[str] | None:
    stems = [Path(path).stem for path in paths]
    return None if len(paths) == 1 else stems if len({*stems}) == len(paths) else paths


def _shown(key: str, model: Density, part: Density, option: str) -> str:
    if (name := model.columns[axis_of(model.columns, key, option)]) not in part.columns:
        raise InputError(f"{option}: column {name!r} is given or left out")
    return name


def _latex(text: str, model: Density, part: Density) -> tuple[str, str]:
    key, _, latex = text.partition("=")
    if not (key and latex):
        raise InputError(f"--latex {text}: write it as a=\\alpha, once for each column")
    return _shown(key, model, part, "--latex"), latex


def run(options: Namespace) -> None:
    check_picture(options.output, [*options.models, *options.data])
    if options.ceiling and not options.free_energy:
        raise InputError("--ceiling has no effect without --free-energy")
    if options.levels and options.free_energy and len(options.models) == 1:
        raise InputError("--levels has no effect on the free energy of one model")
    kt, model = kt_of(options), load(options.models[0])
    part = part_of(model, options)
    figure = corner(
        [part, *(_overlaid(path, model, part) for path in options.models[1:])],
        labels=options.labels or _file_labels(options.models),
        levels=options.levels or LEVELS,
        titles=options.titles,
        log={_shown(key, model, part, "--log") for text in options.log for key in names_in(text)},
        latex=dict(_latex(text, model, part) for text in options.latex),
        ranges=named_intervals(options.range, model, part, "--range"),
        rows=_rows(options, model, part),
        confidence=options.bands,
        kt=kt if options.free_energy else None,
        ceiling=options.ceiling,
        points=options.points,
    )
    save(figure, options.output)

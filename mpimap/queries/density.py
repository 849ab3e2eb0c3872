"""A fitted density, and the questions that it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from mpimap.arrays import Floats
from mpimap.errors import InputError
from mpimap.io.atomic import PathLike
from mpimap.measures.codings import Category
from mpimap.measures.columns import Column, as_points, decoded
from mpimap.model.evidence import Evidence
from mpimap.model.model import Model
from mpimap.model.record import Record
from mpimap.model.report import Report
from mpimap.queries import arguments, labels, summaries
from mpimap.queries.confidence import Limits
from mpimap.queries.distribution import limits, maps
from mpimap.queries.distribution.laws import Laws
from mpimap.queries.distribution.steps import Steps
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.integration.replicates import Estimate
from mpimap.queries.integration.sketch import Sketch
from mpimap.queries.recorded import Recorded
from mpimap.queries.summary import Summary, facts_of
from mpimap.queries.uncertainty import bands
from mpimap.queries.view import View

MAX_SAMPLE_VALUES = 2**31


def _answer(estimate: Estimate, return_error: bool) -> Any:
    return tuple(estimate) if return_error else estimate.value


def _share(value: Any, what: str) -> float:
    if (array := arguments.shares(value, what)).ndim:
        raise InputError(f"{what} must be one number, not {value!r}")
    return float(array)


def _as_recorded(columns: Sequence[Column], points: Floats) -> Floats:
    """Latent points, as rows for the caller."""
    return labels.labelled(columns, decoded(columns, points).T)


class Density:
    """A probability density. Wherever a column is asked for, its index or its name will do.

    `model` and `report` are those of the joint fit, in a marginal or a conditional too.
    """

    def __init__(
        self,
        model: Model,
        report: Report,
        evidence: Evidence | None = None,
        view: View | None = None,
    ) -> None:
        self.model, self.report, self._evidence = model, report, evidence
        self._view = view or View(model, tuple(range(len(model.base.columns))))
        self._integrals = Integrals(self._view)
        self._steps = Steps(self._integrals)
        self._recorded = Recorded(self._integrals, self._steps)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self._view.columns)

    @property
    def labels(self) -> tuple[str | None, ...]:
        """Each column's LaTeX label, without dollar signs, or None if its file gave none."""
        return tuple(column.label for column in self._view.columns)

    @property
    def bounds(self) -> tuple[tuple[float | None, float | None], ...]:
        """A (low, high) for each column, with None for an open side."""
        return tuple(
            (low if low > -np.inf else None, high if high < np.inf else None)
            for low, high in (column.bounds for column in self._view.columns)
        )

    @property
    def kinds(self) -> dict[str, str]:
        """Whether each column is continuous, an integer or a category."""
        return {c.name: c.coding.name if c.coding else "continuous" for c in self._view.columns}

    @property
    def categories(self) -> dict[str, tuple[Category, ...]]:
        """The levels of each column that is a category."""
        return {c.name: c.categories for c in self._view.columns if c.categories}

    @property
    def atoms(self) -> dict[str, tuple[float, ...]]:
        """The point masses of each continuous column that has any."""
        return {c.name: c.coding.atoms for c in self._view.columns if c.coding and c.coding.atoms}

    @property
    def periodic(self) -> tuple[bool, ...]:
        return tuple(column.periodic for column in self._view.columns)

    @property
    def given(self) -> dict[str, Any]:
        """The values that this density is conditional on."""
        known = self._view.known_values
        columns = [self.model.base.columns[axis] for axis in known]
        row = _as_recorded(columns, np.reshape(list(known.values()), (-1, 1)))[0].tolist()
        return {column.name: value for column, value in zip(columns, row, strict=True)}

    @property
    def error(self) -> float:
        """The numerical error of `logpdf`, as a root mean square under the density."""
        return self._recorded.error

    def __repr__(self) -> str:
        given = ", ".join(
            f"{name}={value:{'g' if isinstance(value, float) else ''}}"
            for name, value in self.given.items()
        )
        facts = [
            f"{key}={value!r}" for key, value in self.report.items() if key in ("rows", "base")
        ]
        of = ", ".join(self.columns) + (f" | {given}" if given else "")
        return (
            f"<Density of ({of}): {', '.join([*facts, f'grids={len(self.model.grids.levels)}'])}>"
        )

    def _at(self, points: Any, function: Callable[[Floats], Floats], *shape: int) -> Any:
        rows = arguments.Rows(points, self._view.columns)
        result = np.full((*shape, rows.count), -np.inf)
        for own, block in rows.finite_blocks(gaps=not shape):
            result[..., own] = function(block)
        return result.T[0] if rows.single else result

    def logpdf(self, points: Any) -> Floats:
        """At each row of an array or data frame, or at one point. −inf only outside the support.

        It is a log mass along a discrete column and at a point mass. A row with empty cells gets
        the marginal density of its other values.
        """
        return self._at(points, self._recorded.logpdf)

    def pdf(self, points: Any) -> Floats:
        logs = self.logpdf(points)
        return np.exp(logs, out=logs if logs.ndim else None)

    def gradient(self, points: Any) -> Floats:
        """Of `logpdf`, in the shape of the points. It is 0 outside the bounds, and along a mass."""
        rows = arguments.Rows(points, self._view.columns)
        result = np.zeros((rows.count, len(self.columns)))
        for own, block in rows.finite_blocks():
            result[own] = self._recorded.gradient(block).T
        return rows.shaped(result)

    def mode(self) -> Floats:
        """The highest point."""
        return labels.labelled(self._view.columns, self._recorded.mode()[None])[0]

    @property
    def _laws(self) -> list[Laws]:
        return [self._steps.of(axis).lone for axis in self._view.kept]

    def cdf(self, values: Any) -> Floats:
        """The mass up to each value, in a density of one column. An angle's starts at its bound."""
        if len(self.columns) > 1:
            raise InputError(
                f"cdf is for one column, and this density has {len(self.columns)}; "
                "take a marginal first, or ask for the probability of a box"
            )
        if self.categories:
            raise InputError(f"{self.columns[0]!r} is a category, so its values have no order")
        rows, (law,) = arguments.Rows(values, self._view.columns), self._laws
        result = np.empty(rows.count)
        for own, block in rows.blocks():
            result[own] = block[:, 0] > 0  # which stands only at ±∞
        for own, block in rows.finite_blocks():
            points, coding = as_points(self._view.columns, block), law.column.coding
            result[own] = law.cdf(coding.edge(points, above=True) if coding else points)[0]
        return result[0] if rows.single else result

    def quantile(self, q: Any) -> Floats:
        """Of each column's marginal: (len(q), columns), or (columns,) for one number."""
        shares = arguments.fractions(q, "q")
        table = np.array([limits.quantiles(law, np.atleast_1d(shares)) for law in self._laws]).T
        return table if shares.ndim else table[0]

    def interval(self, mass: float = 0.68) -> Floats:
        """Each column's shortest interval: (columns, 2). An arc runs upward, and may wrap."""
        return np.array([limits.shortest(law, _share(mass, "mass")) for law in self._laws])

    def summary(self) -> Summary:
        """Each column's mean, sd, median and limits. It prints as a table."""
        return Summary(self.columns, [facts_of(law) for law in self._laws], self.labels)

    def predict(
        self,
        column: Any,
        rows: Any,
        quantiles: Any = (0.05, 0.5, 0.95),
        *,
        return_mean: bool = False,
    ) -> Any:
        """Quantiles of one column, given each row's others: (rows, len(quantiles))."""
        found, view = arguments.places(self.columns, column), self._view
        if len(found) != 1 or len(self.columns) == 1:
            raise InputError("a prediction is of one column, given at least one other")
        shares = arguments.shares(quantiles, "each quantile").ravel()
        if view.columns[place := found[0]].categories:
            raise InputError(
                f"{self.columns[place]!r} is a category, so it has no quantiles; compare the "
                "log densities of its levels, or take the summary of a conditional"
            )
        table = arguments.other_rows(rows, view.columns, place)
        result = np.empty((1 + len(shares), table.count))
        for own, block in arguments.blocks_within(table, gaps=True):
            result[:, own] = self._recorded.predict(view.kept[place], block, shares)
        result = result[:, 0] if table.single else result
        return (result[1:].T, result[0]) if return_mean else result[1:].T

    def to_cube(self, points: Any) -> Floats:
        """A map that makes this density uniform on the unit cube.

        A value that has a mass owns a part of the cube, and goes to a point within that.
        """
        rows = arguments.Rows(points, self._view.columns)
        result = np.empty((rows.count, len(self.columns)))
        for own, block in arguments.blocks_within(rows, gaps=False):
            latent = self._recorded.latent(block)[: len(self.columns)]
            for row, place in np.argwhere(np.isnan(latent.T)):
                raise InputError(
                    f"row {own.start + row}, column {self.columns[place]!r}: "
                    "the density has no such value"
                )
            result[own] = maps.mapped(self._steps, latent, to_cube=True).T
        return rows.shaped(result)

    def from_cube(self, places: Any) -> Floats:
        """The inverse of `to_cube`, which a nested sampler can take as its prior transform."""
        rows = arguments.Rows(places, [replace(c, coding=None) for c in self._view.columns])
        result = np.empty((rows.count, len(self.columns)))
        for own, block in rows.blocks():
            arguments.check_within(
                block, own.start, self.columns, np.tile([0, 1], (block.shape[1], 1))
            )
            result[own] = maps.mapped(self._steps, block.T.astype(float), to_cube=False).T
        return rows.shaped(_as_recorded(self._view.columns, result.T))

    def sample(self, n: int, seed: Any = None) -> Floats:
        """(n, columns) draws. `seed` is a whole number or a NumPy generator."""
        most = MAX_SAMPLE_VALUES // len(self.columns)
        if not (isinstance(n, Integral) and 0 <= n <= most):
            raise InputError(
                f"the number of draws must be a whole number from 0 to {most:,}, not {n!r}"
            )
        try:
            rng = np.random.default_rng(seed)
        except (TypeError, ValueError) as error:
            raise InputError(f"seed must be a whole number of at least 0, not {seed!r}") from error
        return _as_recorded(self._view.columns, self._integrals.sampler.sample(int(n), rng).T)

    def _with(self, kept: list[int], given: Mapping[int, float]) -> "Density":
        if not kept:
            raise InputError("a density needs at least one column, and this leaves none")
        return Density(self.model, self.report, self._evidence, View.of(self.model, kept, given))

    def marginal(self, columns: Any) -> "Density":
        """The density of these columns, in this order."""
        places = arguments.places(self.columns, columns)
        return self._with([self._view.kept[place] for place in places], self._view.known_values)

    def conditional(self, given: Mapping[Any, Any]) -> "Density":
        """The density of the other columns, given {column: value}."""
        if not isinstance(given, Mapping):
            raise InputError(f"the condition must map columns to values, not be {given!r}")
        view, fixed = self._view, self._view.known_values
        for place, value in zip(arguments.places(self.columns, given), given.values(), strict=True):
            fixed[view.kept[place]] = arguments.given_value(view.columns[place], value)
        return self._with([axis for axis in view.kept if axis not in fixed], fixed)

    def probability(
        self, lower: Any = None, upper: Any = None, *, return_error: bool = False
    ) -> Any:
        """The mass of a box. Each side is a limit per column, or {column: limit}; None is open.

        On a periodic column the interval runs upward from `lower`, across the seam if need be.
        A box includes its ends. On a category, either side is a level or a list of levels.
        """
        boxes = arguments.boxes(self._view, lower, upper)
        return _answer(summaries.probability(self._integrals, boxes), return_error)

    def levels(self, masses: Any = (0.68, 0.95), *, return_error: bool = False) -> Any:
        """The heights of the density above which these masses lie."""
        masses = arguments.shares(masses, "each mass")
        return _answer(
            summaries.levels(self._integrals, masses, self._recorded.logpdf, self.error),
            return_error,
        )

    def mean(self, *, return_error: bool = False) -> Any:
        """Of a periodic column, the circular mean."""
        return _answer(summaries.mean(self._integrals), return_error)

    def covariance(self, *, return_error: bool = False) -> Any:
        """A periodic column's distance from its mean is taken the shorter way round."""
        return _answer(summaries.covariance(self._integrals), return_error)

    def extent(self, mass: float = 0.999) -> list[tuple[float, float]]:
        """For plots and grids: a (low, high) per column that holds this share of its mass."""
        return summaries.extent(self._integrals, _share(mass, "mass"))

    def sketch(self) -> Sketch:
        """For mpimap's own plots and grids: draws, and quick marginals that are made from them."""
        return Sketch(self._integrals)

    @cached_property
    def _uncertainty(self) -> Limits:
        if self._evidence is None:
            raise InputError("this density has no uncertainty: it was not fitted to rows")
        return Limits(self._integrals, self._recorded, self._evidence)

    def band(self, points: Any, confidence: float = 0.9) -> tuple[Floats, Floats]:
        """Pointwise lower and upper limits of the true log density, for up to 3 columns."""
        if (count := len(self.columns) + len(self._view.within)) > bands.MAX_COLUMNS:
            raise InputError(
                f"bands are for up to {bands.MAX_COLUMNS} columns, and this density has "
                f"{count}; take a marginal first"
            )
        level, uncertainty = _share(confidence, "confidence"), self._uncertainty
        lower, upper = self._at(points, lambda rows: uncertainty.band(rows, level), 2)
        return lower, upper

    def probability_interval(
        self, lower: Any = None, upper: Any = None, confidence: float = 0.9
    ) -> tuple[float, float]:
        """Limits of the true mass of a box, which is given as for `probability`."""
        boxes = arguments.boxes(self._view, lower, upper)
        return self._uncertainty.interval(boxes, _share(confidence, "confidence"))

    def log_ratio(
        self, box: Any, against: Any, confidence: float = 0.9
    ) -> tuple[float, float, float]:
        """The log of one box's mass over another's, and its limits. A box is (lower, upper)."""
        if not all(isinstance(sides, Sequence) and len(sides) == 2 for sides in (box, against)):
            raise InputError("each box must be a pair (lower, upper), as `probability` takes them")
        first, second = (arguments.boxes(self._view, *sides) for sides in (box, against))
        return self._uncertainty.log_ratio(first, second, _share(confidence, "confidence"))

    def _record(self) -> Record:
        view = self._view
        return Record(self.model, self.report, self._evidence, view.kept, view.known_values)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._record(),)

    def save(self, path: PathLike) -> None:
        from mpimap.io.model_file import write_model  # h5py is slow to import

        write_model(path, self._record())


def _restore(record: Record) -> Density:
    view = View.of(record.joint, record.kept, record.given)
    return Density(record.joint, record.report, record.evidence, view)


def load(path: PathLike) -> Density:
    """The density that `Density.save` or `mpimap fit` wrote."""
    from mpimap.io.model_file import read_model

    return _restore(read_model(path))

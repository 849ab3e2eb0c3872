"""How a row's weight follows from its columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mpimap.arrays import Floats

_SIGNS = re.compile(r"\s*[-+−][-+−\s]*")


def signed_terms(text: str, is_name: Callable[[str], bool]) -> list[list[tuple[str, int]]]:
    """Up to two ways to read a text as a sum of names, which may hold signs themselves."""
    if is_name(text):
        return [[(text, 1)]]
    text = "+" + text.strip()
    readings: dict[int, list[list[tuple[str, int]]]] = {len(text): [[]]}  # of each rest of the text
    for signs in reversed(list(_SIGNS.finditer(text))):
        sign = (-1) ** len(re.findall("[-−]", signs[0]))
        readings[signs.start()] = [
            [(name, sign), *rest]
            for stop, rests in readings.items()
            if is_name(name := text[signs.end() : stop])
            for rest in rests
        ][:2]
    return readings[0]


def unknown_term(text: str, is_name: Callable[[str], bool]) -> str:
    """The part of a sum that a message should name."""
    return next((term for term in _SIGNS.split(text) if term and not is_name(term)), text)


@dataclass(frozen=True)
class Weighting:
    """The product of the `factors`, and of exp(column / divisor) for each of the `exponents`."""

    factors: tuple[str, ...] = ()
    exponents: tuple[tuple[str, float], ...] = ()
    status: str | None = None  # a row counts only where this column is 1
    purpose: str = field(default="", compare=False)

    @property
    def columns(self) -> list[str]:
        status = [] if self.status is None else [self.status]
        return [*self.factors, *(name for name, _ in self.exponents), *status]

    @property
    def name(self) -> str | None:
        """The column that a message about a bad weight names."""
        return self.exponents[-1][0] if self.exponents else next(iter(self.columns), None)

    def with_exponent(self, name: str, divisor: float) -> "Weighting":
        """In place of any other part that this column has."""
        factors = tuple(factor for factor in self.factors if factor != name)
        others = [exponent for exponent in self.exponents if exponent[0] != name]
        return replace(self, factors=factors, exponents=(*others, (name, divisor)))

    def of(self, columns: Sequence[Floats]) -> Floats | None:
        """From the values of `self.columns`. Logarithms, if there are exponents."""
        if not columns:
            return None
        values = (np.asarray(column, np.float64) for column in columns)
        weights = np.ones(len(columns[0]))
        # The logarithm of a negative weight is NaN, which the fit refuses.
        with np.errstate(all="ignore"):
            for _ in self.factors:
                weights *= next(values)
            if self.exponents:
                weights = np.log(weights) if self.factors else np.zeros(len(weights))
            for _, divisor in self.exponents:
                weights += next(values) / divisor
        if self.status is not None:
            weights[next(values) != 1] = -np.inf if self.exponents else 0
        return weights

    def in_words(self) -> list[str]:
        logs = " ".join(
            f"{'+-'[divisor < 0]} {name}" + f" / {abs(divisor):.10g}" * (abs(divisor) != 1)
            for name, divisor in self.exponents
        )
        parts = [
            self.factors and f"weights from {' * '.join(self.factors)}",
            logs and f"log-weights from {logs.removeprefix('+ ')}",
            self.purpose,
            self.status and f"only rows whose {self.status} is 1",
        ]
        return [part for part in parts if part]

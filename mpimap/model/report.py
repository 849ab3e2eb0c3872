"""What a fit says about itself. Users see it as a dictionary, and as JSON."""

from typing import Any, TypedDict


class Smoothing(TypedDict):
    strength: float
    beta: float
    order: int  # of the derivative that the prior penalises


class ComponentReport(TypedDict):
    levels: list[int]
    coefficient: float
    objective: float
    steps: int
    rank: int
    seconds: float
    prior: Smoothing


class HeldOut(TypedDict):
    """Mean log densities of held-out rows."""

    base: float
    final: float


class Report(TypedDict, total=False):
    """docs/cli.md explains each key. A projection has only the first two groups."""

    version: str
    columns: list[str]
    method: str
    objective: float
    converged: bool
    normaliser_error: float
    settings: dict[str, Any]
    seconds: dict[str, float]

    divergence: float
    load_error: float

    rows: int
    empty_cells: dict[str, int]
    incomplete_rows: int
    effective_rows: float
    order: str
    grouped: bool
    warnings: list[str]
    base: str
    degree: int
    alpha: float | None  # None if it is beyond the range of a float
    beta: float
    strength: float
    tilt: Smoothing | None
    duality_gap: float | None
    steps: int
    quadrature: str
    quadrature_gap: float
    held_out: HeldOut | None
    components: list[ComponentReport]
    solver: str
    ranks: int

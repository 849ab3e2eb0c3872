"""The splits of the rows on which terms and schemes are fitted and judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mpimap.arrays import Floats
from mpimap.backends.journal import Journal
from mpimap.backends.pool import Pool
from mpimap.data.loads import FoldLoads
from mpimap.grids.scattered import Grids
from mpimap.measures.folds import FOLDS
from mpimap.quadrature.choice import OnMesh, Quadrature
from mpimap.solve.methods import solve
from mpimap.solve.problem import Problem, Solution
from mpimap.solve.schemes import Additive


def statistical_tolerance(rows: float) -> float:
    """A Newton decrement after which j is far nearer its minimum than so many rows can tell."""
    return min(20 / rows, 1e-4)


def chance_gain(held_out_rows: Sequence[float]) -> float:
    """The held-out gain that one spurious degree of freedom gives or takes, over these folds."""
    # Each fold trains the others, so the errors of several are not independent.
    return (1 + (len(held_out_rows) - 1) / 4) / sum(held_out_rows)


@dataclass(frozen=True)
class Fold:
    """One split of the rows, and the base that goes with it."""

    training: Floats  # loads
    held_out: Floats
    quadrature: Quadrature
    judge: Quadrature  # a fit can steer into its own rule's error, so another rule scores it


@dataclass(frozen=True)
class Trials:
    grids: Grids  # of the loads
    folds: Sequence[Fold]
    rows: float  # the independent rows that train each fold
    solver: str

    @classmethod
    def of(
        cls,
        loads: FoldLoads,
        rules: Sequence[tuple[Quadrature, Quadrature]],
        rows: float,
        solver: str,
    ) -> "Trials":
        folds = [Fold(loads.training(k), loads.held_out(k), *own) for k, own in enumerate(rules)]
        return cls(loads.grids, folds, rows, solver)

    @property
    def chance(self) -> float:
        return chance_gain([self.rows / (FOLDS - 1)] * len(self.folds))

    def under(self, mesh: OnMesh) -> "Trials":
        folds = [replace(fold, quadrature=mesh, judge=mesh.finer) for fold in self.folds]
        return replace(self, folds=folds)

    def solution(self, number: int, scheme: Additive, method: str, pool: Pool) -> Solution:
        """A whole scheme, fitted to one fold's training rows. Collective."""
        fold, tolerance = self.folds[number], 10 * statistical_tolerance(self.rows)
        own = replace(scheme, trial=number)
        problem = Problem(own, self.grids, fold.training, fold.quadrature, self.solver, tolerance)
        return solve(problem, method, 1, Journal(), pool)

    def judged(self, number: int, solution: Solution, pool: Pool) -> tuple[float, float]:
        """What a solution adds to the base's mean held-out log density, and the log of the mass
        that it multiplies the base by. Collective."""
        fold, grids = self.folds[number], solution.grids
        rule = fold.judge.on_sum(grids, merge=False).share(pool.rank, pool.size)
        with_u, without = (
            rule.weigh(rule.evaluate(grids, values), pool)[1]
            for values in (solution.values, 0 * solution.values)
        )
        parts = grids.parts(solution.values)
        mean = sum(self.grids.load_on(fold.held_out, level) @ part for level, part in parts)
        return float(mean) - with_u + without, with_u - without

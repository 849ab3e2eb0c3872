"""Prints SG++'s CPU seconds to fit and to evaluate rows of the unit cube.

The arguments are a .npy file of rows and a level. Given a further file of points and a name for
the result, it prints a line for each of several penalties, and saves each density at those points.
pysgpp needs NumPy 1.26, and so a Python of its own.
"""

import sys
import time

import numpy as np
import pysgpp

REGULARISATIONS = (1e-5, 1e-4, 1e-6, 1e-8)


def main() -> None:
    rows, level, scored = np.load(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    points = np.load(scored[0]) if scored else rows
    data, queries = pysgpp.DataMatrix(rows), pysgpp.DataMatrix(points)

    def system(regularisation: float) -> "pysgpp.DensitySystemMatrix":
        penalty = pysgpp.createOperationIdentity(grid)
        penalty.thisown = False  # the system deletes it
        return pysgpp.DensitySystemMatrix(grid, data, penalty, regularisation)

    start = time.process_time()
    grid = pysgpp.Grid.createLinearGrid(rows.shape[1])
    grid.getGenerator().regular(level)
    loads = pysgpp.DataVector(grid.getSize(), 0.0)
    system(REGULARISATIONS[0]).generateb(loads)
    loading = time.process_time() - start

    densities = []
    for regularisation in REGULARISATIONS if scored else REGULARISATIONS[:1]:
        surpluses, start = pysgpp.DataVector(grid.getSize(), 0.0), time.process_time()
        solver = pysgpp.ConjugateGradients(1000, 1e-6)
        solver.solve(system(regularisation), surpluses, loads, False, False)
        fitting = loading + time.process_time() - start

        values, start = pysgpp.DataVector(len(points), 0.0), time.process_time()
        # Over three times as fast as the default operation.
        kind = pysgpp.OperationMultipleEvalType_STREAMING
        choice = pysgpp.OperationMultipleEvalConfiguration(kind)
        pysgpp.createOperationMultipleEval(grid, queries, choice).mult(surpluses, values)
        print(fitting, time.process_time() - start, flush=True)
        if scored:
            densities.append([values.get(k) for k in range(len(points))])
            np.save(scored[1], densities)


if __name__ == "__main__":
    main()

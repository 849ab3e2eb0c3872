"""Prints SG++'s seconds to fit and to evaluate rows of the unit cube.

The arguments are a .npy file and a level. pysgpp needs NumPy 1.26, and so a Python of its own.
"""

import sys
import time

import numpy as np
import pysgpp

REGULARISATION = 1e-5


def main() -> None:
    rows, level = np.load(sys.argv[1]), int(sys.argv[2])
    data = pysgpp.DataMatrix(rows)

    start = time.perf_counter()
    grid = pysgpp.Grid.createLinearGrid(rows.shape[1])
    grid.getGenerator().regular(level)
    penalty = pysgpp.createOperationIdentity(grid)
    penalty.thisown = False  # the system deletes it
    system = pysgpp.DensitySystemMatrix(grid, data, penalty, REGULARISATION)
    loads, surpluses = (pysgpp.DataVector(grid.getSize(), 0.0) for _ in range(2))
    system.generateb(loads)
    pysgpp.ConjugateGradients(1000, 1e-6).solve(system, surpluses, loads, False, False)
    fitting = time.perf_counter() - start

    values, start = pysgpp.DataVector(len(rows), 0.0), time.perf_counter()
    # Over three times as fast as the default operation.
    choice = pysgpp.OperationMultipleEvalConfiguration(pysgpp.OperationMultipleEvalType_STREAMING)
    pysgpp.createOperationMultipleEval(grid, data, choice).mult(surpluses, values)
    print(fitting, time.perf_counter() - start)


if __name__ == "__main__":
    main()

"""Prints the seconds of a default fit under MPI. The arguments are the rows and the columns."""

import sys
import time

from mpi4py import MPI
from threadpoolctl import threadpool_limits

import mpimap
from bench.features.tools import Size, make_rows


def main() -> None:
    comm, (rows, columns) = MPI.COMM_WORLD, map(int, sys.argv[1:])
    own = make_rows(Size(rows // comm.size, columns), seed=comm.rank)
    estimator = mpimap.MAPDensity(comm=comm)
    estimator.fit(own[:100, :2])  # loads the libraries and the compiled kernels
    with threadpool_limits(1):
        comm.Barrier()
        start = time.perf_counter()
        estimator.fit(own)
    if comm.rank == 0:
        print(time.perf_counter() - start)

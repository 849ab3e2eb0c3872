"""What mpirun or srun has told this process. It needs no MPI library."""

import os

_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")


def launched_as() -> tuple[int, int]:
    """This process's rank and the number of tasks, as the launcher states them."""
    for size, rank in zip(_SIZES, _RANKS, strict=True):
        if size in os.environ:
            return int(os.environ.get(rank, 0)), int(os.environ[size])
    return 0, 1

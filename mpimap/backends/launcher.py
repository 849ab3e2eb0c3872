"""What mpiexec or srun has told this process. It needs no MPI library."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    tasks: int = 1  # at least: some launchers count only this node's
    exact: bool = True

    @property
    def alone(self) -> bool:
        return self.tasks == 1 and self.exact


# Each launcher's variables for the rank and the number of tasks, and whether it counts them all.
# An mpiexec within a SLURM step passes the step's variables on, so SLURM's come late.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", True),
    ("PMI_ID", "MPI_LOCALNRANKS", False),  # MPICH's mpiexec -pmi-port
    ("PMI_RANK", "PMI_SIZE", True),
    ("PALS_RANKID", "PALS_LOCAL_SIZE", False),  # Cray
    ("ALPS_APP_PE", "", False),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", True),
    ("PMIX_RANK", "", False),
)
_PREFIXES = ("OMPI_", "PMI_", "PMIX_", "PALS_", "ALPS_", "SLURM_", "HYDI_", "MPI_LOCAL")


def under_slurms_terminal() -> bool:
    """Whether `srun --pty` is among this process's ancestors."""
    return "SLURM_PTY_PORT" in os.environ


def _typed_at_slurms_terminal() -> bool:
    """The shell of `srun --pty` is a task, and the commands that it runs inherit its variables.

    They have a terminal, and a process group of their own. A launcher's tasks lack one of the two,
    except for Open MPI's.
    """
    if not under_slurms_terminal() or "OMPI_COMM_WORLD_RANK" in os.environ:
        return False
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return os.getpgrp() != os.getsid(0)


def _stated() -> Launch | None:
    for rank_name, size_name, counts_all in _LAUNCHERS:
        rank, size = os.environ.get(rank_name), os.environ.get(size_name)
        if rank is not None and (size or rank_name != "SLURM_PROCID"):  # a job script is no task
            return Launch(int(rank), max(int(size or 1), int(rank) + 1), counts_all and bool(size))
    return None


def launched_as() -> Launch:
    return Launch() if _typed_at_slurms_terminal() else _stated() or Launch()


@contextmanager
def launcher_hidden() -> Iterator[None]:
    """MPI that starts within the block stands alone. A launcher admits each task only once."""
    names = [name for name in os.environ if name.startswith(_PREFIXES)] if _stated() else []
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)

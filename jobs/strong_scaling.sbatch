#!/bin/bash
# Strong scaling: the same fits on 1, 2, 4, ... ranks, up to the allocation.
# Submit it from the top of the clone; the arguments are those of scripts/scaling.py:
#
#     sbatch --ntasks 64 jobs/strong_scaling.sbatch --cases large6 --rows 20
#
# mpimap's python must be on the PATH. For Open MPI, export SLURM_MPI_TYPE=pmix first.
#
#SBATCH --job-name=mpimap-strong
#SBATCH --ntasks=2
#SBATCH --time=1:00:00
#SBATCH --exclusive

export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
exec python scripts/scaling.py --most-ranks "$SLURM_NTASKS" \
    --launcher "srun --kill-on-bad-exit --ntasks" --out "results/strong-$SLURM_JOB_ID" "$@"

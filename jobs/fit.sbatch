#!/bin/bash
# One fit, which requeues itself and resumes until it is done. The arguments are mpimap fit's:
#
#     sbatch --ntasks 64 --time 2:00:00 jobs/fit.sbatch data.parquet -o model.h5
#
# Submit it with mpimap on the PATH. For Open MPI, export SLURM_MPI_TYPE=pmix first.
#
#SBATCH --job-name=mpimap-fit
#SBATCH --ntasks=2
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
checkpoint=mpimap-$SLURM_JOB_ID.checkpoint # a --checkpoint among the arguments overrides it
most_restarts=20

# SIGTERM means that SLURM is cancelling or requeueing the job itself. The shell must outlive it,
# or the ranks are killed before they have saved.
trap 'terminated=yes' TERM

# MPICH names its shared memory after the job and step, and fails on what a killed run left there.
# Empty steps give each restart a step number of its own.
for ((step = 0; step < ${SLURM_RESTART_COUNT:-0}; step++)); do
    srun --nodes=1 --ntasks=1 true
done

# Killing the other ranks at the first exit would hide status 75. --wait ends them if one dies.
srun --kill-on-bad-exit=0 --wait=60 mpimap fit --checkpoint "$checkpoint" "$@"
status=$?

if ((status == 0)); then
    rm -f "$checkpoint"
elif ((status == 75 && ${SLURM_RESTART_COUNT:-0} < most_restarts)) && [[ ! ${terminated:-} ]]; then
    # One task of an array has the array's own number, which names all of its tasks.
    own=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
    scontrol requeue "${own:-$SLURM_JOB_ID}"
fi
exit $status

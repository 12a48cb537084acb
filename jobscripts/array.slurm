#!/usr/bin/env bash
# A job array whose tasks share one study and one directory. It suits many small chains, since
# small jobs start sooner. Each task requeues itself until its share is done.
#     job=$(sbatch --parsable jobscripts/array.slurm STUDY.toml DIR [OPTIONS OF run])
#     sbatch --dependency=afterok:$job --wrap 'python -m gmm_mpi analyze DIR'
#SBATCH --job-name=gmm
#SBATCH --array=0-15
#SBATCH --ntasks=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
study=${1:?give a study file} directory=${2:?give an output directory}
read -ra launcher <<<"${GMM_LAUNCHER:-mpirun}"
shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT

trap 'exit 75' TERM # on scancel, let the ranks commit, and do not requeue
"${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" --shard "$shard" "${@:3}"
status=$?
((status == 75 && ${SLURM_RESTART_COUNT:-0} < 200)) || exit "$status"
# Named so, since the last task's own job number is also that of the whole array.
scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"

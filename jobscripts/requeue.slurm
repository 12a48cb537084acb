#!/usr/bin/env bash
# One job that requeues itself until the study is done, and then analyses it.
#     sbatch jobscripts/requeue.slurm STUDY.toml DIR [OPTIONS OF run]
#SBATCH --job-name=gmm
#SBATCH --ntasks=64
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
study=${1:?give a study file} directory=${2:?give an output directory}
read -ra launcher <<<"${GMM_LAUNCHER:-mpirun}"

requeue() {
    ((${SLURM_RESTART_COUNT:-0} < 200)) || exit 75 # a job too short to do anything must not loop
    scontrol requeue "$SLURM_JOB_ID"
    exit
}

# On scancel, let the ranks commit, and do not requeue.
trap 'exit 75' TERM

# `run` asks Slurm when the job ends, commits ahead of that, and exits with 75.
"${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" "${@:3}"
status=$?
((status != 75)) || requeue
((status == 0)) || exit "$status"

# If sampling ended just before the limit, the analysis gets a fresh one.
left=$(($(date -d "$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)" +%s) - $(date +%s)))
((left > 900 || left > SECONDS)) || requeue
python -m gmm_mpi analyze "$directory"

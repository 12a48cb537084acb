#!/usr/bin/env bash
# For sites that forbid requeueing: a chain of jobs, each of which waits for the one before.
# Run this on a login node. It submits itself JOBS times, and then once more to analyse.
#     jobscripts/chain.slurm JOBS STUDY.toml DIR [OPTIONS OF run]
#SBATCH --job-name=gmm
#SBATCH --ntasks=64
#SBATCH --time=12:00:00
#SBATCH --no-requeue
#SBATCH --kill-on-invalid-dep=yes
set -euo pipefail
role=${1:?give the number of jobs} study=${2:?give a study file} directory=${3:?give a directory}
read -ra launcher <<<"${GMM_LAUNCHER:-mpirun}"

case $role in
run)
    trap 'exit 75' TERM # on scancel, let the ranks commit
    "${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" "${@:4}"
    ;;
analyze)
    python -m gmm_mpi analyze "$directory"
    ;;
*[!0-9]* | 0*)
    echo "JOBS must be a positive number, not $role" >&2
    exit 2
    ;;
*)
    # A job that leaves work exits with 75, which starts the next. One that finishes the study
    # exits with 0, and Slurm then cancels the next, so no allocation is spent on nothing.
    job='' all=''
    for _ in $(seq "$role"); do
        job=$(sbatch --parsable ${job:+"--dependency=afternotok:$job"} "$0" run "${@:2}")
        job=${job%;*} all+=:$job
    done
    last=$(sbatch --parsable --nodes=1 --ntasks=1 --dependency="afterany$all" "$0" analyze "${@:2}")
    echo "Submitted jobs${all//:/ }, and ${last%;*} to analyse."
    ;;
esac

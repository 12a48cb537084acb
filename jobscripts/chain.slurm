#!/usr/bin/env bash
# For sites that forbid requeueing: a chain of jobs, each of which waits for the one before.
# Run this on a login node, and it submits itself JOBS times. The job that finishes the study
# analyses it, and cancels the rest.
#     jobscripts/chain.slurm JOBS STUDY.toml DIR [OPTIONS OF run]
#SBATCH --ntasks=64
#SBATCH --time=12:00:00
#SBATCH --no-requeue
set -uo pipefail
jobs=${1:?give the number of jobs} study=${2:?give a study file} directory=${3:?give a directory}
read -ra launcher <<<"${GMM_LAUNCHER:-mpirun}"

if [[ $jobs != --submitted ]]; then
    [[ $jobs =~ ^[1-9][0-9]*$ ]] || { echo "JOBS must be a positive number" >&2 && exit 2; }
    name=gmm-$(date +%s)-$$ job=''
    for _ in $(seq "$jobs"); do
        job=$(sbatch --parsable --job-name="$name" ${job:+"--dependency=afterany:${job%;*}"} \
            "$0" --submitted "${@:2}") || exit
    done
    echo "Submitted $jobs jobs. To cancel them all: scancel --name=$name"
    exit
fi

# scancel and preemption send TERM to this shell, and not to mpirun. Let the ranks commit, and
# leave the rest to the next job. Open MPI's daemons get TERM too, and must outlive it.
trap 'trap "" TERM; kill -USR1 $(jobs -p) 2>/dev/null; wait; exit 75' TERM
if env --block-signal=TERM true 2>/dev/null; then
    export PRTE_MCA_prte_launch_agent="env --block-signal=TERM ${PRTE_MCA_prte_launch_agent:-prted}"
fi

"${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" "${@:4}" &
wait $!
status=$?
# Open MPI's mpirun exits with 0 when it loses a node.
((status)) || [[ $(python -m gmm_mpi status "$directory" --json) != *'"complete": false'* ]] || status=1
# After a time limit, a signal or a failed node, the next job goes on. Bad input would stop it too.
((status == 0 || status == 2)) || exit "$status"
if ((status == 0)); then python -m gmm_mpi analyze "$directory" || status=$?; fi
scancel --state=PENDING --name="$SLURM_JOB_NAME"
exit "$status"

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

# scancel and preemption send TERM to this shell, and not to mpirun. Let the ranks commit, and
# do not requeue. Open MPI's daemons get TERM too, and must outlive it.
trap 'trap "" TERM; kill -USR1 $(jobs -p) 2>/dev/null; wait; exit 75' TERM
if env --block-signal=TERM true 2>/dev/null; then
    export PRTE_MCA_prte_launch_agent="env --block-signal=TERM ${PRTE_MCA_prte_launch_agent:-prted}"
fi

# `run` asks Slurm when the job ends, commits ahead of that, and exits with 75.
"${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" "${@:3}" &
wait $!
status=$?
# Open MPI's mpirun exits with 0 when it loses a node.
((status)) || [[ $(python -m gmm_mpi status "$directory" --json) != *'"complete": false'* ]] || status=1
((status != 75)) || requeue
((status == 0)) || exit "$status"

# If sampling ended just before the limit, the analysis gets a fresh one.
left=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%L)
if [[ $left =~ ^\ *(0?0:)?([0-9]{1,2}):([0-9]{2})\ *$ ]]; then
    left=$((10#${BASH_REMATCH[2]} * 60 + 10#${BASH_REMATCH[3]}))
    ((left > 900 || left > SECONDS)) || requeue
fi
python -m gmm_mpi analyze "$directory"

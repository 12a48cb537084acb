#!/usr/bin/env bash
# Production on lattices that span nodes. It checks the allocation first, and requeues until done.
# Analyse afterwards, in a job of one core.
#     sbatch jobscripts/large.slurm STUDY.toml DIR [OPTIONS OF run]
#SBATCH --job-name=gmm-large
#SBATCH --nodes=16
#SBATCH --ntasks-per-node=64
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
study=${1:?give a study file} directory=${2:?give an output directory}
read -ra launcher <<<"${GMM_LAUNCHER:-mpirun}"

mkdir -p "$directory" || exit
# On Lustre, spread each checkpoint over many storage targets.
if command -v lfs >/dev/null; then lfs setstripe --stripe-count 16 "$directory"; fi

# scancel and preemption send TERM to this shell, and not to mpirun. Let the ranks commit, and
# do not requeue. Open MPI's daemons get TERM too, and must outlive it.
trap 'trap "" TERM; kill -USR1 $(jobs -p) 2>/dev/null; wait; exit 75' TERM
if env --block-signal=TERM true 2>/dev/null; then
    export PRTE_MCA_prte_launch_agent="env --block-signal=TERM ${PRTE_MCA_prte_launch_agent:-prted}"
fi

# One bad node costs a minute here, and not a day's allocation.
"${launcher[@]}" python -m gmm_mpi check "$(dirname "$directory")" &
wait $! || exit
# A commit writes 5 bytes a site, so commit less often than by default.
"${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" --checkpoint-every 1800 "${@:3}" &
wait $!
status=$?
# Open MPI's mpirun exits with 0 when it loses a node.
((status)) || [[ $(python -m gmm_mpi status "$directory" --json) != *'"complete": false'* ]] || status=1
((status == 75 && ${SLURM_RESTART_COUNT:-0} < 200)) || exit "$status"
scontrol requeue "$SLURM_JOB_ID"

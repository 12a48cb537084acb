#!/usr/bin/env bash
# One rank for each GPU. It requeues until done. Analyse afterwards, in a job without GPUs.
#     sbatch jobscripts/gpu.slurm STUDY.toml DIR [OPTIONS OF run]
#SBATCH --job-name=gmm-gpu
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --mem-per-cpu=8G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
study=${1:?give a study file} directory=${2:?give an output directory}
read -ra launcher <<<"${GMM_LAUNCHER:-mpirun}"

# scancel and preemption send TERM to this shell, and not to mpirun. Let the ranks commit, and
# do not requeue. Open MPI's daemons get TERM too, and must outlive it.
trap 'trap "" TERM; kill -USR1 $(jobs -p) 2>/dev/null; wait; exit 75' TERM
if env --block-signal=TERM true 2>/dev/null; then
    export PRTE_MCA_prte_launch_agent="env --block-signal=TERM ${PRTE_MCA_prte_launch_agent:-prted}"
fi

"${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" --device gpu "${@:3}" &
wait $!
status=$?
# Open MPI's mpirun exits with 0 when it loses a node.
((status)) || [[ $(python -m gmm_mpi status "$directory" --json) != *'"complete": false'* ]] || status=1
((status == 75 && ${SLURM_RESTART_COUNT:-0} < 200)) || exit "$status"
scontrol requeue "$SLURM_JOB_ID"

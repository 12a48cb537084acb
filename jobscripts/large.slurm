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

trap 'exit 75' TERM # on scancel, let the ranks commit, and do not requeue
# One bad node costs a minute here, and not a day's allocation.
"${launcher[@]}" python -m gmm_mpi check "$(dirname "$directory")" || exit
# A commit writes 5 bytes a site, so commit less often than by default.
"${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" --checkpoint-every 1800 "${@:3}"
status=$?
((status == 75 && ${SLURM_RESTART_COUNT:-0} < 200)) || exit "$status"
scontrol requeue "$SLURM_JOB_ID"

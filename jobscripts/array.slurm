#!/usr/bin/env bash
# A job array whose tasks share one study and one directory. It suits many small chains, since
# small jobs start sooner. Each task requeues itself until its share is done.
#     job=$(sbatch --parsable jobscripts/array.slurm STUDY.toml DIR [OPTIONS OF run])
#     sbatch --dependency=afterok:$job --wrap 'python -m gmm_mpi analyze DIR'
# A whole range from 0 or 1 divides the study. Any other selection, such as --array=3,7, repeats
# those tasks of the last division of DIR, or else of the range below.
#SBATCH --job-name=gmm
#SBATCH --array=0-15
#SBATCH --ntasks=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
study=${1:?give a study file} directory=${2:?give an output directory}
read -ra launcher <<<"${GMM_LAUNCHER:-mpirun}"

task=${SLURM_ARRAY_TASK_ID:?submit this as an array} count=$SLURM_ARRAY_TASK_COUNT
min=$SLURM_ARRAY_TASK_MIN max=${SLURM_ARRAY_TASK_MAX:-$((SLURM_ARRAY_TASK_MIN + count - 1))}
record=$directory/array-range
if ((min <= 1 && max - min + 1 == count)); then
    range=$min-$max
    mkdir -p "$directory" && echo "$range" >"$record.$task" && mv "$record.$task" "$record" || exit
else
    range=$(cat "$record" 2>/dev/null || sed -n 's/^#SBATCH --array=\([0-9-]*\).*/\1/p' "$0")
fi
first=${range%-*} last=${range#*-}
if [[ ! $range =~ ^[0-9]+-[0-9]+$ ]] || ((min < first || max > last)); then
    echo "Tasks $min to $max do not fit the array $range that divides $directory." \
        "Choose among those, or give a whole range from 0 or 1." >&2
    exit 2
fi
shard=$((task - first))/$((last - first + 1))

# scancel and preemption send TERM to this shell, and not to mpirun. Let the ranks commit, and
# do not requeue. Open MPI's daemons get TERM too, and must outlive it.
trap 'trap "" TERM; kill -USR1 $(jobs -p) 2>/dev/null; wait; exit 75' TERM
if env --block-signal=TERM true 2>/dev/null; then
    export PRTE_MCA_prte_launch_agent="env --block-signal=TERM ${PRTE_MCA_prte_launch_agent:-prted}"
fi

"${launcher[@]}" python -m gmm_mpi run "$study" -o "$directory" --shard "$shard" "${@:3}" &
wait $!
status=$?
((status == 75 && ${SLURM_RESTART_COUNT:-0} < 200)) || exit "$status"
# Named so, since the last task's own job number is also that of the whole array.
scontrol requeue "${SLURM_ARRAY_JOB_ID}_$task"

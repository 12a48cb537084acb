"""What each job script does after each exit status of `run`, with stand-ins for every command."""

import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "jobscripts"
STAND_IN = """#!/bin/sh
echo "${0##*/} $*" >> log
case "${0##*/} $*" in
mpirun*" run "*) exit "$STATUS" ;;
python*" status "*) echo "{\\"complete\\": ${COMPLETE:-true}}" ;;
squeue*) printf "$LEFT" ;;
sbatch*) echo "$(wc -l < log);cluster" ;;
esac
"""
JOB = {
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_NAME": "name",
    "SLURM_ARRAY_JOB_ID": "7",
    "SLURM_ARRAY_TASK_ID": "3",
    "SLURM_ARRAY_TASK_MIN": "1",
    "SLURM_ARRAY_TASK_COUNT": "4",
    "PBS_JOBID": "7",
    "PBS_O_WORKDIR": ".",
    "STUDY": "s.toml",
    "DIR": "out",
}
ANALYZE = "python -m gmm_mpi analyze out"
# A launcher whose job is cancelled twice, and whose ranks take a while to commit.
CANCELLED = """#!/bin/bash
[[ $* == *" run "* ]] || exit 0
trap 'kill -TERM $PPID; sleep 0.3; echo committed >> log; exit 75' USR1
echo started >> log
kill -TERM $PPID
for _ in {1..50}; do sleep 0.1; done
"""


def commands(folder, script, *arguments, options=(), status=0, **variables):
    for name in ("mpirun", "python", "sbatch", "scancel", "scontrol", "squeue", "qsub", "lfs"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    (folder / "log").write_text("")
    environment = JOB | {"PATH": f"{folder}:/usr/bin:/bin", "STATUS": str(status)} | variables
    command = [SCRIPTS / script, *arguments, "s.toml", "out", *options]
    with (folder / "errors").open("w") as errors:  # not a pipe, which would wait for orphans
        subprocess.run(command, cwd=folder, env=environment, stderr=errors, timeout=30)
    return (folder / "log").read_text().splitlines()


@pytest.mark.parametrize(
    ("script", "status", "last"),
    [
        ("requeue.slurm", 0, ANALYZE),
        ("requeue.slurm", 75, "scontrol requeue 7"),
        ("requeue.slurm", 1, "mpirun"),
        ("array.slurm", 0, "mpirun python -m gmm_mpi run s.toml -o out --shard 2/4"),
        ("array.slurm", 75, "scontrol requeue 7_3"),
        ("large.slurm", 75, "scontrol requeue 7"),
        ("large.slurm", 2, "mpirun"),
        ("gpu.slurm", 0, "python -m gmm_mpi status out"),
        ("gpu.slurm", 75, "scontrol requeue 7"),
        ("gpu.slurm", 2, "mpirun python -m gmm_mpi run s.toml -o out --device gpu"),
        ("chain.slurm --submitted", 0, "scancel --state=PENDING --name=name"),
        ("chain.slurm --submitted", 75, "mpirun"),
        ("resubmit.pbs", 0, ANALYZE),
        ("resubmit.pbs", 75, "qsub -W depend=afterany:7"),
        ("resubmit.pbs", 1, "mpirun"),
    ],
)
def test_what_follows_a_run(tmp_path, script, status, last):
    assert commands(tmp_path, *script.split(), status=status)[-1].startswith(last)


@pytest.mark.parametrize(
    "script", ["requeue.slurm", "large.slurm", "chain.slurm --submitted", "resubmit.pbs"]
)
def test_a_launcher_that_reports_success_on_an_unfinished_study_is_not_believed(tmp_path, script):
    assert " status out" in commands(tmp_path, *script.split(), COMPLETE="false")[-1]


@pytest.mark.parametrize("script", ["requeue.slurm", "large.slurm", "chain.slurm --submitted"])
def test_a_target_reaches_the_run(tmp_path, script):
    log = commands(tmp_path, *script.split(), options=["--until", "v_c=1e-5"], status=1)
    assert log[-1].endswith(" --until v_c=1e-5")


def test_pbs_takes_a_target_from_its_variable(tmp_path):
    (plain,) = commands(tmp_path, "resubmit.pbs", status=1)
    (growing,) = commands(tmp_path, "resubmit.pbs", status=1, UNTIL="v_c=1e-5")
    assert growing == f"{plain} --until v_c=1e-5"


def test_each_job_of_a_chain_waits_for_the_one_before(tmp_path):
    first, second, third = commands(tmp_path, "chain.slurm", "3")
    assert "dependency" not in first
    assert "--dependency=afterany:1 " in second
    assert "--dependency=afterany:2 " in third


@pytest.mark.parametrize(
    "script",
    [
        "requeue.slurm",
        "array.slurm",
        "large.slurm",
        "gpu.slurm",
        "chain.slurm --submitted",
        "resubmit.pbs",
    ],
)
def test_term_to_the_shell_alone_lets_the_ranks_commit_and_ends_the_job(tmp_path, script):
    (tmp_path / "cancelled").write_text(CANCELLED)
    log = commands(tmp_path, *script.split(), GMM_LAUNCHER="bash cancelled")
    assert log[-2:] == ["started", "committed"]


@pytest.mark.parametrize(
    ("left", "last"),
    [
        *[(left, "scontrol requeue 7") for left in ("0:00", "9:08", "00:09:08")],
        *[(left, ANALYZE) for left in ("15:01", "1:00:09", "1-00:00:09", "UNLIMITED", "INVALID")],
        *[(left, ANALYZE) for left in ("", "NONE", "Tomorr 0:05", "0:05\n0:05", "5")],
    ],
)
def test_only_a_clear_lack_of_time_puts_off_the_analysis(tmp_path, left, last):
    # bash counts on from SECONDS, so the job has run for an hour.
    assert commands(tmp_path, "requeue.slurm", LEFT=left, SECONDS="3600")[-1] == last


def shard(folder, task, tasks):
    numbers = {"ID": task, "MIN": min(tasks), "MAX": max(tasks), "COUNT": len(tasks)}
    variables = {f"SLURM_ARRAY_TASK_{name}": str(number) for name, number in numbers.items()}
    return " ".join(commands(folder, "array.slurm", **variables)).partition("--shard ")[2]


def test_some_tasks_of_an_array_repeat_their_shards(tmp_path):
    assert [shard(tmp_path, task, [3, 7]) for task in (3, 7)] == ["3/16", "7/16"]
    assert shard(tmp_path, 5, [5]) == "5/16"
    assert shard(tmp_path, 0, [0, 2]) == "0/16"
    assert shard(tmp_path, 7, range(1, 41)) == "6/40"
    assert shard(tmp_path, 7, [7, 40]) == "6/40"


@pytest.mark.parametrize("tasks", [[3, 9], [0, 3]])
def test_tasks_outside_the_division_are_refused(tmp_path, tasks):
    shard(tmp_path, 1, range(1, 9))
    assert shard(tmp_path, 3, tasks) == ""
    assert "do not fit the array 1-8" in (tmp_path / "errors").read_text()

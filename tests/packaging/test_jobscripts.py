"""What each job script does after each exit status of `run`, with stand-ins for every command."""

import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "jobscripts"
STAND_IN = """#!/bin/sh
echo "${0##*/} $*" >> log
case "${0##*/} $*" in
mpirun*" run "*) exit "$STATUS" ;;
squeue*) echo 2999-01-01T00:00:00 ;;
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


def commands(folder, script, *arguments, status=0):
    for name in ("mpirun", "python", "sbatch", "scancel", "scontrol", "squeue", "qsub", "lfs"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    environment = JOB | {"PATH": f"{folder}:/usr/bin:/bin", "STATUS": str(status)}
    command = [SCRIPTS / script, *arguments, "s.toml", "out"]
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=30)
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
        ("chain.slurm --submitted", 0, "scancel --state=PENDING --name=name"),
        ("chain.slurm --submitted", 75, "mpirun"),
        ("resubmit.pbs", 0, ANALYZE),
        ("resubmit.pbs", 75, "qsub -W depend=afterany:7"),
        ("resubmit.pbs", 1, "mpirun"),
    ],
)
def test_what_follows_a_run(tmp_path, script, status, last):
    assert commands(tmp_path, *script.split(), status=status)[-1].startswith(last)


def test_each_job_of_a_chain_waits_for_the_one_before(tmp_path):
    first, second, third = commands(tmp_path, "chain.slurm", "3")
    assert "dependency" not in first
    assert "--dependency=afterany:1 " in second
    assert "--dependency=afterany:2 " in third

"""The job scripts on a real Slurm of two nodes, under whichever MPI this Python has.

It takes minutes, so it runs only with GMM_TEST_SLURM=1. It needs root, a version 1 freezer cgroup,
and Debian's slurmctld, slurmd, slurm-client, munge and libpmix-dev.
"""

import os
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not os.environ.get("GMM_TEST_SLURM"), reason="GMM_TEST_SLURM unset")
SCRIPTS = Path(__file__).parents[2] / "jobscripts"
STUDY = "L = [16, 24]\nsigma2 = 0.2\nv = 0.84\nchains = 2\nthermalize = 10\nsteps = 200\nseed = 1\n"
SPLIT = "--ranks-per-chain 4"
ENDLESS = f"{SPLIT} --set L=32 --set chains=1 --set steps=1000000"
# A launcher whose first job does half of the steps, and then finds that its time is up.
HURRIED = """#!/bin/bash
if [[ $* == *" run "* ]] && mkdir "$SLURM_JOB_NAME-$SLURM_ARRAY_TASK_ID.began" 2>/dev/null; then
    mpirun "$@" --set steps=100 || exit
    export SLURM_JOB_END_TIME=$(date +%s)
fi
exec mpirun "$@"
"""


class Slurm:
    def __init__(self, cluster):
        self.cluster = cluster
        (cluster.folder / "study.toml").write_text(STUDY)
        (cluster.folder / "hurried").write_text(HURRIED)
        (cluster.folder / "hurried").chmod(0o755)
        cluster.wait_for(lambda: self("sinfo --noheader --format=%t,%D").split()[0] == "idle,2")

    def __call__(self, command, **options):
        return self.cluster.run("n1", command, **options)

    def submit(self, script, out, options="", sbatch="-n 4", launcher="mpirun"):
        sbatch = f"sbatch --parsable -J {out} -o {out}.log --open-mode=append {sbatch}"
        command = (
            f"GMM_LAUNCHER='{launcher}' {sbatch} {SCRIPTS}/{script} study.toml {out} {options}"
        )
        return self(command).strip()

    def drain(self):
        self.cluster.wait_for(lambda: not self("squeue --noheader"))

    def state(self, job):
        words = self(f"scontrol show job {job}").split()
        return {word for word in words if word.startswith(("JobState=", "Restarts="))}


@pytest.fixture(scope="module")
def running_slurm(cluster):
    cgroup = Path(tempfile.mkdtemp(prefix="gmm-test-", dir="/sys/fs/cgroup/freezer"))
    try:
        cluster.run(None, f"{Path(__file__).with_name('slurm.sh')} {cgroup.name}")
        yield Slurm(cluster)
    finally:
        cluster.close()
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


@pytest.fixture
def slurm(running_slurm):
    yield running_slurm
    running_slurm("scancel --me")
    running_slurm.drain()


@pytest.fixture(params=["mpirun", "srun"])
def starter(request, slurm):
    plugin = "pmix" if "Open MPI" in slurm("mpirun --version") else "pmi2"
    return "mpirun" if request.param == "mpirun" else f"srun --mpi={plugin}"


def wait_until_sampling(cluster, status, out):
    cluster.wait_for(lambda: any(job["seconds_left"] for job in status(out)["running"]))
    assert status(out)["steps"] == 0


def test_scancel_commits_and_does_not_requeue(cluster, slurm, status, starter):
    out = cluster.folder / f"cancelled-{starter.split()[0]}"
    job = slurm.submit("requeue.slurm", out.name, ENDLESS, launcher=starter)
    wait_until_sampling(cluster, status, out)
    slurm(f"scancel {job}")
    slurm.drain()
    assert slurm.state(job) == {"JobState=CANCELLED", "Restarts=0"}
    assert status(out)["steps"] > 0
    assert not status(out)["running"]


def test_preemption_commits_and_the_job_goes_on_later(cluster, slurm, status, starter):
    out = cluster.folder / f"preempted-{starter.split()[0]}"
    job = slurm.submit("requeue.slurm", out.name, ENDLESS, launcher=starter)
    wait_until_sampling(cluster, status, out)
    slurm("srun --partition=urgent -n 4 true")
    assert status(out)["steps"] > 0
    assert not status(out)["running"]
    slurm(f"scontrol update job={job} StartTime=now")
    cluster.wait_for(lambda: status(out)["running"])
    assert slurm.state(job) == {"JobState=RUNNING", "Restarts=1"}


def test_a_job_commits_ahead_of_its_time_limit_and_requeues(cluster, slurm, status):
    job = slurm.submit("requeue.slurm", "limited", ENDLESS, "-n 4 --time=1")
    cluster.wait_for(lambda: "Restarts=1" in slurm.state(job))
    assert status(cluster.folder / "limited")["steps"] > 0


@pytest.mark.parametrize(
    ("script", "sbatch"), [("requeue", "-n 4"), ("large", "-N 2 --ntasks-per-node=2")]
)
def test_a_job_requeues_until_done(cluster, slurm, undisturbed, script, sbatch):
    job = slurm.submit(f"{script}.slurm", script, SPLIT, sbatch, launcher="./hurried")
    slurm.drain()
    assert slurm.state(job) == {"JobState=COMPLETED", "Restarts=1"}
    undisturbed(cluster.folder / script, cluster.folder / "study.toml")
    if script == "large":
        assert "ranks: 4, nodes: 2" in (cluster.folder / "large.log").read_text()
    else:
        assert (cluster.folder / "requeue/analysis/report.html").exists()


def test_a_chain_finishes_analyses_and_cancels_the_rest(cluster, slurm, undisturbed):
    script = cluster.folder / "chain.slurm"
    script.write_text((SCRIPTS / script.name).read_text().replace("--ntasks=64", "--ntasks=4"))
    name = slurm(f"GMM_LAUNCHER=./hurried bash {script} 3 study.toml chain {SPLIT}").split("=")[-1]
    slurm.drain()
    states = slurm(f"squeue --noheader --states=all --sort=i --format=%T --name={name}")
    assert states.split() == ["FAILED", "COMPLETED", "CANCELLED"]  # Slurm's word for status 75
    undisturbed(cluster.folder / "chain", cluster.folder / "study.toml")
    assert (cluster.folder / "chain/analysis/report.html").exists()


def test_tasks_of_an_array_requeue_and_can_be_repeated(cluster, slurm, status, undisturbed):
    out, longer = cluster.folder / "array", "--set steps=100000"
    job = slurm.submit("array.slurm", "array", longer, "-n 2 -N 2 --array=1-4 --hold", "./hurried")
    slurm(f"scancel {job}_2 {job}_4 && scontrol release {job}")
    slurm.drain()
    assert slurm.state(f"{job}_1") == {"JobState=COMPLETED", "Restarts=1"}
    assert sum(chain["steps"] > 0 for chain in status(out)["chains"]) == 2
    slurm.submit("array.slurm", "array", longer, "-n 2 -N 2 --array=2,4")
    slurm.drain()
    undisturbed(out, cluster.folder / "study.toml", *longer.split())

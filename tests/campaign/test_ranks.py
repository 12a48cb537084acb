"""Whole runs on real ranks, and what can go wrong with them."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from gmm_mpi import Chain, Study, load, run
from tests.comparison import require_same
from tests.trials.kills import torture

FAULTS = Path(__file__).with_name("faults.py")
STUDY = """
shape = [[12, 18], [6, 26]]
sigma2 = 0.2
v = 0.84
seed = 2
chains = 1
steps = 400
snapshot_every = 150
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    (path := tmp_path_factory.mktemp("ranks") / "study.toml").write_text(STUDY)
    return path


@pytest.fixture(scope="module")
def calm(study):
    run(Study.from_file(study), directory := study.with_name("calm"))
    return directory


@pytest.fixture
def attempt(mpirun, study, tmp_path):
    def attempt(ranks, faults, *options):
        return mpirun(ranks, FAULTS, faults, "run", study, "-o", tmp_path, *options)

    return attempt


def drivers(directory):
    found = set()
    for path in directory.glob("data/*.h5"):
        with h5py.File(path) as file:
            found.add(file.attrs["driver"].decode())
    return found


def unshared(*flags):
    """The command that runs another in namespaces of its own."""
    command = ["unshare", *flags]
    if sys.platform != "linux" or subprocess.run([*command, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs unprivileged namespaces")
    return command


def test_a_study_resumes_on_other_rank_counts_and_drivers(attempt, calm, tmp_path):
    stopped = attempt(3, "signal_to_one_rank", "--ranks-per-chain", 3)
    assert stopped.returncode == 75 and stopped.stderr.count("Stopped on a signal") == 1
    assert drivers(tmp_path) == {"mpio" if h5py.get_config().mpi else "serial"}
    assert attempt(4, "signal_to_one_rank,serial_h5py", "--ranks-per-chain", 2).returncode == 75
    assert "serial" in drivers(tmp_path) and not load(tmp_path).complete
    assert attempt(3, "").returncode == 0  # one rank has nothing to do
    require_same(tmp_path, calm)


def test_skewed_clocks_hang_nothing(attempt, calm, tmp_path):
    options = ("--ranks-per-chain", 2, "--checkpoint-every", 0.01, "--walltime", "01:00:00")
    assert attempt(2, "skewed_clocks", *options).returncode == 0
    require_same(tmp_path, calm)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ("exception_on_one_rank", "ZeroDivisionError"),
        ("quota", "File too large"),
    ],
)
def test_a_failure_ends_the_job_with_one_message(attempt, study, calm, tmp_path, faults, cause):
    failed = attempt(2, faults, "--ranks-per-chain", 2, "--checkpoint-every", 0)
    assert failed.returncode == 1
    assert failed.stderr.count("gmm-mpi:") == 1 and cause in failed.stderr
    assert load(tmp_path).chains[0].checksum
    assert run(Study.from_file(study), tmp_path).complete
    require_same(tmp_path, calm)


@pytest.mark.parametrize(
    "faults",
    [
        "disk_full_between_commits",
        "disk_full_within_a_commit",
        "disk_full_within_a_commit,serial_h5py",
    ],
)
def test_a_full_disk_is_named_and_loses_nothing(launcher, study, tmp_path, faults):
    (tmp_path / "disk").mkdir()
    command = [launcher, "-n", 2, sys.executable, FAULTS, faults, "run", study, "-o", "out"]
    command += ["--checkpoint-every", 0, "--ranks-per-chain", 2, "--set", "shape=[[64, 64]]"]
    script = f"""
        cd {shlex.quote(str(tmp_path))} && mount -t tmpfs -o size=4m tmpfs disk && cd disk || exit
        timeout -s KILL 100 {shlex.join(map(str, command))}
        status=$?; cp -r out ..; exit $status
    """
    shell = [*unshared("--map-root-user", "--mount"), "sh", "-c", script]
    failed = subprocess.run(shell, capture_output=True, text=True, timeout=120, env=os.environ)
    assert failed.returncode == 1, failed.stderr
    assert failed.stderr.count("gmm-mpi:") == 1 and "No space left" in failed.stderr
    assert load(tmp_path / "out").chains[0].checksum
    for name in ("out", "calm"):
        run(Study.from_file(study, ["shape=[[64, 64]]"]), tmp_path / name)
    require_same(tmp_path / "out", tmp_path / "calm")


def test_an_unwritable_directory_is_named(launcher, study, tmp_path):
    tmp_path.chmod(0o555)
    prefix = unshared("--user") if os.geteuid() == 0 else []  # root may write anywhere
    command = [*prefix, launcher, "-n", "2", sys.executable, "-m", "gmm_mpi", "run", study, "-o"]
    failed = subprocess.run([*command, tmp_path], capture_output=True, text=True, env=os.environ)
    tmp_path.chmod(0o755)
    assert failed.returncode == 1 and failed.stderr.count("gmm-mpi:") == 1
    assert f"Permission denied: '{tmp_path}" in failed.stderr


def test_a_lattice_too_small_for_its_group_is_bad_input(attempt, tmp_path):
    failed = attempt(3, "", "--ranks-per-chain", 3, "--set", "shape=[[2, 2]]")
    assert failed.returncode == 2 and failed.stderr.count("cannot be split over 3") == 1
    assert not list(tmp_path.iterdir())


def test_a_mismatched_launcher_is_explained(gmm, study, tmp_path):
    failed = gmm("run", study, "-o", tmp_path, env={"SLURM_STEP_NUM_TASKS": "4"})
    assert failed.returncode == 2 and "4 jobs of one rank each" in failed.stderr
    assert not list(tmp_path.iterdir())


def test_a_plain_run_works_in_the_shell_of_srun(gmm, study, tmp_path):
    shell = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1", "SLURM_TASK_PID": str(os.getpid())}
    assert gmm("run", study, "-o", tmp_path, env=shell).returncode == 0


def test_a_chain_with_observables_is_not_split_unasked(mpirun, tmp_path):
    script = """if True:
        import sys, gmm_mpi
        study = gmm_mpi.Study(L=512, sigma2=0.2, v=0.84, chains=1, steps=3, thermalize=20)
        gmm_mpi.run(study, sys.argv[1], observables={"rows": lambda c: len(c.read()[0]) ** 2})
    """
    result = mpirun(2, "-c", script, tmp_path)
    assert result.returncode == 0, result.stderr
    assert load(tmp_path).chains[0].series(["rows"])["rows"].tolist() == [512**2] * 3


def test_a_live_run_shows_its_time_left_and_keeps_a_second_out(gmm, study, tmp_path):
    line = ["run", study, "-o", tmp_path, "--set", "steps=1e11", "--set", "measure_every=1e7"]
    line += ["--set", "snapshot_every=0"]
    with subprocess.Popen([sys.executable, "-m", "gmm_mpi", *line], env=os.environ) as first:
        try:
            while first.poll() is None and " left." not in gmm("status", tmp_path).stdout:
                time.sleep(0.3)
            second = gmm(*line)
        finally:
            first.terminate()
    assert second.returncode == 2 and f"process {first.pid}" in second.stderr
    assert first.returncode == 75 and load(tmp_path).chains[0].steps > 0


def test_shards_that_start_together_agree_on_a_drawn_seed(tmp_path):
    (study := tmp_path / "study.toml").write_text(STUDY.replace("seed = 2", ""))
    line = [sys.executable, "-m", "gmm_mpi", "run", study, "-o", tmp_path / "array"]
    line += ["--checkpoint-every", "0", "--shard"]
    shards = [subprocess.Popen([*line, f"{index}/2"], env=os.environ) for index in range(2)]
    assert [shard.wait(120) for shard in shards] == [0, 0]
    run(Study.from_dict(load(tmp_path / "array").study), tmp_path / "whole")
    require_same(tmp_path / "array", tmp_path / "whole")


def test_large_fields_go_in_slabs_through_commits_and_merges(mpirun, tmp_path):
    """Each rank's share is written straight from the chain, and is too large to copy at once."""
    keys = "L = 2900\nsigma2 = 0.2\nv = 0.84\nseed = 1\nchains = 1\nthermalize = 0\nsteps = 2"
    (study := tmp_path / "study.toml").write_text(keys + "\nsnapshot_every = 1")
    run(Study.from_file(study, ["steps=1"]), tmp_path)
    assert mpirun(2, "-m", "gmm_mpi", "run", study, "-o", tmp_path).returncode == 0
    assert len(list(tmp_path.glob("data/*"))) == 2
    (stored,) = load(tmp_path).chains
    chain = Chain(stored.spec)
    for snapshot in stored.snapshots():
        chain.advance()
        assert all(map(np.array_equal, snapshot[1:], chain.read(), strict=True))
    assert chain.step == 2 and all(map(np.array_equal, stored.field(), chain.read(), strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks through /proc")
def test_kills_at_random_instants_change_nothing(launcher, tmp_path):
    assert torture(tmp_path, 4, launcher, most_ranks=3)["kills"] == 4

"""Kills runs at random instants, and resumes each on a random number of ranks."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from gmm_mpi import load
from tests.comparison import require_same

# Automatic thermalisation, snapshots, block sums, disorder, and a lattice that the default splits.
STUDY = """
sigma2 = 0.2
v = 0.84
seed = 7
chains = 2
L = [12, 18]
steps = 6000
measure_every = 7
[[scan]]
snapshot_every = 2500
measure = ["profile"]
[[scan]]
L = 24
block = 100
realizations = 2
steps = 2000
quadratic = [{kind = "box", strength = 0.5}]
[[scan]]
L = 256
chains = 1
steps = 200
"""


def ranks_of(launcher_pid):
    """The Python processes among the descendants of a process."""
    found = []
    for children in Path(f"/proc/{launcher_pid}/task").glob("*/children"):
        with suppress(OSError):
            for pid in map(int, children.read_text().split()):
                is_rank = Path(f"/proc/{pid}/exe").samefile(sys.executable)
                found += [pid] if is_rank else ranks_of(pid)
    return found


def run_and_kill(command, directory, rng):
    """Returns what was killed, or None if the run finished first."""
    data = directory / "data"
    seen = set(data.glob("*"))
    enough = len(seen) + rng.randint(1, 16)  # a commit brings four names
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=os.environ, **pipes) as job:
        while job.poll() is None and len(seen) < enough:
            seen.update(data.glob("*"))
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.1))
        ranks = ranks_of(job.pid) if job.poll() is None else []
        whom = rng.choice(["one rank", "all ranks"])
        for pid in ranks if whom == "all ranks" else rng.sample(ranks, min(1, len(ranks))):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        output = job.communicate(timeout=60)[0].decode()
    assert "gmm-mpi:" not in output and "damaged" not in output, output
    assert ranks or job.returncode == 0, output
    return whom if job.returncode else None


def torture(folder, kills, launcher="mpirun", most_ranks=4, seed=1):
    """Returns a tally of the kills. Each study that finishes is compared, and another begun."""
    rng, tally = random.Random(seed), Counter()
    (study := folder / "study.toml").write_text(STUDY)
    run = [sys.executable, "-m", "gmm_mpi", "run", str(study), "-o"]
    subprocess.run([*run, folder / "calm"], check=True, capture_output=True, env=os.environ)
    while tally["kills"] < kills:
        directory = folder / f"killed{tally['studies']}"
        committed = 0
        while tally["kills"] < kills:
            ranks = rng.randint(1, most_ranks)
            options = ["--checkpoint-every", rng.choice(["0", "0.1"])]
            options += rng.choice([[], [], ["--ranks-per-chain", str(ranks)]])
            command = [launcher, "-n", str(ranks), *run, directory, *options]
            if not (whom := run_and_kill(command, directory, rng)):
                break
            in_commit = any(directory.glob("data/*.tmp"))
            tally.update({"kills": 1, whom: 1, "with a file half written": in_commit})
            steps = sum(chain.steps for chain in load(directory).chains)
            assert steps >= committed, "committed work was lost"
            committed = steps
        subprocess.run([*run, directory], check=True, capture_output=True, env=os.environ)
        require_same(directory, folder / "calm")
        tally["studies"] += 1
    return tally

"""What a run costs beyond its steps, and how fast its results are read. Needs a quiet machine.

python benchmarks/campaign.py            about 2 minutes, and 3 GB of temporary disk
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gmm_mpi import load

COMMON = {"sigma2": 0.2, "v": 0.8411, "seed": 1}
MIXED = {"L": [16, 32, 64, 128, 256], "chains": 5, "steps": 40_000}
MIXED["scan"] = [{}, {"L": 1024, "chains": 1, "steps": 4000}]
SHORT = {"L": 8, "chains": 10_000, "steps": 100}
ROWS = {"L": 8, "chains": 2, "steps": 5_000_000}
DRIVER = """
import json, sys, gmm_mpi
from mpi4py import MPI
outcome = gmm_mpi.run(gmm_mpi.Study(**json.loads(sys.argv[1])), sys.argv[2], quiet=True)
if MPI.COMM_WORLD.rank == 0:
    print(outcome.sampling_seconds)
"""


def timed_run(keys, directory, ranks):
    """The core-seconds of the whole mpirun, start-up included, and those of them spent in steps."""
    command = ["mpirun", "-n", str(ranks), sys.executable, "-c", DRIVER, json.dumps(COMMON | keys)]
    began = time.perf_counter()
    sampling = float(subprocess.check_output([*command, directory]))
    return ranks * (time.perf_counter() - began), sampling


def read_all(directory):
    began = time.perf_counter()
    for chain in load(directory).chains:
        for start in range(0, chain.rows, 1 << 16):
            chain.series(None, start, start + (1 << 16))
    return time.perf_counter() - began


def main(folder):
    timed_run({"L": 8, "steps": 10}, folder / "warm", 1)
    total, sampling = timed_run(MIXED, folder / "mixed", 2)
    print(f"Mixed sizes on 2 ranks: {sampling / total:.1%} of {total:.0f} core-seconds sampling")
    total, sampling = timed_run(SHORT, folder / "short", 2)
    files = sum(path.is_file() for path in (folder / "short").rglob("*"))
    print(
        f"10,000 chains at L = 8: {total / 10:.2f} core-ms each, of which {sampling / 10:.2f} "
        f"sampling; {files} files; read in {read_all(folder / 'short'):.2f} s"
    )
    total, sampling = timed_run(ROWS, folder / "rows", 2)
    print(
        f"10^7 raw rows at L = 8: {sampling / total:.1%} of {total:.0f} core-seconds sampling; "
        f"read and checked in {read_all(folder / 'rows'):.2f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))

"""The measured default step of this checkout against that of another commit, taking turns.

    python benchmarks/against.py COMMIT [api | run] [DIM,L ...]

Both compile for the same processor. For AVX2 alone, set NUMBA_CPU_NAME=haswell and
NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gmm_mpi.bench.timing import race, study_keys

ROOT = Path(__file__).parents[1]
SIZES = {
    "api": "2,12 2,16 2,30 2,64 2,130 2,512 2,4096 3,12 3,16 3,30 3,64 3,130 3,256",
    "run": "2,8 2,12 2,16 2,64 2,512 3,8 3,12 3,16 3,64",
}
RUN_SECONDS = 4
# Reads numbers of steps, and answers each with the seconds that they took.
WORKER = """
import json, sys, time
from gmm_mpi import Chain, Study
chain = Chain(Study(**json.loads(sys.argv[1])).chain())
chain.advance(100)
print(chain.checksum(), flush=True)
for line in sys.stdin:
    began = time.perf_counter()
    chain.sample(int(line))
    print(time.perf_counter() - began, flush=True)
"""


def through_api(trees, keys):
    command, pipe = [sys.executable, "-c", WORKER, json.dumps(keys)], subprocess.PIPE
    workers = [subprocess.Popen(command, cwd=t, stdin=pipe, stdout=pipe, text=True) for t in trees]
    assert len({worker.stdout.readline() for worker in workers}) == 1, "the fields differ"

    def timer_of(worker):
        def timer(steps):
            print(steps, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        return timer

    races = [race(dict(enumerate(map(timer_of, workers))), 0.1).values() for _ in range(4)]
    for worker in workers:
        worker.communicate()
    return [min(times) for times in zip(*races, strict=True)]


def run_seconds(tree, keys, steps):
    with tempfile.TemporaryDirectory() as folder:
        study, table = Path(folder, "study.toml"), keys | {"chains": 1, "thermalize": 100}
        study.write_text("".join(f"{k} = {json.dumps(x)}\n" for k, x in table.items()))
        command = [sys.executable, "-m", "gmm_mpi", "run", study, "-o", Path(folder, "out")]
        command += ["--set", f"steps={steps}"]
        began = time.perf_counter()
        subprocess.run(command, cwd=tree, check=True, capture_output=True)
        return time.perf_counter() - began


def through_run(trees, keys):
    """With the defaults for storage, and less a run of one step."""
    steps = math.ceil(RUN_SECONDS / through_api(trees, keys)[0])
    turns = [[[run_seconds(t, keys, n) for t in trees] for n in (1, 1 + steps)] for _ in range(3)]
    short, long = (map(min, zip(*runs, strict=True)) for runs in zip(*turns, strict=True))
    return [(whole - start_up) / steps for whole, start_up in zip(long, short, strict=True)]


def main(commit, way="api", *sizes):
    print(f"| lattice | {commit} | this checkout | ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as other:
        subprocess.run(["git", "clone", "--quiet", ROOT, other], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=other, check=True)
        for size in sizes or SIZES[way].split():
            dim, extent = map(int, size.split(","))
            timed = through_api if way == "api" else through_run
            times = timed((other, ROOT), study_keys((extent,) * dim))
            old, new = (1e9 * seconds / extent**dim for seconds in times)
            name = f"{extent}{' ²³⁴'[dim - 1]}"
            print(f"| {name} | {old:.2f} | {new:.2f} | {old / new:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

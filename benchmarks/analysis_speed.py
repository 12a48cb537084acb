"""Time `analyze`, figures included, on raw series of a given total length.

python benchmarks/analysis_speed.py MEASUREMENTS [DIR]      needs 144 bytes of disk for each
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES, CHAINS = [4, 6, 8, 10], 4


def gmm(*arguments):
    """Runs a command. Returns its wall time, its processor time and its peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "gmm_mpi", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(measurements, parent=None):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        steps = measurements // (len(SIZES) * CHAINS)
        study, out = Path(folder, "study.toml"), Path(folder, "out")
        study.write_text(
            f"L = {SIZES}\nsigma2 = 0.2\nv = 0.84\nchains = {CHAINS}\nsteps = {steps}\nseed = 1\n"
        )
        gmm("run", study, "-o", out)
        return *gmm("analyze", out), len(list(out.glob("analysis/*.pdf")))


if __name__ == "__main__":
    wall, processor, memory, figures = measure(int(float(sys.argv[1])), *sys.argv[2:])
    print(f"{wall:.1f} s wall, {processor:.1f} s processor, {memory:.0f} MB, {figures} figures")

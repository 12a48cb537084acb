"""Memory per site, and a lattice of 2³⁰ sites that is committed on 2 ranks and resumed on 3.

python benchmarks/large.py [L]      with L = 32768: 5 minutes, 15 GB of memory, 11 GB of disk
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Runs the command line, and then prints the ranks' peak resident bytes, summed.
MEASURED = """
import resource, runpy
try:
    runpy.run_module("gmm_mpi", run_name="__main__")
finally:
    from mpi4py import MPI
    total = MPI.COMM_WORLD.reduce(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    if total:
        print(total)
"""


def run(folder, name, ranks, **keys):
    """The peak bytes and the seconds of one run, and then the field's checksum."""
    keys = {
        "sigma2": 0.2,
        "v": 0.8411,
        "seed": 1,
        "chains": 1,
        "thermalize": 0,
        "start": "cold",
    } | keys
    study, output = Path(folder, "study.toml"), Path(folder, name)
    study.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    command = [
        "mpirun",
        "-n",
        str(ranks),
        sys.executable,
        "-c",
        MEASURED,
        "run",
        study,
        "-o",
        output,
    ]
    began = time.perf_counter()
    peak = int(subprocess.check_output([*command, "--ranks-per-chain", str(ranks)]).split()[-1])
    seconds = time.perf_counter() - began
    status = subprocess.check_output([sys.executable, "-m", "gmm_mpi", "status", output, "--json"])
    return peak, seconds, json.loads(status)["chains"][0]["checksum"]


def main(extent=32768):
    for keys in ({"L": 8192}, {"dim": 3, "L": 400, "v": 0.6607}):
        for update in (["heatbath"], ["heatbath", "cluster"]):
            with tempfile.TemporaryDirectory() as folder:
                empty = run(folder, "small", 2, **keys | {"L": 8}, update=update, steps=2)[0]
                peak = run(folder, "large", 2, **keys, update=update, steps=30)[0]
            per_site = (peak - empty) / keys["L"] ** keys.get("dim", 2)
            print(f"{keys} {update}: {per_site:.1f} bytes a site", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        for ranks, steps in ((2, 6), (3, 10)):
            peak, seconds, resumed = run(folder, "out", ranks, L=extent, steps=steps)
            cost = f"{seconds:.0f} s, {peak / extent**2:.1f} bytes a site"
            print(f"L = {extent}, {ranks} ranks, to step {steps}: {cost}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        undisturbed = run(folder, "out", 2, L=extent, steps=10)[2]
    print(f"checksum {resumed} after the resume, and {undisturbed} without it")
    return resumed != undisturbed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
